"""Embeddings in a CSV file, as programs and spreadsheets save them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from homelearn.core.messages import log
from homelearn.data.csv_files import CsvLayout, Record, from_cell, is_filler, not_utf_8
from homelearn.data.labels.columns import roles_by_title
from homelearn.embeddings.stored_rows import (
    EmbeddingsFile,
    RowChoice,
    UnfitContent,
    as_texts,
    may_be_feature,
    report_no_features,
    without_counters,
)
from homelearn.embeddings.summaries import find_summary

_MISSING = re.compile(r"#[A-Z].+|n/?a|null|none", re.IGNORECASE)
_WITH_POINT = re.compile(r"[-+]?[\d,]*\.\d+(e[-+]?\d+)?", re.IGNORECASE)


def read_csv(path: Path, rows: RowChoice) -> EmbeddingsFile:
    layout = CsvLayout.find(path, partial(_lines, path), _first_full_row)
    if layout is None:
        raise UnfitContent("It has no rows of 2 numbers or more.")
    mark = _decimal_mark(layout)
    has_header = _has_header(layout.head, mark)
    header_rows = int(has_header)
    first = layout.head[0]
    titles = first if has_header else [str(index) for index in range(len(first))]
    roles = roles_by_title(titles)
    named = [
        i for i, title in enumerate(titles) if i in roles.values() or not may_be_feature(title)
    ]
    body = layout.head[header_rows:]
    features = [
        index
        for index in range(len(titles))
        if index not in named
        and any(_number(row[index], mark) is not None for row in body if index < len(row))
    ]
    others = sorted(set(range(len(titles))).difference(features))
    report_no_features([titles[index] for index in others])

    if has_header and len(body) > 1 and _holds_units(body[0], features, roles, mark):
        log.warning(f"Left out, as units: the row under the header of {path}")
        header_rows += 1
    spans = layout.spans(_lines(path))[header_rows:]
    total = len(spans)
    wanted = [spans[index] for index in np.arange(total)[rows(total, len(features))]]
    chosen = layout.records_at(_lines(path), wanted)
    values = np.empty((len(wanted), len(features)))
    texts: dict[str, list[str]] = {role: [] for role in roles}
    captions = []
    for row, record in zip(values, chosen, strict=True):
        row[:] = _numbers(record, features, titles, mark)
        captions.append(_caption(record.cells, roles))
        for role, index in roles.items():
            cell = record.cells[index].strip()
            texts[role].append(cell.removeprefix("./") if role == "path" else from_cell(cell))
    summary = find_summary(values, captions, is_whole=len(values) == total)
    if summary is not None:
        line = wanted[summary].start
        raise UnfitContent(f"Line {line} sums up the others, and is no embedding. Delete it.")
    file = EmbeddingsFile(
        values=values,
        total_rows=total,
        columns=[titles[index] for index in features],
        texts={role: as_texts(cells) for role, cells in texts.items()},
    )
    file = without_counters(file)
    return file if has_header else replace(file, columns=None)


def _caption(cells: list[str], roles: dict[str, int]) -> str:
    """What a row is called. A class or a group may be called "average"."""
    columns = [roles["path"]] if "path" in roles else []
    columns += [index for index in range(2) if index not in roles.values()]
    texts = (cells[index].strip() for index in columns)
    return next((text for text in texts if not text.isdecimal() and text), "")


def _holds_units(cells: list[str], features: list[int], roles: dict[str, int], mark: str) -> bool:
    """And not an image's row whose numbers are missing. A unit may be 1."""
    texts = [cells[index] for index in features if index < len(cells) and cells[index]]
    words = [text for text in texts if _number(text, mark) is None and not _MISSING.fullmatch(text)]
    names = [cells[index] for index in roles.values() if index < len(cells)]
    return 2 * len(words) > len(texts) and all(map(is_filler, names))


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            yield from file
        except UnicodeDecodeError as error:
            raise not_utf_8(path) from error


def _numbers(record: Record, features: list[int], titles: list[str], mark: str) -> list[float]:
    cells = record.cells
    try:
        return [float(cells[index]) for index in features]
    except ValueError:
        pass
    numbers = []
    for index in features:
        number = _number(cells[index], mark)
        if number is None:
            raise UnfitContent(
                f"Line {record.line}, column {titles[index]!r}: {cells[index].strip()!r} is not a "
                "number. Numbers take one decimal mark, and no other separator or sign."
            )
        numbers.append(number)
    return numbers


def _number(cell: str, mark: str) -> float | None:
    try:
        return float(cell.replace(mark, ".").replace("−", "-"))
    except ValueError:
        return None


def _decimal_mark(layout: CsvLayout) -> str:
    """Where it is the comma, spreadsheets use semicolons, or quote each number."""
    has_points = any(_WITH_POINT.fullmatch(cell) for row in layout.head for cell in row)
    return "." if has_points and layout.delimiter == "," else ","


def _has_header(head: list[list[str]], mark: str) -> bool:
    """Whether the first row has words over numbers, or counts the columns as pandas does."""
    first = head[0]
    for title, cell in zip(first, head[-1], strict=False):
        if title and _number(title, mark) is None and _number(cell, mark) is not None:
            return True
    whole = [int(cell) for cell in first if cell.isdecimal()]
    counts = whole in (list(range(len(whole))), list(range(1, len(whole) + 1)))
    has_fractions = any(cell[-1:].isdecimal() and not cell.isdecimal() for cell in first)
    return counts and len(whole) >= 2 and len(first) > 2 and not has_fractions


def _first_full_row(rows: list[list[str]]) -> int | None:
    if len(rows[-1]) < 2:
        return None
    filled = [sum(map(bool, cells)) for cells in rows]
    return next((index for index, count in enumerate(filled) if count > max(filled) // 2), None)
