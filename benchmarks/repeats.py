"""Does the complete form, with repeated indices, beat order 2 in the adapter and in binary codes?

python benchmarks/repeats.py DATA WORK [--sets NAME...] [--parts PART...]    it continues

Each arm gets three settings. The best on a fifth of the training images is then scored on the test
split with three seeds. study.py does the same from scratch.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from adapting_controls import a_fifth, retrained, three_scores, whitened_features
from codes import Retrieval
from shared_sets import SIX, Set, run_parts, subset
from study_tables import summary

from homelearn.commands.coding import HIDDEN_UNITS, NEIGHBOURS
from homelearn.estimators import FactorialCode
from homelearn.moments.energy import weighted_energy
from homelearn.moments.inputs import standardise
from homelearn.tasks.scores import number_classes

SEEDS = (0, 1, 2)
BITS = 32
ORDER_2, PAPER, REPEATS = "Order 2", "The paper's form", "With repeats"
ADAPTER_GRIDS = {
    ORDER_2: [{"orders": (2,), "weight": w} for w in (0.5, 2, 8)],
    PAPER: [{"weight": (w, 0.3 * w)} for w in (0.5, 2, 8)],
    REPEATS: [{"weight": (w, 0.3 * w), "repeats": True} for w in (0.5, 2, 8)],
    f"{REPEATS} and order 4": [
        {"orders": (2, 3, 4), "weight": (w, 0.3 * w, 0.1 * w), "repeats": True} for w in (0.5, 2, 8)
    ],
}
# The codes take the unbiased form, which order 4 with repeats lacks.
CODE_GRIDS = {
    ORDER_2: [{"orders": (2,), "dependence_weight": w} for w in (0.15, 0.5, 1.5)],
    PAPER: [{"dependence_weight": w} for w in (0.1, 0.3, 0.9)],
    REPEATS: [{"dependence_weight": w, "repeats": True} for w in (0.1, 0.3, 0.9)],
}


class RepeatingCode(FactorialCode):
    def _dependence(self, signs: torch.Tensor) -> torch.Tensor:
        weights = dict.fromkeys(self.orders, self.dependence_weight * self.n_components / 4)
        return weighted_energy(standardise(signs), weights, unbiased=True, repeats=True)[0]


def tuned(grids: dict[str, list[dict]], scores: Callable[..., list[float]]) -> dict[str, dict]:
    """The winner has the best sum of its scores."""
    results = {}
    for name, grid in grids.items():
        best = max(grid, key=lambda options: sum(scores(options, seed=0, on_test=False)))
        by_seed = [scores(best, seed=seed, on_test=True) for seed in SEEDS]
        results[name] = {"options": best, "scores": np.round(by_seed, 2).tolist()}
    return results


def adapter(own: Set) -> dict[str, dict]:
    whitened, labels, is_test = whitened_features(own.run, own.folder)
    is_validation = a_fifth(labels[~is_test])

    def scores(options: dict, seed: int, on_test: bool) -> list[float]:
        features = retrained(own.run, options | {"seed": seed}).combine(whitened).detach()
        if on_test:
            return three_scores(features, labels, is_test)
        return three_scores(features[~is_test], labels[~is_test], is_validation)

    return tuned(ADAPTER_GRIDS, scores)


def codes(own: Set) -> dict[str, dict]:
    train = own.embedded("train")
    is_validation = a_fifth(number_classes(train.labels)[1]).numpy()
    parts = (subset(train, np.flatnonzero(each)) for each in (~is_validation, is_validation))
    retrievals = {False: Retrieval(*parts), True: Retrieval(train, own.embedded("test"))}

    def scores(options: dict, seed: int, on_test: bool) -> list[float]:
        options = dict(options)
        kind = RepeatingCode if options.pop("repeats", False) else FactorialCode
        new = partial(kind, BITS, n_neighbors=NEIGHBOURS, hidden_units=HIDDEN_UNITS)
        retrieval = retrievals[on_test]
        coder = new(random_state=seed, **options).fit(retrieval.rows)
        stored, asked = (
            np.sign(coder.transform(x) - 0.5) for x in (retrieval.rows, retrieval.queries)
        )
        return retrieval.scores(asked @ stored.T)

    return tuned(CODE_GRIDS, scores)


def print_table(results: dict[str, dict], part: str, measures: tuple[str, ...]) -> None:
    """Means over the sets. A lead over order 2 has its standard deviation over seeds."""
    by_set = [own[part] for own in results.values() if part in own]
    means = {name: np.mean([own[name]["scores"] for own in by_set], 0) for name in by_set[0]}
    print(f"\n| {part}, {len(by_set)} sets | {' | '.join(measures)} |")
    print(f"|---|{'---|' * len(measures)}")
    control = means.pop(ORDER_2)
    print(f"| {ORDER_2} | {' | '.join(summary(column) for column in control.T)} |")
    for name, scores in means.items():
        print(f"| {name} | {' | '.join(summary(lead, '+z.1f') for lead in (scores - control).T)} |")


if __name__ == "__main__":
    results = run_parts("repeats", __doc__, {"adapter": adapter, "codes": codes}, SIX)
    print_table(results, "adapter", ("kNN", "Linear probe", "5 labels a class"))
    print_table(results, "codes", ("Neighbour recall", "Class precision"))
