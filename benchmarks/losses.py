"""The cost of the HOME loss, forward and backward, beside lightly's Barlow Twins.

python benchmarks/losses.py [--device cuda] [--only ratios direct memory estimate plot]
"""

import argparse
import math
import resource
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import torch
from timing import hardware, interleaved, ratio
from torch import Tensor

from homelearn.losses import HOMELoss
from homelearn.moments import moment_energy
from homelearn.moments.energy import block_energy
from homelearn.moments.inputs import standardise

PLOT = Path(__file__).parent / "results" / "cost.png"
# Each size has its number of rounds.
SIZES = {(512, 1024): 41, (512, 8192): 5, (2048, 8192): 3, (4096, 1024): 3}
ROUNDS_ON_A_GPU = 21
LOSSES = {"Self-All": {}, "Self-One": {"moments": "self-one"}, "With repeats": {"repeats": True}}


def make_loss(name: str) -> torch.nn.Module:
    if name != "lightly":
        return HOMELoss(**LOSSES[name])
    from lightly_loop import BarlowTwinsLoss

    return BarlowTwinsLoss()


def passes(loss: Callable[..., Tensor], *views: Tensor) -> Callable[[], tuple[Tensor, ...]]:
    return lambda: torch.autograd.grad(loss(*views), views)


def two_views(count: int, features: int, device: torch.device) -> list[Tensor]:
    return [torch.randn(count, features, device=device, requires_grad=True) for _ in range(2)]


def ratios(device: torch.device) -> None:
    names = ["lightly", *LOSSES]
    if not find_spec("lightly"):
        print("lightly is not installed, so the shares are of Self-All's time.")
        names.remove("lightly")
    first, *others = names
    print(f"| N × D | {first}, ms | {' | '.join(others)} |\n|---|{'---|' * len(names)}")
    for (count, features), rounds in SIZES.items():
        views = two_views(count, features, device)
        rounds = rounds if device.type == "cpu" else ROUNDS_ON_A_GPU
        seconds = interleaved({n: passes(make_loss(n), *views) for n in names}, rounds, device)
        shares = " | ".join(f"{ratio(seconds[n], seconds[first]):.3f}" for n in others)
        milliseconds = 1000 * statistics.median(seconds[first])
        print(f"| {count} × {features} | {milliseconds:.1f} | {shares} |")


def direct_third_order(z: Tensor) -> tuple[Tensor, Tensor]:
    """R₃ and its gradient from the moments themselves, each set i < j < k formed exactly once."""
    unit = standardise(z)
    columns, count = unit.detach().T.contiguous(), len(z)
    total, gradient = z.new_zeros(()), torch.zeros_like(columns)
    for j in range(1, len(columns) - 1):
        before, after = columns[:j], columns[j + 1 :]
        pairs = before * columns[j]
        moments = pairs @ after.T
        total += moments.square().sum()
        of_pairs = moments @ after
        gradient[j + 1 :].addmm_(moments.T, pairs)
        gradient[:j].addcmul_(of_pairs, columns[j])
        gradient[j] += (of_pairs * before).sum(0)
    scale = 1 / count**2 / math.comb(len(columns), 3)
    return total * scale, torch.autograd.grad(unit, z, 2 * scale * gradient.T)[0]


def direct(device: torch.device) -> None:
    z = two_views(512, 1024, device)[0]
    ours = passes(partial(moment_energy, order=3), z)
    value, gradient = direct_third_order(z)
    assert torch.allclose(value, moment_energy(z, 3), rtol=1e-3)
    assert (gradient - ours()[0]).norm() < 1e-3 * gradient.norm()
    repeats = 10
    contestants = {
        "direct": lambda: direct_third_order(z),
        "ours": lambda: [ours() for _ in range(repeats)],
    }
    seconds = interleaved(contestants, 3, device)
    speed_up = repeats * ratio(seconds["direct"], seconds["ours"])
    print(f"Order 3 at 512 × 1024 is {speed_up:.0f} times as fast as the blocked direct form.")


def peak_mib(name: str, count: int, features: int, device: torch.device) -> float:
    loss = make_loss(name)
    passes(loss, *two_views(8, 8, device))()
    views = two_views(count, features, device)

    def peak() -> float:
        if device.type == "cuda":
            return torch.cuda.max_memory_allocated() / 2**20
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10

    before = peak()
    passes(loss, *views)()
    return peak() - before


def memory(device: torch.device) -> None:
    print("| N × D | lightly, peak MiB | Self-All, peak MiB |\n|---|---|---|")
    # A process has one high-water mark, so each figure needs a fresh one. A child of this
    # process would inherit its mark; a child of the fork server does not.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        for size in [*SIZES, (16_384, 1024)]:
            peaks = [
                pool.submit(peak_mib, n, *size, device).result() for n in ("lightly", "Self-All")
            ]
            print(f"| {size[0]} × {size[1]} | {peaks[0]:.0f} | {peaks[1]:.0f} |")


def sampled_sets(z: Tensor, sets: int) -> Tensor:
    """R₃ from about `sets` triples: all those across three random groups of features.

    Drawing groups makes the work a matrix product, far faster than gathering single triples.
    """
    side = round(sets ** (1 / 3))
    a, b, c = standardise(z)[:, torch.randperm(z.shape[1])[: 3 * side]].chunk(3, dim=1)
    return ((a[:, :, None] * b[:, None]).flatten(1).T @ c / len(z)).square().mean()


def estimate(device: torch.device) -> None:
    count, features = 8192, 1024
    mixed = torch.randn(count, 64, device=device) @ torch.randn(64, features, device=device)
    z = mixed.relu().requires_grad_()
    exact = passes(partial(moment_energy, order=3), z)

    def from_blocks(z: Tensor, size: int) -> Tensor:
        return block_energy(standardise(z), {3: 1.0}, False, size)[0]

    contestants = {
        f"blocks of {b} rows": passes(partial(from_blocks, size=b), z) for b in (256, 1024)
    }
    contestants |= {
        f"{s}³ index sets": passes(partial(sampled_sets, sets=s**3), z) for s in (48, 80, 128)
    }
    seconds = interleaved({"exact": exact, **contestants}, 3, device)
    (truth,) = exact()
    print(f"| Order 3 at {count} × {features} | Share of the time | Error |\n|---|---|---|")
    for name, contestant in contestants.items():
        error = statistics.fmean(
            float((contestant()[0] - truth).norm() / truth.norm()) for _ in range(3)
        )
        print(f"| {name} | {ratio(seconds[name], seconds['exact']):.2f} | {error:.2f} |")


def plot(device: torch.device) -> None:
    from matplotlib.figure import Figure

    sweeps = {
        "Highest order K": {k: (k, 512, 1024) for k in range(2, 9)},
        "Batch N": {n: (3, n, 1024) for n in (128, 256, 512, 1024, 2048)},
        "Features D": {d: (3, 512, d) for d in (256, 512, 1024, 2048, 4096, 8192)},
    }
    figure = Figure(figsize=(10, 3), layout="constrained")
    for panel, (title, points) in zip(
        figure.subplots(1, 3, sharey=True), sweeps.items(), strict=True
    ):
        contestants = {
            str(x): passes(HOMELoss(orders=range(2, k + 1)), *two_views(n, d, device))
            for x, (k, n, d) in points.items()
        }
        seconds = interleaved(contestants, 3, device)
        panel.plot(list(points), [1000 * statistics.median(s) for s in seconds.values()], "o-")
        panel.set(xlabel=title, xscale="linear" if "K" in title else "log", yscale="log")
        panel.set_xticks(list(points), list(seconds))
        panel.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        panel.grid(alpha=0.3)
    figure.supylabel("ms, forward and backward", fontsize="medium")
    figure.suptitle(
        f"Self-All around K = 3, N = 512, D = 1024 ({hardware(device)})", fontsize="medium"
    )
    figure.savefig(PLOT, dpi=110)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ratios, direct, memory, estimate, plot)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--tiny", action="store_true", help="one small size, as a rehearsal")
    arguments = parser.parse_args()
    SIZES = {(16, 8): 1} if arguments.tiny else SIZES
    torch.manual_seed(0)
    print(hardware(arguments.device))
    for name in arguments.only:
        print(flush=True)
        parts[name](arguments.device)
