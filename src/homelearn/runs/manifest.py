"""`run.json`: what was settled before step 1."""

import json
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from homelearn.augment.views import ViewSet, plan_views
from homelearn.data.cache import Layout
from homelearn.methods.options import PrototypeOptions
from homelearn.models.encoder import EncoderSpec
from homelearn.settings.sections import Settings
from homelearn.training.options import Precision

FORMAT = 3


@dataclass(frozen=True, kw_only=True)
class Manifest:
    settings: Settings
    given: dict[str, Any]
    """What the user chose. The same choices continue the run, whatever the defaults become."""
    encoder: EncoderSpec
    """Without an adapter."""
    adapted: EncoderSpec | None = None
    """With it, once its closed-form part is fitted."""
    published: EncoderSpec | None = None
    """The backbone as published, which a pretrained run is compared with."""
    teacher_digest: str = ""
    """Of the weights of the run that this one distils."""
    choice: str = ""
    """What the features are made of, and why."""
    layout: Layout
    data: str
    digest: str
    """Of the training pixels."""
    stamp: str | None
    """Of the files' paths, sizes and times, which can be checked without decoding them."""
    images: int
    skipped: dict[str, str]
    finished: bool = False

    @property
    def steps(self) -> int:
        steps_an_epoch = self.images // self.settings.loop.batch_size
        return self.settings.loop.epochs * steps_an_epoch

    @property
    def precision(self) -> Precision:
        """Unless the user chose it, it follows the machine that the run is on now."""
        precision: Precision = self.given.get("precision", "auto")
        return precision

    def views(self) -> tuple[ViewSet, ViewSet]:
        method = self.settings.method
        small = method.small_views if isinstance(method, PrototypeOptions) else 0
        return plan_views(
            self.settings.augment, method.views, small, self.encoder.backbone.fixed_size
        )

    def to_json(self) -> str:
        stored = {"format": FORMAT, **msgspec.to_builtins(self)}
        return json.dumps(stored | {"settings": self.settings.to_dict()}, indent=1)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        settings = Settings.from_dict(stored["settings"])
        return msgspec.convert(stored | {"settings": settings}, cls)
