"""Methods in which a predictor chases a target made from another view."""

from collections.abc import Sequence

from torch import Tensor, nn

from homelearn.core.method import Group, Output, Step, Views
from homelearn.losses import Loss, NegativeCosineLoss, NTXentLoss
from homelearn.methods.options import BYOLOptions, NNCLROptions, SiameseOptions, SimSiamOptions
from homelearn.methods.parts import (
    EMATeacher,
    Projected,
    Queue,
    each_view,
    mean_terms,
    other_views,
    output_of,
)
from homelearn.models.heads import mlp


class _Siamese(Projected):
    loss: Loss

    def __init__(
        self, encoder: nn.Module, width: int, options: SiameseOptions, final_norm: bool
    ) -> None:
        super().__init__(encoder, width, options, final_norm)
        self.predictor = mlp(self.width, (options.predictor_width, self.width))
        self.loss = NegativeCosineLoss()

    def targets(self, embeddings: Sequence[Tensor], views: Views, step: Step) -> list[Tensor]:
        raise NotImplementedError

    def forward(self, views: Views, step: Step) -> Output:
        features, embeddings = self.project(views)
        predictions = step.gather(each_view(self.predictor, embeddings))
        embeddings = step.gather([z.detach() for z in embeddings])
        targets = self.targets(embeddings, views, step)
        terms = [self.loss.terms(predictions[i], targets[j]) for i, j in other_views(len(targets))]
        return output_of(mean_terms(terms), features, embeddings)


class SimSiam(_Siamese):
    """The target is the other view's embedding, behind a stop-gradient."""

    def __init__(self, encoder: nn.Module, width: int, options: SimSiamOptions) -> None:
        super().__init__(encoder, width, options, final_norm=True)
        self._fixed_rate = options.fixed_predictor_rate

    def targets(self, embeddings: Sequence[Tensor], views: Views, step: Step) -> list[Tensor]:
        return list(embeddings)

    def special_groups(self) -> list[Group]:
        return [Group(list(self.predictor.parameters()), fixed_rate=self._fixed_rate)]


class BYOL(_Siamese):
    """The target is an EMA teacher's embedding of the other view."""

    def __init__(self, encoder: nn.Module, width: int, options: BYOLOptions) -> None:
        super().__init__(encoder, width, options, final_norm=False)
        self.teacher = EMATeacher([self.encoder, self.projector], options)

    def targets(self, embeddings: Sequence[Tensor], views: Views, step: Step) -> list[Tensor]:
        targets: list[Tensor] = self.teacher(views, step)
        return targets

    def after_step(self, output: Output, step: Step) -> None:
        self.teacher.follow(step)


class NNCLR(_Siamese):
    """The target is the other view's nearest neighbour in a queue, and the loss contrasts."""

    def __init__(self, encoder: nn.Module, width: int, options: NNCLROptions) -> None:
        super().__init__(encoder, width, options, final_norm=True)
        self.loss = NTXentLoss(options.temperature)
        self.queue = Queue(options.queue_size, self.width)

    def targets(self, embeddings: Sequence[Tensor], views: Views, step: Step) -> list[Tensor]:
        return [self.queue.nearest(z) for z in embeddings]

    def after_step(self, output: Output, step: Step) -> None:
        self.queue.push(output.embeddings[0])
