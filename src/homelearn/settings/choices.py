"""The one path of options: flags over a file, over a recipe, over the defaults."""

import difflib
import os
import re
import tomllib
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

import tomli_w

from homelearn.config.option import Section, options_of, seconds
from homelearn.data.options import DataOptions
from homelearn.errors import HomelearnError
from homelearn.methods.options import DISTIL, PAPER_VARIANTS, MethodOptions
from homelearn.models.options import AdapterOptions
from homelearn.settings.sections import OPTIONS, SECTIONS, RunOptions, Settings, foreign_options
from homelearn.training.options import RuntimeOptions


class Choices:
    """The options that were chosen, checked. `over` lays them on a section's defaults."""

    def __init__(
        self, flags: Mapping[str, Any], config: str | os.PathLike[str] | None = None
    ) -> None:
        flags = checked(flags)
        file = read_config(Path(config)) if config else {}
        method = (file | flags).get("method", RunOptions.method)
        file = _for_method(method, file)
        given = file | flags
        for name in ("init", "distil_from"):
            if given.get(name):
                given[name] = os.path.normpath(given[name])
        self._chosen = _recipe(given.get("recipe"), method) | _fixed_by(method, given) | given
        if given.get("distil_from"):
            _check_student(given)
            self._chosen["method"] = DISTIL
        self.given = _without(given, SECTIONS[RuntimeOptions])
        """The user's own part, which a run stores."""
        self.run = self.over(RunOptions())
        self.runtime = self.over(RuntimeOptions())
        self.data = self.over(DataOptions())
        # This refuses what is no duration.
        seconds(self.runtime.checkpoint_every)

    def read_as(self, data: DataOptions) -> None:
        """Take these in place of the usual defaults for reading images."""
        self.data = self.over(data)

    def __contains__(self, name: str) -> bool:
        return name in self._chosen

    def get(self, name: str, default: object) -> object:
        return self._chosen.get(name, default)

    def over[S: Section](self, defaults: S) -> S:
        chosen = {name: self._chosen[name] for name in options_of(defaults) if name in self}
        return replace(defaults, **chosen)  # type: ignore[type-var]


def checked(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` in their declared types. Names may use hyphens, and None means not given."""
    result: dict[str, Any] = {}
    for given, value in values.items():
        name = given.replace("-", "_")
        if name not in OPTIONS:
            close = difflib.get_close_matches(name, OPTIONS, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise HomelearnError(f"There is no option {given!r}.{hint}")
        if name in result:
            raise HomelearnError(f"The option {name} is given twice.")
        if name == "weight" and isinstance(value, Mapping):
            orders = OPTIONS["orders"].checked(values.get("orders") or list(value))
            result["weight"] = OPTIONS["weight"].checked(_in_order(value, orders))
            if "orders" not in values:
                result["orders"] = orders
        elif value is not None:
            result[name] = OPTIONS[name].checked(value)
    return result


def read_config(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return checked(tomllib.loads(text))
    except UnicodeDecodeError as error:
        raise HomelearnError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise HomelearnError(f"{path} is not TOML. {error}{_faulty_line(text, error)}") from error
    except HomelearnError as error:
        raise HomelearnError(f"{path}: {error}") from error


def config_text(given: Mapping[str, Any], settings: Settings) -> str:
    """What was chosen, and then as comments what followed from it, so that it can follow anew."""
    lines = [
        "# What was chosen for this run. `homelearn train --config` takes this file.",
        tomli_w.dumps(given),
        "# What followed from that, the data and the machine.",
    ]
    for name, value in _without(settings.to_dict(), given).items():
        # A list would take several lines.
        words = tomli_w.dumps({name: value}).split()
        lines.append(f"# {' '.join(words)}")
    return "\n".join(lines) + "\n"


def _without(values: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}


def _in_order(weights: Mapping[Any, Any], orders: Sequence[object]) -> list[Any]:
    by_order = {str(order): weight for order, weight in weights.items()}
    if set(by_order) != set(map(str, orders)):
        raise HomelearnError(f"weight has orders {list(weights)}, but orders is {orders}.")
    return [by_order[str(order)] for order in orders]


def _faulty_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Quoted, the line shows what an editor hides, such as a space that does not break."""
    number = re.search(r"at line (\d+)", str(error))
    if not number:
        return ""
    line = text.split("\n")[int(number[1]) - 1]
    return f": {line!r}"


def _for_method(method: str, file: dict[str, Any]) -> dict[str, Any]:
    """A file's options, less those that went with its method, if a flag has replaced that."""
    replaced = file.get("method", RunOptions.method)
    if method == replaced:
        return file
    left_behind = foreign_options(method) - foreign_options(replaced)
    left_behind |= set(PAPER_VARIANTS.get(method, ()))
    return _without(file, left_behind)


def _fixed_by(method: str, given: Mapping[str, Any]) -> dict[str, Any]:
    foreign = foreign_options(method) & set(given)
    if foreign:
        raise HomelearnError(f"{OPTIONS[min(foreign)].flag} does not apply to --method {method}.")
    fixed = PAPER_VARIANTS.get(method, {})
    for name, value in fixed.items():
        if given.get(name, value) != value:
            raise HomelearnError(
                f"{method} fixes {OPTIONS[name].flag}. Use --method home to set it."
            )
    return fixed


def _check_student(given: Mapping[str, Any]) -> None:
    of_others = {*SECTIONS[RunOptions], *SECTIONS[MethodOptions], *SECTIONS[AdapterOptions]}
    foreign = {*of_others, "init", "adapt"} & set(given)
    if foreign:
        raise HomelearnError(f"{OPTIONS[min(foreign)].flag} does not apply with --distil-from.")


def _recipe(name: str | None, method: str) -> dict[str, Any]:
    if not name:
        return {}
    file = resources.files("homelearn.settings") / "recipes" / f"{name}.toml"
    recipe = tomllib.loads(file.read_text(encoding="utf-8"))
    for part in recipe.pop("for", []):
        methods = part.pop("methods")
        if method in methods:
            recipe |= part
    return checked(recipe)
