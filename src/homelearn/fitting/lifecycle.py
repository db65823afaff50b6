"""Taking a run through its stages, to its end or to a stop from which it can continue."""

import signal
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

from homelearn.core.messages import log
from homelearn.data.labels.options import NO_OPTIONS, TableOptions
from homelearn.data.sources.opening import open_source
from homelearn.data.sources.source import Source
from homelearn.errors import HomelearnError
from homelearn.fitting.fit import Fit
from homelearn.fitting.preparing import prepare_run
from homelearn.fitting.reporting import write_report
from homelearn.fitting.stages import stages_for
from homelearn.fitting.student_start import teacher_of
from homelearn.runs.folder import Run
from homelearn.settings.choices import Choices
from homelearn.training.hardware import Hardware
from homelearn.training.loop import Ending


def fit_run(
    run: Run,
    data: object,
    choices: Choices,
    hardware: Hardware,
    deadline: float,
    table: TableOptions = NO_OPTIONS,
) -> None:
    """`deadline` is on the clock of `time.monotonic`."""
    ranks = hardware.ranks
    if choices.runtime.compile and ranks.count > 1:
        raise HomelearnError("--compile works in one process only. Leave it out under torchrun.")

    @cache
    def source() -> Source:
        return open_source(data, choices.data.tile, choices.data.axes, table=table)

    fit = Fit(
        run=run,
        source=source,
        hardware=hardware,
        runtime=choices.runtime,
        deadline=deadline,
        teacher=teacher_of(choices),
    )
    with ExitStack() as stack:
        is_finished = ranks.from_first(lambda: _claim_and_prepare(fit, choices, stack))
        if is_finished:
            return
        ending: Ending = "finished"
        for stage in stages_for(run.settings):
            ending = stage(fit)
            if ending != "finished":
                break
        ranks.from_first(lambda: _conclude(fit, ending))
    if ending == "interrupted":
        _pass_on(signal.SIGINT)
    if ending == "terminated":
        _pass_on(signal.SIGTERM)


def _claim_and_prepare(fit: Fit, choices: Choices, stack: ExitStack) -> bool:
    """Whether the run is finished already. Its folder is held until `stack` closes."""
    # Data that cannot be opened must leave no folder behind.
    source = fit.source()
    stack.enter_context(fit.run.claimed())
    return prepare_run(fit.run, source, choices, fit.hardware).finished


def _conclude(fit: Fit, ending: Ending) -> None:
    run = fit.run
    manifest = run.manifest()
    if ending != "finished":
        log.warning(
            f"Stopped ({ending}), with step {run.saved_step()} of {manifest.steps} saved. "
            "Run the same command to continue."
        )
        return
    write_report(run, fit.runtime.device, final=True)
    run.write_manifest(replace(manifest, finished=True))
    run.drop_cache()
    log.info(f"Finished. The encoder is in {run}, and its report is {run.report_file}")


def _pass_on(number: signal.Signals) -> None:
    """The run is safe now. A script that ignores the signal must still not take it for finished."""
    if signal.getsignal(number) != signal.SIG_IGN:
        signal.raise_signal(number)
    elif number == signal.SIGINT:
        raise KeyboardInterrupt
    else:
        raise SystemExit(128 + number)
