"""Methods in which every view, small ones too, predicts a large view's share of prototypes."""

import torch
from torch import Tensor, nn

from homelearn.core.method import Group, Output, Step, Views
from homelearn.losses import DINOLoss, SwAVLoss
from homelearn.methods.options import DINOOptions, PrototypeOptions
from homelearn.methods.parts import EMATeacher, Projected, each_view, output_of
from homelearn.models.heads import Prototypes

CENTRE_MOMENTUM = 0.9


class _Clustering(Projected):
    def __init__(self, encoder: nn.Module, width: int, options: PrototypeOptions) -> None:
        super().__init__(encoder, width, options)
        self.prototypes = Prototypes(self.width, options.prototypes)
        self._frozen_epochs = options.frozen_prototype_epochs

    def special_groups(self) -> list[Group]:
        return [Group(list(self.prototypes.parameters()), frozen_epochs=self._frozen_epochs)]

    def score(self, views: Views, step: Step) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """The features and embeddings of the large views, and the scores of all views."""
        features, embeddings = self.project(views)
        embeddings = step.gather(embeddings)
        scores = each_view(self.prototypes, embeddings)
        return features, embeddings[: len(features)], scores


class SwAV(_Clustering):
    """The targets are the network's own scores, balanced over the batch by Sinkhorn."""

    def __init__(self, encoder: nn.Module, width: int, options: PrototypeOptions) -> None:
        super().__init__(encoder, width, options)
        self.loss = SwAVLoss(options.temperature)

    def forward(self, views: Views, step: Step) -> Output:
        features, embeddings, scores = self.score(views, step)
        terms = self.loss.terms(*scores, large_views=len(features))
        return output_of(terms, features, embeddings)


class DINO(_Clustering):
    """The targets are an EMA teacher's scores, centred and sharpened."""

    centre: Tensor

    def __init__(self, encoder: nn.Module, width: int, options: DINOOptions) -> None:
        super().__init__(encoder, width, options)
        self.teacher = EMATeacher([self.encoder, self.projector, self.prototypes], options)
        self.register_buffer("centre", torch.zeros(options.prototypes))
        self.loss = DINOLoss(options.temperature, options.teacher_temperature)

    def forward(self, views: Views, step: Step) -> Output:
        features, embeddings, scores = self.score(views, step)
        targets = self.teacher(views, step)
        terms = self.loss.terms(*scores, teacher=targets, centre=self.centre)
        return output_of(terms, features, embeddings, carried=torch.cat(targets).mean(0))

    def after_step(self, output: Output, step: Step) -> None:
        assert output.carried is not None
        self.centre.lerp_(output.carried, 1 - CENTRE_MOMENTUM)
        self.teacher.follow(step)
