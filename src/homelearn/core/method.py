"""The contract between the one training loop and the many methods."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor, nn

from homelearn.core.ranks import Ranks
from homelearn.core.seeds import generator


@dataclass(frozen=True)
class Step:
    """Where a run stands. Every schedule and random draw is a function of this."""

    index: int
    total: int
    per_epoch: int
    batch_size: int
    seed: int = 0
    ranks: Ranks = field(default_factory=Ranks)

    @property
    def epoch(self) -> int:
        return self.index // self.per_epoch

    @property
    def progress(self) -> float:
        return self.index / self.total

    def generator(self, purpose: str, *position: int) -> np.random.Generator:
        """Random numbers that are the same in every process and after a resume."""
        return generator(self.seed, purpose, self.index, *position)

    def gather(self, local_views: Sequence[Tensor]) -> list[Tensor]:
        """Each view's (rows, D) tensor, widened to the global batch."""
        shares = self.ranks.shares(self.batch_size)
        return [self.ranks.gather(rows, shares) for rows in local_views]


@dataclass(frozen=True)
class Views:
    """This process's augmented images. `small` holds multi-crop's extra views."""

    large: Sequence[Tensor]
    small: Sequence[Tensor] = ()
    targets: Tensor | None = None
    """For a student, its teacher's embedding of each image."""


@dataclass(frozen=True)
class Output:
    """What a method's forward pass gives. All but the loss is detached."""

    loss: Tensor
    terms: dict[str, Tensor]
    features: Sequence[Tensor]
    """The encoder's output for each large view of this process's rows."""
    embeddings: Sequence[Tensor]
    """The projector's output for each large view of the global batch."""
    carried: Tensor | None = None
    """What `after_step` needs."""


@dataclass(frozen=True)
class Group:
    """Parameters that the optimiser treats alike."""

    parameters: Sequence[nn.Parameter]
    fixed_rate: bool = False
    frozen_epochs: int = 0


class Method(nn.Module):
    """A way to train `encoder`. A step is: augment, forward, backward, update, `after_step`."""

    encoder: nn.Module

    def forward(self, views: Views, step: Step) -> Output:
        """The loss of the global batch. It changes no state but batch-norm statistics."""
        raise NotImplementedError

    def after_step(self, output: Output, step: Step) -> None:
        """Update a teacher, queue, centre or adversary. A skipped step does not call it."""

    def special_groups(self) -> list[Group]:
        """Parameters that do not follow the common schedule."""
        return []
