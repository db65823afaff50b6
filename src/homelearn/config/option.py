"""An option is a field of a frozen section, annotated with its bounds and its help."""

import os
import re
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, dataclass_transform, get_args, get_origin

import msgspec
from msgspec import Meta

from homelearn.errors import HomelearnError

# As an upper bound, it refuses infinity.
_FINITE = 1e30
Share = Annotated[float, Meta(ge=0, le=1)]
Area = Annotated[float, Meta(gt=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=_FINITE)]
Positive = Annotated[float, Meta(gt=0, le=_FINITE)]
Whole = Annotated[int, Meta(ge=0)]
Several = Annotated[int, Meta(ge=2)]
Side = Annotated[int, Meta(ge=8, le=4096)]


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Section:
    """Options that one part of the code reads. Its docstring is their heading in the help."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, kw_only=True)


@dataclass(frozen=True)
class Help:
    text: str
    fitted_to: str = ""
    """What decides the default. The declared default is then only the usual value."""
    common: bool = False
    """Whether the short help shows it."""


@dataclass(frozen=True)
class Option:
    name: str
    annotation: Any
    default: Any

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def help(self) -> Help:
        return next(note for note in self.annotation.__metadata__ if isinstance(note, Help))

    @property
    def choices(self) -> tuple[str, ...]:
        inner = self.annotation.__origin__
        if get_origin(inner) is not Literal:
            return ()
        return tuple(choice for choice in get_args(inner) if choice)

    def checked(self, value: Any) -> Any:
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(self.default, tuple) and value != "all":
            if isinstance(value, str):
                value = value.split(",")
            elif not isinstance(value, list | tuple):
                value = [value]
        try:
            return msgspec.convert(value, self.annotation, strict=False)
        except msgspec.ValidationError as error:
            if self.choices:
                reason = f"Choose from {', '.join(self.choices)}"
            else:
                # msgspec writes "Expected `int`, got `str` - at `$[0]`".
                expected = str(error).split(" - at")[0].split(", got")[0]
                reason = expected.replace("`", "")
            raise HomelearnError(f"{self.flag} cannot be {value!r}. {reason}.") from error


def options_of(section: Any) -> dict[str, Option]:
    return {field.name: Option(field.name, field.type, field.default) for field in fields(section)}


def as_text(value: object) -> str:
    """A value as a flag takes it."""
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def seconds(duration: str | float) -> float:
    """A duration such as "90s", "10m", "1h30m" or a number of seconds. "" is no limit."""
    if not isinstance(duration, str):
        return duration
    if not duration:
        return float("inf")
    number = r"(\d+(?:\.\d+)?)"
    match = re.fullmatch(rf"(?:{number}h)?(?:{number}m)?(?:{number}s?)?", duration)
    if not match:
        raise HomelearnError(f"{duration!r} is not a duration such as 90s, 10m or 2h.")
    hours, minutes, rest = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + rest
