"""The trials of the study on higher orders, as a function of the results so far."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from homelearn.losses import HOMELoss

Options = dict[str, Any]
Results = dict[str, dict[str, Any]]
"""By the trial's key."""

SEEDS = (0, 1, 2)
ORDER_2, ORDER_3, BARLOW = "HOME, order 2", "HOME, orders 2 and 3", "Barlow Twins"
# These three differ only in the moments that they constrain.
CONTROLLED = (ORDER_3, ORDER_2, BARLOW)
REPEATS = "HOME, with repeats"
MATCHED = "HOME, order 2, weight matched"


def _grid(method: str, option: str, values: list, **fixed: Any) -> list[Options]:
    return [{"method": method, **fixed, option: value} for value in values]


# Each method gets four values of the option that sets how hard it resists collapse.
GRIDS = {
    BARLOW: _grid("barlow-twins", "redundancy", [0.02, 0.04, 0.08, 0.16]),
    "VICReg": _grid("vicreg", "vicreg_weights", [[25, 25, weight] for weight in (2, 4, 8, 16)]),
    "SimCLR": _grid("simclr", "temperature", [0.1, 0.15, 0.2, 0.3]),
    "PM": _grid("pm", "predictability", [0.25, 0.5, 1, 2]),
    ORDER_2: _grid("home", "weight", [[5], [10], [20], [40]], orders=[2]),
    ORDER_3: _grid("home", "weight", [[10, 2], [20, 2], [20, 5], [40, 2]], orders=[2, 3]),
}
REPEATS_GRID = [
    *_grid("home", "weight", [[20, 5], [40, 2]], orders=[2, 3], repeats=True),
    *_grid("home", "weight", [[20, 2, 2], [40, 2, 1]], orders=[2, 3, 4], repeats=True),
]
_EVERY_GRID = GRIDS | {REPEATS: REPEATS_GRID}
UNTUNED = ("w-mse", "dcl", "moco", "nnclr", "simsiam", "byol", "swav", "dino")
LONG, SMALL_BATCH = "Five times as long", "A quarter of the batch"
BATCH_SIZE = 256
SIZES = {
    SMALL_BATCH: {"batch_size": BATCH_SIZE // 4},
    "Twice the batch": {"batch_size": BATCH_SIZE * 2},
    "A quarter of the width": {"head": [256, 64]},
    "Twice the width": {"head": [256, 512]},
}
PAPER = "The paper's weight"
# On orders 2 and 3. The tuning covers only weights at which order 2 does most of the work.
WEIGHTS = {PAPER: [1, 1], "Mostly order 3": [5, 20]}


@dataclass(frozen=True)
class Trial:
    part: str
    name: str
    options: Options = field(default_factory=dict)
    seed: int = 0
    data: str = "cifar10"
    length: int = 1
    """In standard runs."""

    @property
    def key(self) -> str:
        return f"{self.part}: {self.name}, seed {self.seed}"

    @property
    def is_scored_on_test(self) -> bool:
        """Whatever could inform a choice is scored on validation images."""
        return self.part in ("test", "repeats", "fashion", "untuned")

    @property
    def is_audited(self) -> bool:
        return self.part in ("test", "repeats") or self.name.partition(":")[0] in (LONG, *WEIGHTS)


def trials(results: Results) -> Iterator[Trial]:
    """All that can be planned by now, with those first that a study cut short needs most."""
    yield from _tuned_and_tested(results, CONTROLLED)
    # The claim about the default is against Barlow Twins, wherever the two are placed.
    yield from _seeds(results, "fashion", (ORDER_3, BARLOW))
    if winner := best_options(results, ORDER_3):
        yield from (Trial("test", MATCHED, without_order_3(winner), seed) for seed in SEEDS)
        yield from _conditions(winner)
    for name in GRIDS:
        if name not in CONTROLLED:
            yield from _tuned_and_tested(results, [name])
    means = {name: _mean_linear(results, _seeds(results, "test", [name])) for name in GRIDS}
    if None not in means.values():
        best_three = sorted(GRIDS, key=means.get, reverse=True)[:3]
        yield from _seeds(results, "fashion", [n for n in best_three if n not in (ORDER_3, BARLOW)])
    for method in UNTUNED:
        yield Trial("untuned", method, {"method": method})
    yield from (_at_size(title, ORDER_2) for title in SIZES if title != SMALL_BATCH)
    for title, weight in WEIGHTS.items():
        options = {"method": "home", "orders": [2, 3], "weight": weight}
        # The paper's own claim deserves more than one seed.
        for seed in SEEDS if title == PAPER else SEEDS[:1]:
            yield from _with_control(title, options, seed).values()
    yield from _repeats(results)


def best_options(results: Results, name: str) -> Options | None:
    """The method's winner on validation images, once all four have run."""
    scores = [_mean_linear(results, [trial]) for trial in _tuning(name)]
    return None if None in scores else _EVERY_GRID[name][scores.index(max(scores))]


def _tuning(name: str) -> list[Trial]:
    grid = _EVERY_GRID[name]
    return [Trial("tuning", f"{name}, setting {n}", each) for n, each in enumerate(grid, 1)]


def _repeats(results: Results) -> Iterator[Trial]:
    """The control runs beside it, so that both have one machine and one precision."""
    yield from _tuning(REPEATS)
    if winner := best_options(results, REPEATS):
        control = without_order_3(winner) | {"repeats": False}
        for seed in SEEDS:
            yield Trial("repeats", REPEATS, winner, seed)
            yield Trial("repeats", MATCHED, control, seed)


def _tuned_and_tested(results: Results, names: Sequence[str]) -> list[Trial]:
    return [trial for name in names for trial in _tuning(name)] + _seeds(results, "test", names)


def _seeds(results: Results, part: str, names: Sequence[str]) -> list[Trial]:
    data = "fashion" if part == "fashion" else "cifar10"
    tuned = {name: options for name in names if (options := best_options(results, name))}
    return [Trial(part, name, tuned[name], seed, data) for seed in SEEDS for name in tuned]


def _mean_linear(results: Results, own: Sequence[Trial]) -> float | None:
    if not own or any(trial.key not in results for trial in own):
        return None
    # A run that diverged has no score.
    return fmean(results[trial.key].get("linear_top1", 0.0) for trial in own)


def without_order_3(options: Options) -> Options:
    """Order 2's own winner may have another weight, which would hide what order 3 does."""
    return options | {"orders": [2], "weight": options["weight"][:1]}


def _with_control(title: str, options: Options, seed: int = 0, length: int = 1) -> dict[str, Trial]:
    """A run with order 3 and the same run without, by the method's name."""
    return {
        name: Trial("conditions", f"{title}: {name}", own, seed, length=length)
        for name, own in ((ORDER_3, options), (ORDER_2, without_order_3(options)))
    }


def _conditions(winner: Options) -> Iterator[Trial]:
    """Where higher orders might win."""
    yield from _with_control(LONG, winner, length=5).values()
    yield from (_at_size(title, ORDER_3) for title in SIZES)
    yield _at_size(SMALL_BATCH, ORDER_2)
    for title, change in {
        "With order 4": {"orders": [2, 3, 4], "weight": [*winner["weight"], 1]},
        "Bounded features": {"variant": "tanh"},
        "With predictability": {"variant": "predictability"},
        "A wide projector": {"head": [1024, 1024]},
        "A deep projector": {"head": [256, 256, 256]},
    }.items():
        yield Trial("conditions", title, winner | change)
    yield Trial("conditions", "All orders", {"method": "home", "orders": "all"})


def _at_size(title: str, name: str) -> Trial:
    """The default weights, as they stand at that batch size."""
    weights = HOMELoss().weights_at(SIZES[title].get("batch_size", BATCH_SIZE))
    default = {"method": "home", "orders": [*weights]}
    default |= {"weight": [round(weight, 2) for weight in weights.values()]} | SIZES[title]
    return _with_control(title, default)[name]
