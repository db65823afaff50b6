"""Taking a run's steps, from its last checkpoint and under its monitor."""

from contextlib import ExitStack

from homelearn.config.option import seconds
from homelearn.core.devices import is_out_of_memory
from homelearn.core.messages import log
from homelearn.errors import HomelearnError, explained
from homelearn.fitting.assembling import assemble
from homelearn.fitting.fit import Fit
from homelearn.fitting.monitor import Monitor
from homelearn.training.loop import Ending, run_steps


def take_steps(fit: Fit) -> Ending:
    run = fit.run
    assembly = assemble(run, fit.hardware)
    trainer = assembly.trainer
    checkpoint = run.checkpoint() if run.checkpoint_file.exists() else None
    if checkpoint:
        trainer.load_state_dict(checkpoint)
    with ExitStack() as stack:
        if fit.runtime.compile:
            from torch._dynamo.exc import BackendCompilerFailed

            stack.enter_context(explained("Leave out --compile: it failed", BackendCompilerFailed))
            trainer.compile()
        monitor = None
        if fit.hardware.ranks.is_first:
            earlier_rows = []
            if checkpoint:
                log.info(f"Continuing from step {trainer.step.index}.")
                earlier_rows = checkpoint["metrics"]
            monitor = Monitor(run, assembly, earlier_rows)
            stack.enter_context(monitor.opened(fit.runtime.tensorboard))
        save_every = seconds(fit.runtime.checkpoint_every)
        try:
            return run_steps(trainer, assembly.views, monitor, fit.deadline, save_every)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            batch_size = trainer.step.batch_size
            raise HomelearnError(
                f"{fit.hardware.device} ran out of memory with a batch of {batch_size}. Free it "
                f"and continue, or start a run with --batch-size {max(2, batch_size // 2)} or a "
                "lower --image-size."
            ) from error
