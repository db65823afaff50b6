"""`train`: start a run, continue it, or find it finished."""

import time
from typing import Any

from torch import nn

from homelearn.config.option import seconds
from homelearn.core.files import PathLike
from homelearn.data.labels.options import TableOptions
from homelearn.errors import HomelearnError, NotImages
from homelearn.fitting.lifecycle import fit_run
from homelearn.fitting.planning import FOR_OTHER_DATA
from homelearn.fitting.student_start import teacher_of
from homelearn.models.backbones import ModuleBackbone
from homelearn.runs.folder import Run
from homelearn.settings.choices import Choices
from homelearn.training.hardware import claim


def train(data: object, out: PathLike, *, config: PathLike | None = None, **options: Any) -> Run:
    """Train an encoder on `data` without labels, in the folder `out`.

    `data` is a path, an array, a list of images or a torch Dataset. `options` are those of
    `homelearn train --help-all`, with underscores; they override the TOML file `config`. `encoder`
    may also be your own module from (N, C, H, W) to (N, D), of which a copy is trained.

    The same call again continues an unfinished run, and does nothing to a finished one.
    """
    run = Run(out)
    if isinstance(options.get("encoder"), nn.Module):
        run = Run(out, options["encoder"])
        options["encoder"] = ModuleBackbone.name
    table = TableOptions.taken_from(options)
    choices = Choices(options, config)
    if teacher := teacher_of(choices):
        if teacher.path.resolve() == run.path.resolve():
            raise HomelearnError(f"{run} is the teacher. Give its student another --out.")
        # A student takes its images as its teacher does. One that has begun needs no teacher.
        choices.read_as((run if run.has_progress else teacher).settings.data)
    deadline = time.monotonic() + seconds(choices.runtime.max_time)
    with claim(choices.runtime.device) as hardware:
        try:
            fit_run(run, data, choices, hardware, deadline, table)
        except NotImages as error:
            error.args = (f"{str(error).rstrip('.')}. {FOR_OTHER_DATA}",)
            raise
    return run
