"""Label tables that are a part of DATA: those that lie among its images, or DATA itself."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from homelearn.core.messages import log
from homelearn.data.images.decode import opened
from homelearn.data.labels.columns import NoLabelTable
from homelearn.data.labels.joining import Join
from homelearn.data.labels.locating import Located, Locator, Targets
from homelearn.data.labels.options import TableOptions
from homelearn.data.labels.table import LabelTable, read_table
from homelearn.data.sources.folders import tree_source
from homelearn.data.sources.layout import shared_folder
from homelearn.data.sources.left_out import Reason
from homelearn.data.sources.sorting import left_out_for, sort_files
from homelearn.data.sources.source import Source
from homelearn.data.sources.tile_names import split_tile_name
from homelearn.data.sources.trees import Tree, folder_tree, list_files
from homelearn.errors import HomelearnError

Labeller = Callable[[Source], Source]
"""Gives a source its tables' labels. It runs after any tiling, as a row may name one tile."""

# The last two names are Roboflow's and Tiny ImageNet's.
_LABELS = re.compile(r"labels\.csv|_classes\.csv|val_annotations\.txt")
# Hugging Face's and CVAT's, which may hold captions or boxes in place of labels.
_METADATA = re.compile(r"metadata\.(csv|jsonl)|annotations\.xml")


def with_tables_in(source: Source, tree: Tree, options: TableOptions) -> tuple[Source, Labeller]:
    """A flaw in them stops only what needs labels."""
    has_class_folders = any(source.labels)

    def is_table(name: str) -> bool:
        file = name.rpartition("/")[2]
        # Beside classes, CVAT's tags say something else of the images.
        if file.endswith(".xml") and has_class_folders:
            return False
        return bool(_LABELS.fullmatch(file) or _METADATA.fullmatch(file))

    names = [name for name in tree.names if name in source.left_out and is_table(name)]

    def labeller(images: Source) -> Source:
        try:
            tables = _read_tables(tree, names, options)
            return _labelled_by(tables, images, options) if tables else images
        except HomelearnError as flaw:
            log.warning(f"The labels and splits of a table cannot be used. {flaw}")
            return replace(images, labels=[None] * len(images), label_flaw=str(flaw))

    return replace(source, tables=[tree.path / name for name in names]), labeller


def table_source(path: Path, options: TableOptions) -> tuple[Source, Labeller]:
    """Its images are those that the rows name, and the rest of the folder that they point into."""
    content = path.read_bytes()
    table = read_table(path, content, options)
    if not table.rows:
        raise HomelearnError(f"{path} has a header and no rows.")
    root = Path(options.paths_from or path.parent)
    if not root.is_dir():
        raise HomelearnError(f"--paths-from {root} is no folder.")
    tree = folder_tree(root, list_files(root))
    images, left_out = sort_files(tree)
    # What a row names is an image, whatever else its path suggests.
    masks = Locator(Source.of_names(left_out_for(Reason.MASK, left_out), root)).finder
    images = sorted({*images, *filter(None, (masks.exact(row.path) for row in table.rows))})
    everything = tree_source(tree, images, {}) if images else Source.of_names([], root)
    table, targets = Locator(everything).located(table, content, options)
    if not targets:
        Join([(table, targets)], everything).check_matched()

    inside = [split_tile_name(t.name)[0] for t in targets.values() if not t.is_outside]
    folder = shared_folder(inside) if inside else None
    images = [name for name in images if folder is not None and name.startswith(folder)]
    kept = {*images, path.name}
    left_out = {
        name: cause
        for name, cause in left_out.items()
        if folder is not None and name.startswith(folder) and name not in kept
    }
    outside = sorted({split_tile_name(t.name)[0] for t in targets.values() if t.is_outside})
    tree = replace(tree, items=lambda names: (os.path.join(root, name) for name in names))
    source = tree_source(tree, [*images, *outside], left_out)
    located = (table, {index: t._replace(is_outside=False) for index, t in targets.items()})
    source = replace(source, description=str(path), tables=[path])
    return source, lambda images: _joined([located], images, ("",), options)


def _read_tables(tree: Tree, names: list[str], options: TableOptions) -> dict[str, LabelTable]:
    tables = {}
    for name, item in zip(names, tree.items(names), strict=True):
        is_metadata = bool(_METADATA.fullmatch(name.rpartition("/")[2]))
        with opened(item) as file:
            content = file.read()
        try:
            tables[name] = read_table(tree.path / name, content, options, not is_metadata)
        except NoLabelTable:
            if not is_metadata:
                raise
    return tables


def _labelled_by(tables: dict[str, LabelTable], source: Source, options: TableOptions) -> Source:
    locator = Locator(source)

    def locate(table: LabelTable, folder: str) -> Targets:
        if options.paths_from is None:
            return locator.locate_within(table, folder)
        targets = locator.locate(table, options.paths_from)
        return {index: target for index, target in targets.items() if not target.is_outside}

    folders = tuple(name.removesuffix(table.path.name) for name, table in tables.items())
    pairs = zip(tables.values(), folders, strict=True)
    located = [(table, locate(table, folder)) for table, folder in pairs]
    left_out = {name: cause for name, cause in source.left_out.items() if name not in tables}
    return _joined(located, replace(source, left_out=left_out), folders, options)


def _joined(
    located: list[Located], source: Source, folders: tuple[str, ...], options: TableOptions
) -> Source:
    """Images keep the labels of their folders where the tables have no label at all."""
    join = Join(located, source, options.as_classes)
    join.check_matched()
    join.report()
    if join.flaw:
        log.warning(join.flaw)
    has_labels = any(row.label for table in join.tables for row in table.rows)
    labelled_folders = folders if has_labels else ()
    source = join.applied_to(source, labelled_folders)
    join.report_gaps(source, labelled_folders)
    return source
