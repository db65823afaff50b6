"""An audit's figures, in plain words."""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

from homelearn.core.text import some_of

Figures = Mapping[str, Any]
"""An audit, or a stored copy of one."""

# Five tests run at once, so the verdict asks for more than the customary 0.05.
SIGNIFICANT = 0.01


def verdict(audit: Figures) -> str:
    found = list(_findings(audit))
    if not found:
        found = ["No redundancy was found: the features look independent."]
    return " ".join([*found, *_limits(audit)])


def sampling_note(audit: Figures) -> str:
    sampling = audit["sampling"]
    return (
        f"Sampled with seed {sampling['seed']}: {sampling['rows']:,} of {audit['rows']:,} rows. "
        f"Dependence was tested on {sampling['features_tested']} of {audit['features']} features. "
        f"The moment tests used {sampling['rows_in_moment_tests']:,} rows and "
        f"{sampling['shuffles']} shuffles, and whitened {sampling['features_whitened']} features."
    )


def predictability_note(audit: Figures) -> str:
    fit = audit["predictability"]
    if not fit:
        return "Too few live features to predict one from another."
    return (
        f"On held-out rows, the other features explain {fmean(fit['linear']):.0%} of a feature's "
        f"variance linearly, and {fmean(fit['nonlinear']):.0%} with curves and products."
    )


def _findings(audit: Figures) -> Iterator[str]:
    if audit["collapsed"]:
        yield (
            f"The embeddings have collapsed: their effective rank is {audit['effective_rank']:.1f} "
            f"of {audit['features']}."
        )
    if dead := audit["dead_features"]:
        yield f"Dead features, which never vary: {some_of(dead)}."
    if pairs := audit["duplicate_features"]:
        yield f"Duplicate features: {some_of([f'{b} repeats {a}' for a, b in pairs])}."
    if (second := audit["orders"].get("2")) and second["p_value"] <= SIGNIFICANT:
        size = max(0.0, second["energy"] - second["null_energy"]) ** 0.5
        yield f"The features are correlated, typically by {size:.2f}."
    beyond = [o for o, test in audit["orders_whitened"].items() if test["p_value"] <= SIGNIFICANT]
    raw = [o for o, test in audit["orders"].items() if o != "2" and test["p_value"] <= SIGNIFICANT]
    if beyond:
        yield f"There is dependence of order {' and '.join(beyond)} beyond the correlations."
    elif raw:
        yield f"Moments of order {' and '.join(raw)} are raised, but not after whitening."
    if triples := [f"({some_of(triple['features'])})" for triple in audit["triples"]]:
        yield f"These features depend on each other in threes: {some_of(triples, 3)}."
    if curved := (audit["predictability"] or {}).get("curved"):
        named = [
            f"{each['feature']} from {' and '.join(map(str, each['from']))}" for each in curved
        ]
        yield f"Some features are predicted by a curve or a product of others: {some_of(named, 3)}."


def _limits(audit: Figures) -> Iterator[str]:
    if repeats := audit["sampling"]["repeated_rows"]:
        yield f"{repeats} repeated rows were left out."
    if (limit := audit["triple_detection_limit"]) is not None:
        yield (
            f"Detection limit: one triple with a mixed moment under {limit:.2f} would probably be "
            "missed (an exact XOR has 1), as would dependence that begins above order 4."
        )
    searched = audit["features_searched"]
    if limit is not None and searched < audit["features"]:
        yield f"Triples were sought among only {searched} of the {audit['features']} features."
