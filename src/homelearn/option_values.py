"""Checking option values, wherever they came from, against their declarations."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import msgspec

from homelearn.errors import HomelearnError
from homelearn.options import FITTED, OPTION_GROUPS

Values = dict[str, Any]


@dataclass(frozen=True)
class Option:
    name: str
    group: type
    annotation: Any
    default: Any

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def help(self) -> str:
        return str(next(note for note in self.annotation.__metadata__ if isinstance(note, str)))

    @property
    def is_fitted(self) -> bool:
        return FITTED in self.annotation.__metadata__

    @property
    def choices(self) -> tuple[str, ...]:
        inner = self.annotation.__origin__
        return tuple(filter(None, get_args(inner))) if get_origin(inner) is Literal else ()

    def checked(self, value: Any) -> Any:
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if isinstance(self.default, tuple) and value != "all":
            value = value.split(",") if isinstance(value, str) else value
            value = value if isinstance(value, list | tuple) else [value]
        try:
            return msgspec.convert(value, self.annotation, strict=False)
        except msgspec.ValidationError as error:
            reason = str(error).split(" - at")[0].split(", got")[0].replace("`", "")
            reason = f"Choose from {', '.join(self.choices)}" if self.choices else reason
            raise HomelearnError(f"{self.flag} cannot be {value!r}. {reason}.") from error


OPTIONS = {
    field.name: Option(field.name, group, hints[field.name], field.default)
    for group in OPTION_GROUPS
    for hints in [get_type_hints(group, include_extras=True)]
    for field in fields(group)
}


def checked(values: Mapping[str, Any]) -> Values:
    """`values` in their declared types. Names may use hyphens, and None means not given."""
    result: Values = {}
    for given, value in values.items():
        name = given.replace("-", "_")
        if name not in OPTIONS:
            close = difflib.get_close_matches(name, OPTIONS, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise HomelearnError(f"There is no option {given!r}.{hint}")
        if name in result:
            raise HomelearnError(f"The option {name} is given twice.")
        if name == "weight" and isinstance(value, Mapping):
            orders = checked({"orders": values.get("orders") or list(value)})["orders"]
            by_order = {str(order): weight for order, weight in value.items()}
            if set(by_order) != set(map(str, orders)):
                raise HomelearnError(f"weight has orders {list(value)}, but orders is {orders}.")
            result["weight"] = OPTIONS[name].checked([by_order[str(order)] for order in orders])
            if "orders" not in values:
                result["orders"] = orders
        elif value is not None:
            result[name] = OPTIONS[name].checked(value)
    return result


def read_config(path: Path) -> Values:
    try:
        return checked(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise HomelearnError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, HomelearnError) as error:
        raise HomelearnError(f"{path}: {error}") from error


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
    return sum(float(n or 0) * unit for n, unit in zip(match.groups(), (3600, 60, 1), strict=True))
