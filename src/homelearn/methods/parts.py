"""The pieces that methods are made of. All their state lies in the checkpoint."""

import copy
import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from homelearn.core.method import Method, Output, Step, Views
from homelearn.losses import Terms
from homelearn.losses.base import mean_of
from homelearn.methods.options import EMAOptions, MethodOptions
from homelearn.models.heads import mlp


def each_view(network: nn.Module, views: Sequence[Tensor]) -> list[Tensor]:
    """`network` on views of one shape, in a single pass."""
    if not views:
        return []
    outputs = network(torch.cat(list(views)))
    return list(outputs.chunk(len(views)))


def other_views(count: int) -> list[tuple[int, int]]:
    return [(i, j) for i in range(count) for j in range(count) if i != j]


def mean_terms(terms: Sequence[Terms]) -> Terms:
    parts = {name: mean_of([term.parts[name] for term in terms]) for name in terms[0].parts}
    loss = mean_of([term.loss for term in terms])
    return Terms(loss, parts)


def output_of(
    terms: Terms,
    features: Sequence[Tensor],
    embeddings: Sequence[Tensor],
    carried: Tensor | None = None,
) -> Output:
    return Output(
        loss=terms.loss,
        terms=terms.parts,
        features=[view.detach() for view in features],
        embeddings=[view.detach() for view in embeddings],
        carried=None if carried is None else carried.detach(),
    )


class Projected(Method):
    """An encoder with a projector on it, which every method starts from."""

    def __init__(
        self, encoder: nn.Module, width: int, options: MethodOptions, final_norm: bool = False
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.projector = mlp(width, options.head, final_norm and bool(options.head))
        self.width = options.head[-1] if options.head else width
        """Of the embeddings that the loss sees."""

    def project(self, views: Views) -> tuple[list[Tensor], list[Tensor]]:
        """The features of the large views, and the embeddings of all, for this process's rows."""
        features = each_view(self.encoder, views.large)
        small_features = each_view(self.encoder, views.small)
        embeddings = each_view(self.projector, features + small_features)
        return features, embeddings


class EMATeacher(nn.Module):
    """An exponential moving average of the student's layers, which no gradient reaches."""

    def __init__(self, student: Sequence[nn.Module], options: EMAOptions) -> None:
        super().__init__()
        self.network = copy.deepcopy(nn.Sequential(*student)).requires_grad_(False)
        self._student = list(student)
        self._first_momentum = options.teacher_momentum
        self._final_momentum = options.final_teacher_momentum

    @torch.no_grad()
    def forward(self, views: Views, step: Step) -> list[Tensor]:
        return step.gather(each_view(self.network, views.large))

    @torch.no_grad()
    def follow(self, step: Step) -> None:
        fading = (1 + math.cos(math.pi * step.progress)) / 2
        momentum = self._final_momentum + (self._first_momentum - self._final_momentum) * fading
        student = [parameter for layer in self._student for parameter in layer.parameters()]
        for average, parameter in zip(self.network.parameters(), student, strict=True):
            average.lerp_(parameter, 1 - momentum)


class Queue(nn.Module):
    """The latest unit-length embeddings, oldest first. It starts as random directions."""

    rows: Tensor

    def __init__(self, size: int, features: int) -> None:
        super().__init__()
        self.register_buffer("rows", F.normalize(torch.randn(size, features)))

    @torch.no_grad()
    def push(self, embeddings: Tensor) -> None:
        newest = F.normalize(embeddings.to(self.rows.dtype))
        self.rows.copy_(torch.cat([self.rows, newest])[-len(self.rows) :])

    @torch.no_grad()
    def nearest(self, embeddings: Tensor) -> Tensor:
        with torch.autocast(self.rows.device.type, enabled=False):
            similarities = embeddings.to(self.rows.dtype) @ self.rows.T
            return self.rows[similarities.argmax(1)]
