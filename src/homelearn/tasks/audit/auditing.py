"""The audit: how much the features of any embeddings repeat each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from homelearn.core.seeds import generator
from homelearn.errors import HomelearnError
from homelearn.moments.inputs import widen
from homelearn.tasks.audit.dependence import (
    SHUFFLES,
    order_tests,
    whiten,
    whitenable,
    whitened_tests,
)
from homelearn.tasks.audit.predictability import Names, predictability
from homelearn.tasks.audit.result import Audit
from homelearn.tasks.audit.triples import dependent_triples, triple_detection_limit
from homelearn.tasks.audit.verdict import verdict
from homelearn.tasks.health import collapse, effective_rank
from homelearn.tasks.unit_rows import distinct_rows

FEWEST_ROWS = 20
MOST_ROWS = 10_000
MOST_NUMBERS = 20_000_000
MOST_FEATURES = 512
DUPLICATE_CORRELATION = 0.995
# A spread of this share of a feature's largest value is about float32's rounding.
DEAD_SPREAD = 1e-7


@dataclass(frozen=True)
class Sample:
    """The sampled rows of a table of embeddings, which has `total_rows` in all."""

    values: NDArray[Any]
    total_rows: int
    names: Sequence[str] | None = None


def rows_to_sample(rows: int, features: int, seed: int) -> NDArray[np.int64]:
    most = min(MOST_ROWS, max(1000, MOST_NUMBERS // max(features, 1)))
    drawn = generator(seed, "audit rows").choice(rows, min(rows, most), replace=False)
    return np.sort(drawn)


def sample_of(array: Any, seed: int) -> Sample:
    if isinstance(array, Tensor):
        array = widen(array).numpy(force=True)
    try:
        array = np.asarray(array)
    except ValueError as error:
        raise HomelearnError("The embeddings' rows differ in length.") from error
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise HomelearnError(
            f"Expected numbers of shape (rows, features), got {array.dtype} of shape {array.shape}."
        )
    return Sample(array[rows_to_sample(len(array), array.shape[1], seed)], len(array))


def audit_sample(sample: Sample, seed: int = 0, most_features: int = MOST_FEATURES) -> Audit:
    names: Names = sample.names or range(sample.values.shape[1])
    values = _checked(_without_repeats(sample.values), names)
    rng = generator(seed, "audit")
    values = values[torch.from_numpy(rng.permutation(len(values)))]

    is_dead = values.std(0, correction=0) <= DEAD_SPREAD * values.abs().amax(0)
    live = (~is_dead).nonzero()[:, 0]
    live_names = [names[index] for index in live.tolist()]
    dead_names = [names[index] for index in is_dead.nonzero()[:, 0].tolist()]
    z = _standardised(values[:, live])
    drawn = np.sort(rng.permutation(len(live))[:most_features])
    tested = z[:, drawn.tolist()]
    # Shuffles cost rows² × features each, and there are hundreds.
    most_shuffled_rows = 2000 if len(drawn) <= 128 else 1000
    shuffled = _standardised(tested[:most_shuffled_rows].double())
    whitened = whitenable(shuffled)
    orders = order_tests(shuffled, rng)
    orders_whitened, orders_with_repeats = whitened_tests(shuffled[:, whitened], rng)
    is_low_rank = len(names) > 4 and collapse(F.pad(z, (0, len(dead_names)))) is not None

    result: dict[str, Any] = {
        "rows": sample.total_rows,
        "features": len(names),
        "sampling": {
            "seed": seed,
            "rows": len(z),
            "repeated_rows": len(sample.values) - len(z),
            "features_tested": len(drawn),
            "rows_in_moment_tests": len(shuffled),
            "features_whitened": len(whitened),
            "shuffles": SHUFFLES,
        },
        "effective_rank": effective_rank(z) if len(live) else 0.0,
        "collapsed": len(live) == 0 or is_low_rank,
        "dead_features": dead_names,
        "duplicate_features": _duplicates(z, live_names),
        "orders": orders,
        "orders_whitened": orders_whitened,
        "orders_with_repeats": orders_with_repeats,
        **_named_dependence(tested, [live_names[index] for index in drawn]),
    }
    return Audit(**result, verdict=verdict(result))


def _without_repeats(values: NDArray[Any]) -> NDArray[Any]:
    """A repeat is no new evidence. But rows of a few discrete values repeat by chance, and stay."""
    if not values.size:
        return values
    firsts = distinct_rows(values)
    if len(firsts) == len(values):
        return values
    most_levels = max(len(np.unique(column)) for column in values.T)
    is_discrete = most_levels < max(FEWEST_ROWS, len(firsts) / 2)
    return values if is_discrete else values[firsts]


def _checked(array: NDArray[Any], names: Names) -> Tensor:
    rows, features = array.shape
    if rows < FEWEST_ROWS or features < 2:
        raise HomelearnError(
            f"An audit needs {FEWEST_ROWS} rows and 2 features or more, got {rows} × {features}."
        )
    values = torch.from_numpy(array.astype(np.float64))
    not_finite = (~values.isfinite()).nonzero()
    if len(not_finite):
        feature = names[int(not_finite[0, 1])]
        raise HomelearnError(f"The embeddings hold NaN or infinity, as in feature {feature!r}.")
    return values


def _standardised(values: Tensor) -> Tensor:
    """Without the losses' epsilon, so that the unit of the embeddings cannot matter."""
    centred = values - values.mean(0)
    std = centred.square().mean(0).sqrt()
    return (centred / std.clamp(min=1e-300)).float()


def _duplicates(z: Tensor, names: Names) -> list[list[int | str]]:
    """Each feature that repeats an earlier one, after the first that it repeats."""
    is_alike = (z.T @ z).abs_() > DUPLICATE_CORRELATION * len(z)
    repeats = is_alike.tril_(-1).numpy()
    return [[names[row.argmax()], names[copy]] for copy, row in enumerate(repeats) if row.any()]


def _named_dependence(z: Tensor, names: Names) -> dict[str, Any]:
    if z.shape[1] < 2:
        nothing = {"triple_detection_limit": None, "predictability": None}
        return {"triples": [], "features_searched": 0, **nothing}
    columns = whitenable(z)
    moments = dependent_triples(whiten(z[:, columns]), columns)
    return {
        "triples": [
            {"features": [names[index] for index in triple], "moment": moment}
            for triple, moment in moments.items()
        ],
        "features_searched": len(columns),
        "triple_detection_limit": triple_detection_limit(len(z), len(columns)),
        "predictability": predictability(z, names, list(moments)),
    }
