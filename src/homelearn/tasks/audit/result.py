"""What an audit finds. docs/audit.md describes each field."""

from typing import Any

from homelearn.core.results import Blocks, Result
from homelearn.tasks.audit.dependence import OrderTest
from homelearn.tasks.audit.verdict import predictability_note, sampling_note


class Audit(Result):
    rows: int
    features: int
    sampling: dict[str, int]
    effective_rank: float
    collapsed: bool
    dead_features: list[int | str]
    duplicate_features: list[list[int | str]]
    orders: dict[str, OrderTest]
    orders_whitened: dict[str, OrderTest]
    orders_with_repeats: dict[str, OrderTest]
    triples: list[dict[str, Any]]
    features_searched: int
    triple_detection_limit: float | None
    predictability: dict[str, Any] | None
    verdict: str

    def blocks(self) -> Blocks:
        table = [["Order", "Energy", "Shuffled", "p-value", "Lone moment needed"]]
        by_suffix = {
            "": self.orders,
            ", whitened": self.orders_whitened,
            ", whitened, with repeats": self.orders_with_repeats,
        }
        for suffix, tests in by_suffix.items():
            for order, test in tests.items():
                figures = [f"{value:.3g}" for value in test.values()]
                table.append([f"{order}{suffix}", *figures])
        return [
            sampling_note(self),
            f"Effective rank: {self.effective_rank:.1f} of {self.features}. Dead features: "
            f"{len(self.dead_features)}. Duplicates: {len(self.duplicate_features)}.",
            table,
            predictability_note(self),
            f"Verdict: {self.verdict}",
        ]
