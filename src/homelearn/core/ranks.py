"""The processes of a run, and what they exchange."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from homelearn.errors import HomelearnError, shared


@dataclass(frozen=True)
class Ranks:
    """This process's rank, and how many there are. The default is a single process."""

    rank: int = 0
    count: int = 1

    @classmethod
    def joined(cls) -> Self:
        """Those of torch's default process group, if there is one."""
        if dist.is_available() and dist.is_initialized():
            return cls(dist.get_rank(), dist.get_world_size())
        return cls()

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def rows(self, batch_size: int, rank: int | None = None) -> slice:
        """A process's rows of the global batch. Shares differ by at most one row."""
        if rank is None:
            rank = self.rank
        start = batch_size * rank // self.count
        stop = batch_size * (rank + 1) // self.count
        return slice(start, stop)

    def shares(self, batch_size: int) -> list[int]:
        """How many rows of the global batch each process has."""
        slices = [self.rows(batch_size, rank) for rank in range(self.count)]
        return [rows.stop - rows.start for rows in slices]

    def gather(self, local_rows: Tensor, shares: Sequence[int]) -> Tensor:
        """The whole batch from each process's rows, whose counts are `shares`.

        The backward pass sums over processes. When each then computes the same loss of the whole
        batch, DDP's averaging cancels that sum exactly.
        """
        if self.count == 1:
            return local_rows
        whole: Tensor = _Gather.apply(local_rows, self.rank, shares)
        return whole

    def anyone(self, flags: list[bool], device: torch.device) -> list[bool]:
        """For each flag, whether any process has raised it."""
        if self.count == 1:
            return flags
        votes = torch.tensor(flags, dtype=torch.int32, device=device)
        dist.all_reduce(votes)
        return [vote > 0 for vote in votes.tolist()]

    def from_all[T](self, value: T) -> list[T]:
        """Each process's value, in their order."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values

    def from_first[T](self, work: Callable[[], T]) -> T:
        """Do `work` in the first process alone. All get its result, or its error."""
        if self.count == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.is_first:
            try:
                outcome[0] = work()
            except (HomelearnError, OSError, RuntimeError, MemoryError) as error:
                outcome[1] = error
        dist.broadcast_object_list(outcome)
        result, failure = outcome
        if failure is not None:
            raise shared(failure)
        return cast(T, result)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, local_rows: Tensor, rank: int, sizes: Sequence[int]) -> Tensor:
        ctx.rows = slice(sum(sizes[:rank]), sum(sizes[: rank + 1]))
        # Shares may differ, and `all_gather` takes tensors of one shape.
        missing_rows = max(sizes) - len(local_rows)
        padded = F.pad(local_rows, (0, 0, 0, missing_rows)).contiguous()
        parts = [torch.empty_like(padded) for _ in sizes]
        dist.all_gather(parts, padded)
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        summed = upstream[0].clone(memory_format=torch.contiguous_format)
        dist.all_reduce(summed)
        return summed[ctx.rows], None, None
