"""All sections together. Like them, this imports no torch, so that `--help` answers at once."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import msgspec

from homelearn.augment.options import AugmentOptions
from homelearn.config.option import Help, Option, Section, options_of
from homelearn.data.options import DataOptions
from homelearn.methods.options import DEFAULTS, DISTIL, MethodOptions, method_defaults
from homelearn.models.options import AdapterOptions, EncoderOptions
from homelearn.training.options import LoopOptions, OptimiserOptions, RuntimeOptions

if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[*DEFAULTS]


class RunOptions(Section):
    """The run"""

    method: Annotated[MethodName, Help("the self-supervised method", common=True)] = "home"
    recipe: Annotated[
        Literal["", "quick", "fast-cifar10", "paper-cifar10"], Help("a named set of options")
    ] = ""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that decides a run's result."""

    run: RunOptions
    encoder: EncoderOptions
    loop: LoopOptions
    augment: AugmentOptions
    optimiser: OptimiserOptions
    method: MethodOptions
    data: DataOptions
    adapter: AdapterOptions | None = None

    def trained_width(self, of_backbone: int) -> int:
        """Of the output of what the steps train."""
        if self.adapter and self.encoder.adapter_learns_alone:
            return self.adapter.adapter_layers[-1]
        return of_backbone

    def to_dict(self) -> dict[str, Any]:
        """By option name, as files and flags have them."""
        values = {}
        for section in asdict(self).values():
            if section is not None:
                values.update(section)
        return values

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        has_adapter = "cached_views" in values
        is_student = values["method"] == DISTIL
        return cls(
            run=RunOptions(method=DISTIL) if is_student else msgspec.convert(values, RunOptions),
            encoder=msgspec.convert(values, EncoderOptions),
            loop=msgspec.convert(values, LoopOptions),
            augment=msgspec.convert(values, AugmentOptions),
            optimiser=msgspec.convert(values, OptimiserOptions),
            method=msgspec.convert(values, type(method_defaults(values["method"]))),
            data=msgspec.convert(values, DataOptions),
            adapter=msgspec.convert(values, AdapterOptions) if has_adapter else None,
        )


def _options_of_every_method() -> dict[str, Option]:
    options = {}
    for defaults in DEFAULTS.values():
        options.update(options_of(defaults))
    return options


_COMMON_SECTIONS = (
    RunOptions,
    EncoderOptions,
    LoopOptions,
    AugmentOptions,
    OptimiserOptions,
    DataOptions,
    AdapterOptions,
    RuntimeOptions,
)
SECTIONS: dict[type[Section], dict[str, Option]] = {
    kind: options_of(kind) for kind in _COMMON_SECTIONS
}
SECTIONS[MethodOptions] = _options_of_every_method()
OPTIONS = {name: option for section in SECTIONS.values() for name, option in section.items()}


def foreign_options(method: str) -> set[str]:
    """The method options that this method has no use for."""
    return set(SECTIONS[MethodOptions]) - set(options_of(DEFAULTS[method]))
