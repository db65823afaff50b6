"""The audit: how much the features of any embeddings repeat each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from homelearn.core.seeds import generator
from homelearn.errors import HomelearnError
from homelearn.tasks.audit.dependence import (
    SHUFFLES,
    order_tests,
    tests_beyond_correlation,
    whiten,
    whitenable,
)
from homelearn.tasks.audit.predictability import predictability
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
CURVED_GAIN = 0.2
_FEWEST_ROWS_FOR_CURVES = 200


@dataclass(frozen=True)
class Sample:
    """The sampled rows of a table of embeddings, which has `total_rows` in all."""

    values: NDArray[Any]
    total_rows: int
    names: Sequence[str] | None = None


def rows_to_sample(rows: int, features: int, seed: int) -> NDArray[np.int64]:
    most = min(MOST_ROWS, max(1000, MOST_NUMBERS // max(features, 1)))
    return np.sort(generator(seed, "audit rows").choice(rows, min(rows, most), replace=False))


def sample_of(array: Any, seed: int) -> Sample:
    if isinstance(array, Tensor):
        array = (array if array.dtype == torch.float64 else array.float()).numpy(force=True)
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
    values = _checked(distinct := _without_repeats(sample))
    rng = generator(seed, "audit")
    values = values[torch.from_numpy(rng.permutation(len(values)))]
    names: Sequence[int | str] = sample.names or range(values.shape[1])

    spread = values.std(0, correction=0)
    is_dead = spread <= 1e-7 * values.abs().amax(0)
    live = (~is_dead).nonzero()[:, 0]
    z = _standardised(values[:, live])
    drawn = np.sort(rng.permutation(len(live))[:most_features])
    tested = z[:, drawn]
    tested_names = [names[i] for i in live[drawn].tolist()]
    # Shuffles cost rows² × features each, and there are hundreds.
    shuffled = _standardised(tested[: 2000 if len(drawn) <= 128 else 1000].double())
    whitened = whitenable(shuffled)

    result: dict[str, Any] = {
        "rows": sample.total_rows,
        "features": len(names),
        "sampling": {
            "seed": seed,
            "rows": len(z),
            "repeated_rows": len(sample.values) - len(distinct.values),
            "features_tested": len(drawn),
            "rows_in_moment_tests": len(shuffled),
            "features_whitened": len(whitened),
            "shuffles": SHUFFLES,
        },
        "effective_rank": effective_rank(z) if len(live) else 0.0,
        "collapsed": len(live) == 0 or (len(names) > 4 and _is_low_rank(z, len(names))),
        "dead_features": [names[i] for i in is_dead.nonzero()[:, 0].tolist()],
        "duplicate_features": [[names[int(live[i])] for i in pair] for pair in _duplicates(z)],
        "orders": order_tests(shuffled, rng),
        "orders_whitened": tests_beyond_correlation(shuffled[:, whitened], rng),
        **_named_dependence(tested, tested_names),
    }
    return Audit(**result, verdict=verdict(result))


def _without_repeats(sample: Sample) -> Sample:
    """A repeat is no new evidence. But rows of a few discrete values repeat by chance, and stay."""
    if not sample.values.size or len(firsts := distinct_rows(sample.values)) == len(sample.values):
        return sample
    richest = max(len(np.unique(column)) for column in sample.values.T)
    if richest < max(FEWEST_ROWS, len(firsts) / 2):
        return sample
    return replace(sample, values=sample.values[firsts])


def _checked(sample: Sample) -> Tensor:
    rows, features = sample.values.shape
    if rows < FEWEST_ROWS or features < 2:
        raise HomelearnError(
            f"An audit needs {FEWEST_ROWS} rows and 2 features or more, got {rows} × {features}."
        )
    values = torch.from_numpy(sample.values.astype(np.float64))
    if len(bad := (~values.isfinite()).nonzero()):
        column = int(bad[0, 1])
        feature = sample.names[column] if sample.names else column
        raise HomelearnError(f"The embeddings hold NaN or infinity, as in feature {feature!r}.")
    return values


def _standardised(values: Tensor) -> Tensor:
    """Without the losses' epsilon, so that the unit of the embeddings cannot matter."""
    centred = values - values.mean(0)
    return (centred / centred.square().mean(0).sqrt().clamp(min=1e-300)).float()


def _is_low_rank(z: Tensor, features: int) -> bool:
    return collapse(torch.nn.functional.pad(z, (0, features - z.shape[1]))) is not None


def _duplicates(z: Tensor) -> list[tuple[int, int]]:
    """Each feature that repeats an earlier one, beside the first that it repeats."""
    repeats = ((z.T @ z).abs_() > DUPLICATE_CORRELATION * len(z)).tril_(-1)
    return [(int(repeats[i].int().argmax()), i) for i in repeats.any(1).nonzero()[:, 0].tolist()]


def _named_dependence(z: Tensor, names: Sequence[int | str]) -> dict[str, Any]:
    if z.shape[1] < 2:
        nothing = {"triple_detection_limit": None, "predictability": None}
        return {"triples": [], "features_searched": 0, **nothing}
    columns = whitenable(z)
    triples = [
        ([columns[i] for i in triple], moment)
        for triple, moment in dependent_triples(whiten(z[:, columns]))
    ]
    fit = predictability(z, [triple for triple, _ in triples])
    gain = fit.nonlinear - fit.linear
    curved = [i for i in gain.argsort(descending=True).tolist() if gain[i] > CURVED_GAIN]
    return {
        "triples": [{"features": [names[i] for i in t], "moment": moment} for t, moment in triples],
        "features_searched": len(columns),
        "triple_detection_limit": triple_detection_limit(len(z), len(columns)),
        "predictability": {
            "features": list(names),
            "linear": fit.linear.tolist(),
            "nonlinear": fit.nonlinear.tolist(),
            "curved": [
                {
                    "feature": names[i],
                    "from": [names[source] for source in fit.sources[i]],
                    "linear": float(fit.linear[i]),
                    "nonlinear": float(fit.nonlinear[i]),
                }
                for i in (curved if len(z) >= _FEWEST_ROWS_FOR_CURVES else [])
            ],
        },
    }
