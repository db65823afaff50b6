"""`detect`: from good parts alone, a verdict, a score and a heat map for every image."""

import os
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Unpack, cast, get_args

import numpy as np

from homelearn.collection.opening_labels import are_the_same
from homelearn.core.devices import choose_device
from homelearn.core.file_sets import check_replaceable, saving_set
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.data.csv_files import path_cell, write_csv
from homelearn.data.labels.options import TableKeywords, TableOptions
from homelearn.data.options import Axes
from homelearn.data.reading import Skipped
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.data.sources.tiles import SMALLEST_TILE
from homelearn.embeddings.detecting import Detector
from homelearn.embeddings.detections import Detections
from homelearn.errors import HomelearnError
from homelearn.fitting.detector import fit_detector
from homelearn.models.options import DEFAULT_BACKBONE
from homelearn.reports.heat_maps import render_heat_maps
from homelearn.reports.pictures import Pictures
from homelearn.runs.detector_folder import (
    check_detector_folder,
    is_detector,
    load_detector,
    save_detector,
)
from homelearn.runs.model_folder import is_model

FALSE_ALARMS = 0.05
TABLE = "verdicts.csv"
PAGE = "detect.html"


def detect(
    good: object,
    data: object,
    out: PathLike | None = None,
    *,
    false_alarms: float = FALSE_ALARMS,
    save: PathLike | None = None,
    tile: int | None = None,
    axes: Axes = "auto",
    encoder: str = DEFAULT_BACKBONE,
    device: str = "auto",
    **table: Unpack[TableKeywords],
) -> Detections:
    """Judge the images of `data` by the `good` ones. `out` is a folder for the table and the page.

    A share `false_alarms` of good images may fail. `save` is a folder for the detector, which can
    later stand in place of `good`. Large images are cut into tiles of `tile` pixels, or with 0 not.
    """
    options = replace(TableOptions.of(table), needs_labels=False)
    _check_options(false_alarms, tile, axes)
    false_alarms = float(false_alarms)
    tile = tile if tile is None else int(tile)
    if out is not None:
        check_replaceable(Path(out), [TABLE, PAGE])
    folder = Path(good) if isinstance(good, str | os.PathLike) else None
    if isinstance(good, Detector) or (folder and is_detector(folder)):
        fitting = (false_alarms, save, tile, axes, encoder)
        if fitting != (FALSE_ALARMS, None, None, "auto", DEFAULT_BACKBONE):
            raise HomelearnError(
                "A saved detector keeps what it was fitted with. For --false-alarms, "
                "--save, --tile, --axes or --encoder, give the good images."
            )
        detector = load_detector(folder, device) if folder else cast(Detector, good)
        source = open_source(data, axes=detector.framing.preprocessing.axes, table=options)
        found = detector.judge_all(source, Skipped(tolerated=1), {})
        return _written(found, out, detector, source)

    if folder and (is_model(folder) or (folder / "run.json").exists()):
        raise HomelearnError(f"{folder} is a run or a classifier. Give good images, or a detector.")
    if save is not None:
        check_detector_folder(Path(save))
        if are_the_same(save, good) or are_the_same(save, data):
            raise HomelearnError(f"--save needs a folder of its own, and {save} holds the images.")
    good_source = source = open_source(good, axes=axes, table=replace(options, must_apply=False))
    if not are_the_same(good, data):
        for_data = replace(options, must_apply=not good_source.tables)
        source = open_source(data, axes=axes, table=for_data)
    fitted = fit_detector(good_source, false_alarms, encoder, tile, axes, choose_device(device))
    if save is not None:
        save_detector(Path(save), fitted.detector)
        log.info(f"Saved the detector in {save}")
    found = fitted.detector.judge_all(source, Skipped(tolerated=1), fitted.held_out)
    return _written(replace(found, suspects=fitted.suspects), out, fitted.detector, source)


def _check_options(false_alarms: object, tile: object, axes: object) -> None:
    if not isinstance(false_alarms, Real) or not 0 < float(false_alarms) < 1:
        raise HomelearnError(
            f"--false-alarms must be a share between 0 and 1, such as 0.05, not {false_alarms!r}."
        )
    if tile not in (None, 0) and not (isinstance(tile, int | np.integer) and tile >= SMALLEST_TILE):
        raise HomelearnError(f"--tile must be 0, or {SMALLEST_TILE} or more, not {tile!r}.")
    if axes not in get_args(Axes):
        raise HomelearnError(f"--axes cannot be {axes!r}. Choose from auto, HWC, CHW.")


def _written(
    found: Detections, out: PathLike | None, detector: Detector, source: Source
) -> Detections:
    if out is None:
        return found
    worst_first = np.argsort(-np.nan_to_num(found.scores, nan=np.inf), kind="stable").tolist()
    rows = (
        [path_cell(found.paths[i]), "fail" if found.failed[i] else "pass", f"{found.scores[i]:.6f}"]
        for i in worst_first
    )
    page = render_heat_maps(found, worst_first, Pictures(source, detector.framing.preprocessing))
    with saving_set(Path(out)) as folder:
        write_csv(folder / TABLE, ["path", "verdict", "score"], rows)
        (folder / PAGE).write_bytes(page)
    log.info(f"Wrote {Path(out, TABLE)}, the worst first. {Path(out, PAGE)} shows the heat maps.")
    return found
