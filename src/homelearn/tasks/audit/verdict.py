"""An audit's figures, in plain words."""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

from homelearn.core.text import some_of

Figures = Mapping[str, Any]
"""An audit, or a stored copy of one."""

# Seven tests run at once, so the verdict asks for more than the customary 0.05.
SIGNIFICANT = 0.01


def verdict(audit: Figures) -> str:
    findings = list(_findings(audit)) or ["No redundancy was found: the features look independent."]
    return " ".join([*findings, *_limits(audit)])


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
    if audit["dead_features"]:
        yield f"Dead features, which never vary: {some_of(audit['dead_features'])}."
    duplicates = [f"{copy} repeats {original}" for original, copy in audit["duplicate_features"]]
    if duplicates:
        yield f"Duplicate features: {some_of(duplicates)}."
    raised = _significant_orders(audit["orders"])
    whitened = _significant_orders(audit["orders_whitened"])
    if "2" in raised:
        raised.remove("2")
        excess = audit["orders"]["2"]["energy"] - audit["orders"]["2"]["null_energy"]
        yield f"The features are correlated, typically by {max(0.0, excess) ** 0.5:.2f}."
    if whitened:
        yield f"There is dependence of order {' and '.join(whitened)} beyond the correlations."
    elif raised:
        yield f"Moments of order {' and '.join(raised)} are raised, but not after whitening."
    repeated = _significant_orders(audit["orders_with_repeats"])
    only_repeated = [order for order in repeated if order not in whitened]
    if only_repeated:
        yield (
            f"There is dependence of order {' and '.join(only_repeated)} that shows only with "
            "repeated indices, as when features mix independent sources or share a scale."
        )
    triples = [f"({some_of(triple['features'])})" for triple in audit["triples"]]
    if triples:
        yield f"These features depend on each other in threes: {some_of(triples, 3)}."
    curves = audit["predictability"]["curved"] if audit["predictability"] else []
    named = [f"{fit['feature']} from {' and '.join(map(str, fit['from']))}" for fit in curves]
    if named:
        yield f"Some features are predicted by a curve or a product of others: {some_of(named, 3)}."


def _significant_orders(tests: Figures) -> list[str]:
    return [order for order, test in tests.items() if test["p_value"] <= SIGNIFICANT]


def _limits(audit: Figures) -> Iterator[str]:
    if audit["sampling"]["repeated_rows"]:
        yield f"{audit['sampling']['repeated_rows']} repeated rows were left out."
    limit = audit["triple_detection_limit"]
    if limit is None:
        return
    yield (
        f"Detection limit: one triple with a mixed moment under {limit:.2f} would probably be "
        "missed (an exact XOR has 1), as would dependence that begins above order 4."
    )
    searched = audit["features_searched"]
    if searched < audit["features"]:
        yield f"Triples were sought among only {searched} of the {audit['features']} features."
