"""`train`: start a run, continue it, or find it finished."""

import os
import signal
import textwrap
import time
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from torch import nn

from homelearn.data.cache import PixelCache
from homelearn.data.opening import open_source
from homelearn.data.source import Source
from homelearn.errors import HomelearnError, explained
from homelearn.networks.encoders import OWN
from homelearn.option_values import Values, checked, read_config, seconds
from homelearn.options import SittingOptions
from homelearn.runs.continuing import check_same_images, check_same_settings
from homelearn.runs.defaults import with_recipe
from homelearn.runs.folder import Manifest, Run
from homelearn.runs.planning import inherit_heads, new_method, new_network, start_run
from homelearn.runs.record import Record
from homelearn.runs.reporting import write_report
from homelearn.runs.sample import Sample
from homelearn.terminal import say
from homelearn.training.batches import Batches
from homelearn.training.hardware import Hardware, claim
from homelearn.training.loop import Ending, run_steps
from homelearn.training.trainer import Trainer


def train(
    data: object,
    out: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Run:
    """Train an encoder on `data` without labels, in the folder `out`.

    `data` is a path, an array, a list of images or a torch Dataset. `options` are those of
    `homelearn train --help`, with underscores; they override the TOML file `config`. `encoder`
    may also be your own module from (N, C, H, W) to (N, D), of which a copy is trained.

    The same call again continues an unfinished run, and does nothing to a finished one.
    """
    own = options["encoder"] if isinstance(options.get("encoder"), nn.Module) else None
    given, sitting = gather_options(config, options if own is None else options | {"encoder": OWN})
    deadline = time.monotonic() + seconds(sitting.max_time)
    with claim(sitting.device) as hardware:
        return train_on(hardware, data, Run(out), given, sitting, deadline, own)


def gather_options(
    config: str | os.PathLike[str] | None, options: Values
) -> tuple[Values, SittingOptions]:
    """The settings that the user chose, and the options of this sitting."""
    given = (read_config(Path(config)) if config else {}) | checked(options)
    if given.get("init"):
        given["init"] = os.path.normpath(given["init"])
    names = [field.name for field in fields(SittingOptions)]
    sitting = SittingOptions(**{name: given.pop(name) for name in names if name in given})
    seconds(sitting.checkpoint_every)
    return given, sitting


def train_on(
    hardware: Hardware,
    data: object,
    run: Run,
    given: Values,
    sitting: SittingOptions,
    deadline: float,
    own: nn.Module | None = None,
) -> Run:
    with_recipe(given)
    ranks = hardware.ranks
    if sitting.compile and ranks.count > 1:
        raise HomelearnError("--compile works in one process only. Leave it out under torchrun.")
    with ExitStack() as stack:

        def prepare() -> Manifest:
            source = data if isinstance(data, Source) else open_source(data)
            stack.enter_context(run.claimed())
            return _prepare(run, source, given, own, hardware)

        manifest = ranks.from_first(prepare)
        if manifest.finished:
            return run
        ending = _take_steps(run, manifest, own, hardware, sitting, deadline)
        ranks.from_first(lambda: _conclude(run, manifest, own, ending, sitting))
    # The run is safe now, so the signal may do whatever it would have done.
    if ending in ("interrupted", "terminated"):
        signal.raise_signal(signal.SIGINT if ending == "interrupted" else signal.SIGTERM)
    return run


def _prepare(
    run: Run, source: Source, given: Values, own: nn.Module | None, hardware: Hardware
) -> Manifest:
    if not run.has_progress:
        manifest = start_run(run, source, given, own, hardware)
    else:
        manifest = run.manifest()
        check_same_settings(run, manifest, given)
        check_same_images(run, manifest, source)
        if manifest.finished:
            say(f"{run.path} is already finished.")
            return manifest
    Sample.draw(source, PixelCache(run.cache_folder), manifest).write(run)

    shown = "  ".join(f"{name}={_plain(value)}" for name, value in manifest.used_settings().items())
    processes = f" in {hardware.ranks.count} processes" if hardware.ranks.count > 1 else ""
    left_out = len(source) - len(source.indices("train"))
    say(
        f"Training on {manifest.images} images from {manifest.data}"
        + (f" ({left_out} outside the training split are left out)" if left_out else "")
        + f": {manifest.steps} steps on {hardware.device}{processes}.\n"
        + textwrap.fill(
            shown, 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
        )
    )
    return manifest


def _plain(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return text or "-"


def assemble(
    run: Run, manifest: Manifest, own: nn.Module | None, hardware: Hardware
) -> tuple[Trainer, Batches]:
    """A prepared run's trainer at step 0, and its batches."""
    # Unless the user chose the precision, it follows the machine that the run is on now.
    settings = replace(manifest.settings, precision=manifest.given.get("precision", "auto"))
    network = new_network(manifest.architecture, settings, own)
    network.load_state_dict(run.weights(initial=True))
    method = new_method(network, manifest.features, settings)
    if settings.init and not run.checkpoint_file.exists():
        inherit_heads(method, settings)
    trainer = Trainer(method, settings, manifest.images, hardware)
    cache, fixed_size = PixelCache(run.cache_folder), manifest.architecture.fixed_size
    return trainer, Batches(
        cache, manifest.preprocessing, settings, hardware.device, fixed_size, trainer.half
    )


def _take_steps(
    run: Run,
    manifest: Manifest,
    own: nn.Module | None,
    hardware: Hardware,
    sitting: SittingOptions,
    deadline: float,
) -> Ending:
    trainer, batches = assemble(run, manifest, own, hardware)
    checkpoint = run.checkpoint() if run.checkpoint_file.exists() else None
    if checkpoint:
        trainer.load_state_dict(checkpoint)
    with ExitStack() as stack:
        if sitting.compile:
            from torch._dynamo.exc import BackendCompilerFailed

            stack.enter_context(explained("Leave out --compile: it failed", BackendCompilerFailed))
            trainer.compile()
        record = None
        if hardware.ranks.is_first:
            if checkpoint:
                say(f"Continuing from step {trainer.step.index}.")
            rows = checkpoint["metrics"] if checkpoint else []
            record = Record(run, manifest, trainer, batches.cache, rows)
            stack.enter_context(record.opened(sitting.tensorboard))
        return run_steps(trainer, batches, record, deadline, seconds(sitting.checkpoint_every))


def _conclude(
    run: Run, manifest: Manifest, own: nn.Module | None, ending: Ending, sitting: SittingOptions
) -> None:
    if ending != "finished":
        say(
            f"Stopped ({ending}), with step {run.saved_step()} of {manifest.steps} saved. "
            "Run the same command to continue."
        )
        return
    write_report(run, own, sitting.device, final=True)
    run.write_manifest(replace(manifest, finished=True))
    run.drop_cache()
    say(f"Finished. The encoder is in {run.path}, and its report is {run.report_file}")
