"""Binary codes: neighbour recall against class precision, beside faiss's ITQ and quantisation.

python benchmarks/codes.py DATA WORK [--sets NAME...] [--parts PART...]    it continues

Each coder is fitted to the training split, which is also searched. The test images are the queries.
"""

from functools import partial
from pathlib import Path

import faiss
import numpy as np
import torch
from matplotlib.figure import Figure
from shared_sets import FIVE, Set, run_parts
from sklearn.naive_bayes import BernoulliNB

from homelearn.commands.coding import HIDDEN_UNITS, NEIGHBOURS
from homelearn.embeddings.rows import Embeddings
from homelearn.estimators import FactorialCode, PredictabilityMinimization
from homelearn.moments import moment_energy
from homelearn.tasks.unit_rows import UnitRows

PLOT = Path(__file__).parent / "results" / "codes.png"
BITS, SEEDS, TRUE_NEIGHBOURS, RETURNED = (16, 32, 64), 3, 10, 100
MEASURES = ("recall", "precision", "naive Bayes", "order 2", "order 3")
# Each has its weights. Every seed takes the middle one, and the first seed the others too.
CODERS = {
    "Order 2": (partial(FactorialCode, orders=(2,)), (0.15, 0.5, 1.5)),
    "Orders 2 to 3": (partial(FactorialCode, orders=(2, 3)), (0.1, 0.3, 0.9)),
    "Orders 2 to 4": (partial(FactorialCode, orders=(2, 3, 4)), (0.07, 0.2, 0.6)),
    "PM": (PredictabilityMinimization, (0.3, 0.6, 1.2)),
}


class Retrieval:
    def __init__(self, stored: Embeddings, asked: Embeddings) -> None:
        units = UnitRows(stored.embeddings)
        self.rows = units[:].numpy()
        self.queries = UnitRows(asked.embeddings, units.centre)[:].numpy()
        self._truth = torch.from_numpy(self.queries @ self.rows.T).topk(TRUE_NEIGHBOURS).indices
        self._is_same = torch.from_numpy(np.array(asked.labels)[:, None] == np.array(stored.labels))
        self._ties = torch.rand(self._is_same.shape, generator=torch.Generator().manual_seed(0))

    def scores(self, similarities: np.ndarray) -> list[float]:
        """Neighbour recall and class precision."""
        found = (torch.from_numpy(similarities) + 1e-4 * self._ties).topk(RETURNED).indices
        recall = (self._truth[:, :, None] == found[:, None]).any(2).float().mean()
        return [100 * float(recall), 100 * float(self._is_same.gather(1, found).float().mean())]


def at_bits(own: Set, bits: int) -> dict[str, list[float]]:
    train, test = own.embedded("train"), own.embedded("test")
    retrieval = Retrieval(train, test)
    rows, queries, retrieved = retrieval.rows, retrieval.queries, retrieval.scores

    def judged(encode) -> list[float]:
        stored, asked = (
            np.where(encode(each), 1, -1).astype(np.float32) for each in (rows, queries)
        )
        bayes = 100 * BernoulliNB().fit(stored, train.labels).score(asked, test.labels)
        # As multiples of what independent bits would have.
        energies = [len(asked) * float(moment_energy(torch.from_numpy(asked), k)) for k in (2, 3)]
        return [*retrieved(asked @ stored.T), bayes, *energies]

    def learned(kind, weight: float, seed: int) -> list[float]:
        options = {"n_neighbors": NEIGHBOURS, "hidden_units": HIDDEN_UNITS, "random_state": seed}
        coder = kind(bits, dependence_weight=weight, **options).fit(rows)
        return judged(lambda each: coder.transform(each) > 0.5)

    def itq(seed: int) -> list[float]:
        transform = faiss.ITQTransform(rows.shape[1], bits, True)
        transform.itq.seed = seed
        transform.train(rows)
        return judged(lambda each: transform.apply(each) > 0)

    quantiser = faiss.ProductQuantizer(rows.shape[1], bits // 8, 8)
    quantiser.cp.min_points_per_centroid = 1
    quantiser.train(rows)
    decoded = quantiser.decode(quantiser.compute_codes(rows))
    found = {
        "ITQ": [itq(seed) for seed in range(SEEDS)],
        "Product quantisation": [retrieved(queries @ decoded.T - (decoded**2).sum(1) / 2)],
    }
    for name, (kind, weights) in CODERS.items():
        for weight in weights:
            seeds = range(SEEDS if weight == weights[1] else 1)
            found[f"{name} at {weight}"] = [learned(kind, weight, seed) for seed in seeds]
    return {name: np.mean(each, 0).round(2).tolist() for name, each in found.items()}


def plot(results: dict[str, dict]) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for panel, bits in zip(figure.subplots(1, len(BITS)), BITS, strict=True):
        each = [results[name][str(bits)] for name in FIVE]
        means = {key: np.mean([own[key] for own in each], 0) for key in each[0]}
        for name in (*CODERS, "ITQ", "Product quantisation"):
            points = np.array(
                [own[:2] for key, own in means.items() if key.partition(" at ")[0] == name]
            )
            panel.plot(*points.T, "o-", markersize=4, label=name)
        panel.set(title=f"{bits} bits", xlabel="Neighbour recall, %")
        panel.grid(alpha=0.3)
        print(bits, MEASURES, *(f"{key}: {own.round(1)}" for key, own in means.items()), sep="\n")
    figure.axes[0].set_ylabel("Class precision, %")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(PLOT, dpi=100)


if __name__ == "__main__":
    results = run_parts("codes", __doc__, {str(bits): partial(at_bits, bits=bits) for bits in BITS})
    if all(len(results.get(name, ())) == len(BITS) for name in FIVE):
        plot(results)
