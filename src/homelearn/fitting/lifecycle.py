"""Starting a run, continuing it, or finding it finished."""

import math
import shutil
import signal
import textwrap
from contextlib import ExitStack
from dataclasses import replace

from homelearn.config.option import as_text, seconds
from homelearn.core.devices import is_out_of_memory
from homelearn.core.messages import log
from homelearn.data.cache import PixelCache
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError, explained
from homelearn.fitting.adapting import cache_share, prepare_adapter
from homelearn.fitting.assembling import assemble, assemble_adapter
from homelearn.fitting.cached_views import Stopped
from homelearn.fitting.continuing import check_same_images, check_same_settings, check_weights
from homelearn.fitting.findings import write_report
from homelearn.fitting.monitor import Monitor
from homelearn.fitting.planning import start_run
from homelearn.fitting.sample import Sample
from homelearn.models.encoder import Encoder
from homelearn.runs.folder import Run
from homelearn.runs.manifest import Manifest
from homelearn.settings.choices import Choices
from homelearn.settings.pretrained import fit_adapter_training, pixel_encoder_choices
from homelearn.training.hardware import Hardware
from homelearn.training.loop import Ending, run_steps
from homelearn.training.options import RuntimeOptions


def fit_run(run: Run, data: object, choices: Choices, hardware: Hardware, deadline: float) -> None:
    """`deadline` is on the clock of `time.monotonic`."""
    ranks = hardware.ranks
    runtime = choices.runtime
    sources = list[Source]()
    if runtime.compile and ranks.count > 1:
        raise HomelearnError("--compile works in one process only. Leave it out under torchrun.")
    with ExitStack() as stack:

        def prepare() -> bool:
            sources.append(open_source(data, choices.data.tile, choices.data.axes))
            stack.enter_context(run.claimed())
            return _prepare(run, sources[0], choices, hardware).finished

        def adapt() -> Ending:
            if ranks.count > 1 and not all(ranks.from_all(cache_share(run, hardware, deadline))):
                return "out of time"
            return ranks.from_first(lambda: _adapt(run, sources[0], hardware, runtime, deadline))

        if ranks.from_first(prepare):
            return
        # An adapter that learns alone is prepared first. Otherwise it is fitted to the backbone
        # that the steps have left.
        settings = run.settings
        ending = adapt() if settings.encoder.adapter_learns_alone else "finished"
        if ending == "finished" and (
            not settings.encoder.adapter_learns_alone or settings.loop.epochs
        ):
            ending = _take_steps(run, hardware, runtime, deadline)
        if ending == "finished" and settings.adapter and not settings.encoder.adapter_learns_alone:
            ending = adapt()
        ranks.from_first(lambda: _conclude(run, ending, runtime))
    if ending in ("interrupted", "terminated"):
        _pass_on(signal.SIGINT if ending == "interrupted" else signal.SIGTERM)


def _pass_on(number: signal.Signals) -> None:
    """The run is safe now. A script that ignores the signal must still not take it for finished."""
    if signal.getsignal(number) == signal.SIG_IGN:
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
    signal.raise_signal(number)


def _prepare(run: Run, source: Source, choices: Choices, hardware: Hardware) -> Manifest:
    run.drop_partial_files()
    if not run.has_progress:
        manifest = start_run(run, source, choices, hardware)
    else:
        manifest = run.manifest()
        check_same_settings(run, choices)
        check_weights(run, manifest)
        check_same_images(run, manifest, source)
        if manifest.finished:
            log.info(f"{run} is already finished.")
            return manifest
        # The coming checkpoints have today's format, and the folder must say so.
        run.write_manifest(manifest)
    Sample.draw(source, PixelCache(run.cache_folder), manifest).write(run)

    shown = "  ".join(f"{k}={as_text(v) or '-'}" for k, v in manifest.settings.to_dict().items())
    processes = f" in {hardware.ranks.count} processes" if hardware.ranks.count > 1 else ""
    training = len(source.indices("train"))
    is_sampled = 0 < manifest.settings.loop.max_images < training
    left_out = len(source) - training
    log.info(
        f"Training on {manifest.images} images from {manifest.data}"
        + (f", a seeded sample of {training}" if is_sampled else "")
        + (f" ({left_out} outside the training split are left out)" if left_out else "")
        + f": {manifest.steps} steps on {hardware.device}{processes}.\n"
        + textwrap.indent(textwrap.fill(shown, 98, break_on_hyphens=False), "  ")
    )
    return manifest


def _adapt(
    run: Run, source: Source, hardware: Hardware, runtime: RuntimeOptions, deadline: float
) -> Ending:
    """The first process does this alone."""
    alone = Hardware(hardware.device)
    settings = run.settings

    def train_pixel_encoder() -> Encoder:
        inner = Run(run.views_folder / "pixel-encoder")
        choices = pixel_encoder_choices(settings, run.manifest().given)
        try:
            _prepare(inner, source, choices, alone)
        except (HomelearnError, FileNotFoundError):
            # It is part of a cache.
            shutil.rmtree(inner.path, ignore_errors=True)
            _prepare(inner, source, choices, alone)
        own = replace(runtime, tensorboard=False, compile=False)
        if (ending := _take_steps(inner, alone, own, deadline)) != "finished":
            raise Stopped(ending)
        return inner.encoder()

    try:
        prepare_adapter(run, alone, deadline, train_pixel_encoder)
    except Stopped as stop:
        return stop.ending
    if settings.encoder.adapter_learns_alone:
        return "finished"
    # The options went to the backbone's steps. The MLP has its defaults, and takes seconds.
    usual = Choices({"method": settings.run.method})
    assembly = assemble_adapter(
        run, fit_adapter_training(usual, settings, run.manifest().images), alone
    )
    if (
        ending := run_steps(assembly.trainer, assembly.views, None, math.inf, math.inf)
    ) == "finished":
        run.write_weights(assembly.encoder.weights(), run.saved_step())
    return ending


def _take_steps(run: Run, hardware: Hardware, runtime: RuntimeOptions, deadline: float) -> Ending:
    assembly = assemble(run, hardware)
    trainer = assembly.trainer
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
            monitor = Monitor(run, assembly, checkpoint["metrics"] if checkpoint else [])
            stack.enter_context(monitor.opened(runtime.tensorboard))
        every = seconds(runtime.checkpoint_every)
        try:
            return run_steps(trainer, assembly.views, monitor, deadline, every)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            batch_size = trainer.step.batch_size
            raise HomelearnError(
                f"{hardware.device} ran out of memory with a batch of {batch_size}. Free it and "
                f"continue, or start a run with --batch-size {max(2, batch_size // 2)} or a lower "
                "--image-size."
            ) from error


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
