"""A label table's file, in any of its formats, as titles and records of text."""

import io
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from homelearn.data.csv_files import DELIMITERS, CsvLayout, Record, not_utf_8
from homelearn.data.labels.columns import NoLabelTable, find_header, is_label_title
from homelearn.data.labels.options import TableOptions
from homelearn.data.sources.source import SPLIT_NAMES
from homelearn.errors import explained

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".xml")
_SPACE_BEFORE_QUOTE = re.compile(rf'(^|[{DELIMITERS}]) +"', re.MULTILINE)


@dataclass(frozen=True)
class Sheet:
    titles: list[str]
    records: list[Record]
    layout: CsvLayout | None = None
    """Of a CSV file."""
    unit: str = "line"
    """What the records' numbers count."""


def read_sheet(path: Path, content: bytes, options: TableOptions) -> Sheet:
    if path.name == "val_annotations.txt":
        return _tiny_imagenet(content)
    match path.suffix.lower():
        case ".jsonl":
            return _json_lines(path, content)
        case ".json":
            return _json_list(path, content)
        case ".xml":
            return _cvat(path, content)
    return _csv(path, content, options)


def text_lines(content: bytes) -> list[str]:
    """A file's name need not be UTF-8, so other bytes are kept for it."""
    text = content.decode("utf-8-sig", "surrogateescape")
    return io.StringIO(text, newline="").readlines()


def is_unicode(text: str) -> bool:
    """False if it holds bytes that `text_lines` kept."""
    return text.isascii() or not re.search("[\udc80-\udcff]", text)


def _csv(path: Path, content: bytes, options: TableOptions) -> Sheet:
    lines = text_lines(content)
    # A file's name may begin with a space, so spaces are skipped only where quoting needs that.
    skips_spaces = b' "' in content and any(map(_SPACE_BEFORE_QUOTE.search, lines))
    layout = CsvLayout.find(
        path, lambda: lines, lambda rows: find_header(rows, options), skips_spaces
    )
    if not all(map(is_unicode, layout.head[0] if layout else lines[:1])):
        raise not_utf_8(path)
    if layout is None:
        raise NoLabelTable(f"{path} needs a header row with the columns 'path' and 'label'.")
    _, *records = layout.records(lines)
    return Sheet(layout.head[0], records, layout)


def _tiny_imagenet(content: bytes) -> Sheet:
    """It has no header: a file, its class, and a box."""
    lines = enumerate(text_lines(content), 1)
    records = [Record(number, line.split("\t")[:2]) for number, line in lines if "\t" in line]
    return Sheet(["path", "label"], records)


def _json_lines(path: Path, content: bytes) -> Sheet:
    objects = {}
    for number, line in enumerate(content.splitlines(), 1):
        if line.strip():
            with explained(f"{path}, line {number} is no JSON object", ValueError, TypeError):
                objects[number] = dict(json.loads(line))
    return _from_objects(objects, "line")


def _json_list(path: Path, content: bytes) -> Sheet:
    """Flat objects, as in Label Studio's JSON-MIN, or the tasks of its full JSON."""
    problem = f"{path} is no JSON list with an object for each image"
    with explained(problem, ValueError, TypeError, LookupError):
        entries = json.loads(content)
        if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
            raise NoLabelTable(f"{problem}.")
        objects = {}
        for number, entry in enumerate(entries, 1):
            is_task = isinstance(entry.get("data"), dict) and "annotations" in entry
            objects[number] = _label_studio_task(entry) if is_task else entry
    return _from_objects(objects, "entry")


def _label_studio_task(task: Mapping[str, Any]) -> dict[str, object]:
    """With a column for each question, as its CSV export has."""
    choices: dict[str, list[str]] = {}
    for annotation in task["annotations"]:
        if annotation.get("was_cancelled"):
            continue
        for result in annotation["result"]:
            if result["type"] == "choices":
                choices.setdefault(result["from_name"], []).extend(result["value"]["choices"])
    # A label that was imported with the task is no answer.
    imported = {key: cell for key, cell in task["data"].items() if not is_label_title(key)}
    return imported | {question: _one_cell(names) for question, names in choices.items()}


def _cvat(path: Path, content: bytes) -> Sheet:
    """CVAT for images: an image's tag is its label. Boxes and outlines are none."""
    with explained(f"{path} is damaged, or is no XML", ElementTree.ParseError, ValueError):
        root = ElementTree.fromstring(content)
    if root.find("image/tag") is None:
        raise NoLabelTable(f"{path} is no export of CVAT in which images have tags.")
    images = root.findall("image")
    # A project's images lie in a folder for each subset.
    has_folders = len({image.get("subset") for image in images}) > 1
    objects = {}
    for number, image in enumerate(images, 1):
        folder = f"{image.get('subset')}/" if has_folders else ""
        objects[number] = {
            "path": folder + image.get("name", ""),
            "label": _one_cell(tag.get("label", "") for tag in image.findall("tag")),
            "split": SPLIT_NAMES.get(image.get("subset", "").lower()),
        }
    return _from_objects(objects, "image")


def _one_cell(labels: Iterable[str]) -> str:
    """Several are written as Label Studio's CSV has them."""
    distinct = sorted(set(labels))
    return json.dumps({"choices": distinct}) if len(distinct) > 1 else "".join(distinct)


def _from_objects(objects: Mapping[int, Mapping[str, object]], unit: str) -> Sheet:
    titles = list(dict.fromkeys(title for entry in objects.values() for title in entry))
    records = [
        Record(number, [_cell(entry.get(title)) for title in titles])
        for number, entry in objects.items()
    ]
    return Sheet(titles, records, unit=unit)


def _cell(value: object) -> str:
    if isinstance(value, list) and len(value) < 2 and all(isinstance(v, str) for v in value):
        return "".join(value)
    if isinstance(value, dict | list):
        return json.dumps(value)
    return "" if value is None else str(value)
