"""Starting a run, continuing it, or finding it finished."""

import signal
import textwrap
from contextlib import ExitStack
from dataclasses import replace

from homelearn.config.option import as_text, seconds
from homelearn.core.messages import log
from homelearn.data.cache import PixelCache
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError, explained
from homelearn.fitting.continuing import check_same_images, check_same_settings
from homelearn.fitting.findings import write_report
from homelearn.fitting.monitor import Monitor
from homelearn.fitting.planning import inherit_heads, new_method, start_run
from homelearn.fitting.sample import Sample
from homelearn.runs.folder import Run
from homelearn.runs.manifest import Manifest
from homelearn.settings.choices import Choices
from homelearn.training.batches import ImageBatches
from homelearn.training.hardware import Hardware
from homelearn.training.loop import Ending, run_steps
from homelearn.training.options import RuntimeOptions
from homelearn.training.trainer import Trainer


def fit_run(run: Run, data: object, choices: Choices, hardware: Hardware, deadline: float) -> None:
    """`deadline` is on the clock of `time.monotonic`."""
    ranks, runtime = hardware.ranks, choices.runtime
    if runtime.compile and ranks.count > 1:
        raise HomelearnError("--compile works in one process only. Leave it out under torchrun.")
    with ExitStack() as stack:

        def prepare() -> bool:
            source = open_source(data)
            stack.enter_context(run.claimed())
            return _prepare(run, source, choices, hardware).finished

        if ranks.from_first(prepare):
            return
        ending = _take_steps(run, hardware, runtime, deadline)
        ranks.from_first(lambda: _conclude(run, ending, runtime))
    # The run is safe now, so the signal may do whatever it would have done.
    if ending in ("interrupted", "terminated"):
        signal.raise_signal(signal.SIGINT if ending == "interrupted" else signal.SIGTERM)


def _prepare(run: Run, source: Source, choices: Choices, hardware: Hardware) -> Manifest:
    if not run.has_progress:
        manifest = start_run(run, source, choices, hardware)
    else:
        manifest = run.manifest()
        check_same_settings(run, choices)
        check_same_images(run, manifest, source)
        if manifest.finished:
            log.info(f"{run} is already finished.")
            return manifest
        # The coming checkpoints have today's format, and the folder must say so.
        run.write_manifest(manifest)
    Sample.draw(source, PixelCache(run.cache_folder), manifest).write(run)

    shown = "  ".join(f"{k}={as_text(v) or '-'}" for k, v in manifest.settings.to_dict().items())
    processes = f" in {hardware.ranks.count} processes" if hardware.ranks.count > 1 else ""
    left_out = len(source) - len(source.indices("train"))
    log.info(
        f"Training on {manifest.images} images from {manifest.data}"
        + (f" ({left_out} outside the training split are left out)" if left_out else "")
        + f": {manifest.steps} steps on {hardware.device}{processes}.\n"
        + textwrap.indent(textwrap.fill(shown, 98, break_on_hyphens=False), "  ")
    )
    return manifest


def assemble(run: Run, hardware: Hardware) -> tuple[Trainer, ImageBatches]:
    """A prepared run's trainer at step 0, and its batches."""
    manifest = run.manifest()
    settings, spec = manifest.settings, manifest.encoder
    method = new_method(run.encoder(initial=True, for_training=True), spec.width, settings)
    if settings.encoder.init and not run.checkpoint_file.exists():
        inherit_heads(method, settings)
    # Unless the user chose the precision, it follows the machine that the run is on now.
    loop = replace(settings.loop, precision=manifest.given.get("precision", "auto"))
    trainer = Trainer(method, loop, settings.optimiser, manifest.images, hardware)
    # Scaling each image up would magnify the rounding of bfloat16.
    rounded = trainer.mixed_precision and not spec.preprocessing.normalise_each
    cache = PixelCache(run.cache_folder)
    return trainer, ImageBatches(
        cache, settings.augment, manifest.views(), hardware.device, rounded
    )


def _take_steps(run: Run, hardware: Hardware, runtime: RuntimeOptions, deadline: float) -> Ending:
    trainer, batches = assemble(run, hardware)
    checkpoint = run.checkpoint() if run.checkpoint_file.exists() else None
    if checkpoint:
        trainer.load_state_dict(checkpoint)
    with ExitStack() as stack:
        if runtime.compile:
            from torch._dynamo.exc import BackendCompilerFailed

            stack.enter_context(explained("Leave out --compile: it failed", BackendCompilerFailed))
            trainer.compile()
        monitor = None
        if hardware.ranks.is_first:
            if checkpoint:
                log.info(f"Continuing from step {trainer.step.index}.")
            monitor = Monitor(run, trainer, checkpoint["metrics"] if checkpoint else [])
            stack.enter_context(monitor.opened(runtime.tensorboard))
        every = seconds(runtime.checkpoint_every)
        return run_steps(trainer, batches.views, monitor, deadline, every)


def _conclude(run: Run, ending: Ending, runtime: RuntimeOptions) -> None:
    manifest = run.manifest()
    if ending != "finished":
        log.warning(
            f"Stopped ({ending}), with step {run.saved_step()} of {manifest.steps} saved. "
            "Run the same command to continue."
        )
        return
    write_report(run, runtime.device, final=True)
    run.write_manifest(replace(manifest, finished=True))
    run.drop_cache()
    log.info(f"Finished. The encoder is in {run}, and its report is {run.report_file}")
