"""Starting a run, continuing it, or finding it finished."""

import math
import shutil
import signal
from contextlib import ExitStack
from dataclasses import replace

from homelearn.core.messages import log
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError
from homelearn.fitting.adapting import cache_share, prepare_adapter
from homelearn.fitting.assembling import assemble_adapter
from homelearn.fitting.cached_views import Stopped
from homelearn.fitting.findings import write_report
from homelearn.fitting.fit import Fit
from homelearn.fitting.preparing import prepare_run
from homelearn.fitting.steps import take_steps
from homelearn.models.encoder import Encoder
from homelearn.runs.folder import Run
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
            return prepare_run(run, sources[0], choices, hardware).finished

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
            ending = take_steps(
                Fit(
                    run=run,
                    source=lambda: sources[0],
                    hardware=hardware,
                    runtime=runtime,
                    deadline=deadline,
                )
            )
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
            prepare_run(inner, source, choices, alone)
        except (HomelearnError, FileNotFoundError):
            # It is part of a cache.
            shutil.rmtree(inner.path, ignore_errors=True)
            prepare_run(inner, source, choices, alone)
        own = replace(runtime, tensorboard=False, compile=False)
        fit = Fit(run=inner, source=lambda: source, hardware=alone, runtime=own, deadline=deadline)
        if (ending := take_steps(fit)) != "finished":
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
