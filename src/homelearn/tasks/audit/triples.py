"""Naming dependent triples of features, which the mean over all triples would dilute."""

import math

from torch import Tensor

CANDIDATES = 10
# Standard errors on rows that the search never saw. Chance passes about one audit in 2,000.
CONFIRMATION = 4.0


def dependent_triples(z: Tensor, features: list[int]) -> dict[tuple[int, ...], float]:
    """The largest third moments in half of the rows that the other half confirms, in O(N·D³).

    `z` is (N, D), and the keys are triples of `features`, which number its columns.
    """
    searched, held_out = z.tensor_split(2)
    # Heavy tails would otherwise fill the candidates with the triples of one outlying row.
    columns = searched.clamp(-3, 3).T.contiguous()
    candidates: list[tuple[float, list[int]]] = []
    for middle in range(1, len(columns) - 1):
        moments = ((columns[:middle] * columns[middle]) @ columns[middle + 1 :].T).abs_()
        sizes, indices = moments.flatten().topk(min(CANDIDATES, moments.numel()))
        for size, index in zip(sizes.tolist(), indices.tolist(), strict=True):
            first, last = divmod(index, moments.shape[1])
            candidates.append((size, [first, middle, middle + 1 + last]))

    confirmed = {}
    for _, triple in sorted(candidates, reverse=True)[:CANDIDATES]:
        products = held_out[:, triple].prod(1)
        if products.sum().abs() > CONFIRMATION * products.norm():
            moment = float(z[:, triple].prod(1).mean())
            confirmed[tuple(features[column] for column in triple)] = moment
    return confirmed


def triple_detection_limit(rows: int, features: int) -> float:
    """The smallest third moment that is found, and then confirmed, about half of the time."""
    chance = math.sqrt(2 * math.log(max(2, math.comb(features, 3))))
    return max(chance, CONFIRMATION) / math.sqrt(rows / 2)
