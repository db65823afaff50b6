"""A student learns to give, for a view of an image, its teacher's embedding of the whole image."""

import torch.nn.functional as F
from torch import nn

from homelearn.core.method import Method, Output, Step, Views
from homelearn.losses import Terms
from homelearn.methods.parts import each_view, output_of


class Distilling(Method):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, views: Views, step: Step) -> Output:
        assert views.targets is not None
        (own,) = each_view(self.encoder, views.large)
        embeddings, targets = step.gather([own, views.targets])
        ratios = embeddings.norm(dim=1) / targets.norm(dim=1).clamp(min=1e-12)
        parts = {
            "direction": 1 - F.cosine_similarity(embeddings, targets).mean(),
            "length": ratios.log().square().mean(),
        }
        # This weight makes a small error count the same along the target as across it.
        loss = parts["direction"] + parts["length"] / 2
        terms = Terms(loss, {name: part.detach() for name, part in parts.items()})
        return output_of(terms, [own, views.targets], [embeddings, targets])
