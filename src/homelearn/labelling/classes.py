"""Finding a class by its name, and dealing a new one its key and colour."""

import unicodedata
from collections.abc import Iterable
from itertools import count

from msgspec.structs import replace

from homelearn.data.labels.editing import check_label
from homelearn.data.labels.spellings import spelling_key
from homelearn.errors import HomelearnError
from homelearn.labelling.steps import Classes, LabelClass, new_id

DEALT_KEYS = "123456789"
# The other letters are shortcuts in static/keys.js.
KEYS = [*DEALT_KEYS, "0", *"bcdefghijklmopqtvwxz"]


def clean_name(text: str) -> str:
    name = unicodedata.normalize("NFC", text).strip()
    if not name:
        raise HomelearnError("A class needs a name.")
    check_label(name)
    return name


def class_named(classes: Classes, name: str) -> LabelClass | None:
    """In any spelling that a table would take for it."""
    key = spelling_key(name)
    return next((each for each in classes.values() if spelling_key(each.name) == key), None)


def is_free(classes: Classes, key: str) -> bool:
    return key in KEYS and all(each.key != key for each in classes.values())


def fitted_in(classes: Classes, wanted: LabelClass) -> LabelClass:
    """Without a key or a colour that another class has taken meanwhile."""
    others = {each.id: each for each in classes.values() if each.id != wanted.id}
    colours = {each.colour for each in others.values()}
    free_colours = (colour for colour in count() if colour not in colours)
    return replace(
        wanted,
        key=wanted.key if is_free(others, wanted.key) else "",
        colour=next(free_colours) if wanted.colour in colours else wanted.colour,
    )


def with_classes_of_table(classes: Classes, names: Iterable[str]) -> Classes:
    """The table decides how a class is spelled."""
    classes = dict(classes)
    by_spelling = {spelling_key(each.name): each for each in classes.values()}
    # A class that is called 3 has the first claim to that key.
    for name in sorted(names, key=lambda name: (not (name.isdigit() and name in KEYS), name)):
        known = by_spelling.get(spelling_key(name))
        if known:
            classes[known.id] = replace(known, name=name)
        else:
            keys = [name, *DEALT_KEYS] if name.isdigit() else DEALT_KEYS
            key = next((key for key in keys if is_free(classes, key)), "")
            new = fitted_in(classes, LabelClass(new_id(), name, key, 0))
            classes[new.id] = new
    return classes
