"""The one path of options: flags over a file, over a recipe, over the defaults."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import tomli_w

from homelearn.config.option import Section, options_of, seconds
from homelearn.data.options import DataOptions
from homelearn.errors import HomelearnError
from homelearn.methods.options import PAPER_VARIANTS
from homelearn.settings.sections import OPTIONS, SECTIONS, RunOptions, Settings, foreign_options
from homelearn.training.options import RuntimeOptions

S = TypeVar("S", bound=Section)


class Choices:
    """The options that were chosen, checked. `over` lays them on a section's defaults."""

    def __init__(
        self, flags: Mapping[str, Any], config: str | os.PathLike[str] | None = None
    ) -> None:
        flags = checked(flags)
        file = read_config(Path(config)) if config else {}
        method = (file | flags).get("method", RunOptions.method)
        if method != (replaced := file.get("method", RunOptions.method)):
            left_behind = foreign_options(method) - foreign_options(replaced)
            left_behind |= set(PAPER_VARIANTS.get(method, ()))
            file = {name: value for name, value in file.items() if name not in left_behind}
        given = file | flags
        if given.get("init"):
            given["init"] = os.path.normpath(given["init"])
        self._chosen = _recipe(given.get("recipe"), method) | _fixed_by(method, given) | given
        self.given = {k: v for k, v in given.items() if k not in SECTIONS[RuntimeOptions]}
        """The user's own part, which a run stores."""
        self.run, self.runtime = self.over(RunOptions()), self.over(RuntimeOptions())
        self.data = self.over(DataOptions())
        seconds(self.runtime.checkpoint_every)

    def __contains__(self, name: str) -> bool:
        return name in self._chosen

    def get(self, name: str, default: object) -> object:
        return self._chosen.get(name, default)

    def over(self, defaults: S) -> S:
        own = {name: self._chosen[name] for name in options_of(defaults) if name in self}
        return replace(defaults, **own)  # type: ignore[type-var]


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
            by_order = {str(order): weight for order, weight in value.items()}
            if set(by_order) != set(map(str, orders)):
                raise HomelearnError(f"weight has orders {list(value)}, but orders is {orders}.")
            result["weight"] = OPTIONS[name].checked([by_order[str(order)] for order in orders])
            if "orders" not in values:
                result["orders"] = orders
        elif value is not None:
            result[name] = OPTIONS[name].checked(value)
    return result


def read_config(path: Path) -> dict[str, Any]:
    try:
        return checked(tomllib.loads(text := path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise HomelearnError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        # Quoted, the line shows what an editor hides, such as a space that does not break.
        number = re.search(r"at line (\d+)", str(error))
        line = f": {text.split(chr(10))[int(number[1]) - 1]!r}" if number else ""
        raise HomelearnError(f"{path} is not TOML. {error}{line}") from error
    except HomelearnError as error:
        raise HomelearnError(f"{path}: {error}") from error


def config_text(given: Mapping[str, Any], settings: Settings) -> str:
    """What was chosen, and then as comments what followed from it, so that it can follow anew."""
    rest = [tomli_w.dumps({k: v}) for k, v in settings.to_dict().items() if k not in given]
    return (
        f"# What was chosen for this run. `homelearn train --config` takes this file.\n"
        f"{tomli_w.dumps(given)}\n# What followed from that, the data and the machine.\n"
        + "".join(f"# {' '.join(line.split())}\n" for line in rest)
    )


def _fixed_by(method: str, given: Mapping[str, Any]) -> dict[str, Any]:
    if foreign := sorted(foreign_options(method) & set(given)):
        raise HomelearnError(f"{OPTIONS[foreign[0]].flag} does not apply to --method {method}.")
    fixed = PAPER_VARIANTS.get(method, {})
    if changed := [OPTIONS[k].flag for k in fixed if given.get(k, fixed[k]) != fixed[k]]:
        raise HomelearnError(f"{method} fixes {changed[0]}. Use --method home to set it.")
    return fixed


def _recipe(name: str | None, method: str) -> dict[str, Any]:
    if not name:
        return {}
    file = resources.files("homelearn.settings") / "recipes" / f"{name}.toml"
    recipe = tomllib.loads(file.read_text(encoding="utf-8"))
    for part in recipe.pop("for", []):
        recipe |= part if method in part.pop("methods") else {}
    return checked(recipe)
