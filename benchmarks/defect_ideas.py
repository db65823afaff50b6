"""The steps of `detect`'s first predictor, and the papers' ideas on patches, beside controls.

python benchmarks/defect_ideas.py DATA [--sets NAME...]    it continues
python benchmarks/defect_ideas.py                          only print the table
"""

from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from defect_sets import SETS, Parts, run_parts
from sklearn.decomposition import FastICA
from torch import Tensor

from homelearn.core.linear import linear
from homelearn.data.sources.opening import open_source
from homelearn.fitting import detector
from homelearn.fitting.good_set import fitted_spec, look_at
from homelearn.losses import HOMELoss
from homelearn.models.heads import mlp
from homelearn.models.options import DEFAULT_BACKBONE
from homelearn.models.patches import PatchEncoder
from homelearn.tasks.defects import fitting, predictors
from homelearn.tasks.defects.surprise import FORGIVEN_SHARE, scores_of

GOOD_IMAGES, ERROR_IMAGES, COMPONENTS, ADAPTER_STEPS = 40, 16, 64, 300
DEFAULT = "Less half the median"


def whitened(errors: Tensor, of_good: Tensor) -> Tensor:
    return linear(errors, fitting._whitening(of_good, fitting.PATCH_RIDGE)).norm(dim=2)


def forgiven(lengths: Tensor) -> Tensor:
    return lengths - FORGIVEN_SHARE * lengths.median(1, keepdim=True).values


def surroundings(coordinates: Tensor, grid: tuple[int, int]) -> Tensor:
    """The eight patches two steps away."""
    planes = coordinates[..., :COMPONENTS].unflatten(1, grid).movedim(3, 1)
    around = F.unfold(F.pad(planes, (2,) * 4, "replicate"), 3, dilation=2).unflatten(1, (-1, 9))
    return around[:, :, [0, 1, 2, 3, 5, 6, 7, 8]].flatten(1, 2).mT


@torch.enable_grad()
def adapter(patches: Tensor, predicted: Tensor, orders: tuple[int, ...]) -> torch.nn.Module:
    """A positive pair is a good patch and its prediction."""
    torch.manual_seed(0)
    network = mlp(patches.shape[1], (512, 128), final_norm=True)
    loss = HOMELoss(orders=orders)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-3)
    for batch in torch.randint(len(patches), (ADAPTER_STEPS, 256)):
        optimiser.zero_grad()
        loss(network(patches[batch]), network(predicted[batch])).backward()
        optimiser.step()
    return network.eval()


def surprisal(values: Tensor, of_good: Tensor) -> Tensor:
    """Each axis has its own marginal, so a value becomes the normal score of its rank."""
    ordered = of_good.flatten(0, 1).T.sort().values.contiguous()
    flat = values.flatten(0, 1).T.contiguous()
    ranks = (torch.searchsorted(ordered, flat) + 0.5) / (ordered.shape[1] + 1)
    beyond = flat - flat.clamp(ordered[:, :1], ordered[:, -1:])
    return (torch.special.ndtri(ranks) + beyond).T.reshape(values.shape)


@torch.no_grad()
def ideas(own: Parts) -> dict[str, list[float]]:
    source = open_source(own.good(GOOD_IMAGES))
    indices = list(range(GOOD_IMAGES))
    spec = fitted_spec(source, indices, DEFAULT_BACKBONE, None, "auto")
    encoder = PatchEncoder(spec, published=True)
    views, _ = detector._Fitter(source, look_at(source, indices, spec.framing), encoder)._views()
    model = fitting.fit_surprise(views, with_layout=False)
    tested = torch.cat([detector.describe(encoder, spec.framing.read(f).tiles) for f in own.tested])
    plain = views.where(views.is_plain)
    good, tested = ((x - model.centre) / model.spread for x in (torch.stack(plain.patches), tested))
    of_good, of_tested = (linear(x, model.projection) for x in (good, tested))

    def predicted(coordinates: Tensor, shelves: list[int | None]) -> Tensor:
        return torch.cat([*map(model.neighbours, coordinates[:, None], shelves)])

    few = slice(ERROR_IMAGES)
    for_good = predicted(of_good[few], (plain.groups % fitting.SHELVES).tolist())
    for_tested = predicted(of_tested, [None] * len(tested))
    with mock.patch.object(predictors, "NEIGHBOURS", 1):
        nearest = predicted(of_tested, [None] * len(tested))
    good_errors = good[few] - linear(for_good, model.lifting)
    errors = tested - linear(for_tested, model.lifting)
    lengths = whitened(errors, good_errors)
    maps = {
        "The nearest good patch": (tested - linear(nearest, model.lifting)).norm(dim=2),
        "The mean of three": errors.norm(dim=2),
        "Its error whitened": lengths,
        DEFAULT: forgiven(lengths),
    }

    context = surroundings(of_good, spec.grid)
    rows = context.flatten(0, 1)
    gram = rows.T @ rows
    gram += 0.01 * gram.diagonal().mean() * torch.eye(len(gram))
    weights = torch.linalg.solve(gram, rows.T @ good.flatten(0, 1)).T.contiguous()
    from_context = tested - linear(surroundings(of_tested, spec.grid), weights)
    by_context = forgiven(whitened(from_context, (good - linear(context, weights))[few]))
    maps["Predicted from the context"] = by_context
    maps["Control: predicted by the mean"] = forgiven(whitened(tested, good[few]))
    maps["The context, times the default"] = (by_context * maps[DEFAULT]).clamp(min=0).sqrt()

    for name, orders in (("A HOME adapter", (2, 3)), ("Control: order 2 alone", (2,))):
        network = adapter(of_good[few].flatten(0, 1), for_good.flatten(0, 1), orders)
        gaps = network(of_tested.flatten(0, 1)) - network(for_tested.flatten(0, 1))
        adapted = forgiven(gaps.norm(dim=1).view(lengths.shape))
        maps[f"{name}, times the default"] = (adapted * maps[DEFAULT]).clamp(min=0).sqrt()

    variances, axes = fitting._principal_axes(good_errors)
    principal = axes[:, :COMPONENTS] / variances[:COMPONENTS].sqrt()
    rest = lengths.square() - linear(errors, model.patch_whitening[:COMPONENTS]).square().sum(2)
    ica = FastICA(whiten=False, random_state=0).fit((good_errors @ principal).flatten(0, 1))
    independent = principal @ torch.from_numpy(ica.components_.T).float()
    bases = {"Independent components": independent, "Control: principal ones": principal}
    for name, basis in bases.items():
        squared = surprisal(errors @ basis, good_errors @ basis).square().sum(2)
        maps[f"{name}, with their marginals"] = forgiven((rest.clamp(min=0) + squared).sqrt())

    planes = {name: values.unflatten(1, spec.grid) for name, values in maps.items()}
    return {name: own.scored(scores_of(x).numpy(), x.numpy()) for name, x in planes.items()}


def table(results: dict[str, dict]) -> str:
    """With the row that the other four sets choose, by the sum of their two scores."""
    names = [*results[SETS[0]]["ideas"]]
    cells = np.array([[results[each]["ideas"][name] for each in SETS] for name in names])
    lines = [["", *SETS, "Mean"], ["---"] * (len(SETS) + 2)]
    for name, row in zip(names, cells, strict=True):
        lines.append([name, *(f"{a:.1f} / {b:.1f}" for a, b in [*row, row.mean(0)])])
    of_others = cells.sum((1, 2))[:, None] - cells.sum(2)
    lines.append(["The others choose", *(names[best] for best in of_others.argmax(0)), ""])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    print(table(run_parts(__doc__, {"ideas": ideas})))
