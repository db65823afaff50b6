"""Steps until the run ends, its time is up, or it is told to stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal, Protocol

from homelearn.core.method import Output, Step, Views
from homelearn.errors import HomelearnError, shared
from homelearn.training.hardware import reusing_memory
from homelearn.training.trainer import Trainer

MOST_BAD_STEPS_IN_A_ROW = 5
ROWS_A_RUN = 100
MOST_STEPS_A_ROW = 500
# The steps between two waits for a device. A CPU has nothing to wait for.
STEPS_BETWEEN_CHECKS = {"cpu": 1, "mps": 4, "cuda": 16}

Ending = Literal["finished", "out of time", "interrupted", "terminated"]


class Checkpointer(Protocol):
    """Logs and saves a run. Only the first process has one."""

    def observe(self, step: Step, output: Output | None) -> None: ...

    def save(self) -> None: ...


def next_row(done: int, total: int) -> int:
    """The first count of steps above `done` at which a run's metrics get a row."""
    if done == 0:
        return 1
    interval = max(1, min(MOST_STEPS_A_ROW, total // ROWS_A_RUN))
    next_multiple = (done // interval + 1) * interval
    return min(total, next_multiple)


def run_steps(
    trainer: Trainer,
    views_of: Callable[[Step], Views],
    checkpointer: Checkpointer | None,
    deadline: float,
    save_every: float,
) -> Ending:
    """Every ending leaves a checkpoint. `deadline` is on the clock of `time.monotonic`."""
    ranks = trainer.step.ranks
    bad_steps = 0
    saved_at = time.monotonic()

    def save() -> None:
        ranks.from_first(lambda: checkpointer.save() if checkpointer else None)

    with _stop_signals() as received, reusing_memory(trainer.device):
        ending: Ending = "finished"
        while not trainer.is_done:
            for step, output in _steps_until_check(trainer, views_of):
                if checkpointer:
                    checkpointer.observe(step, output)
                bad_steps = 0 if output else bad_steps + 1
                if bad_steps >= min(MOST_BAD_STEPS_IN_A_ROW, step.total):
                    problem = HomelearnError(
                        f"The loss or its gradient was not finite in {bad_steps} steps in a row, "
                        f"up to step {step.index + 1}. The last checkpoint is kept. Start a new "
                        "run with a lower --learning-rate, or with --precision float32."
                    )
                    raise shared(problem)
            now = time.monotonic()
            flags = [
                signal.SIGTERM in received,
                signal.SIGINT in received,
                now >= deadline,
                now - saved_at >= save_every,
            ]
            terminated, interrupted, out_of_time, save_is_due = ranks.anyone(flags, trainer.device)
            if (terminated or interrupted or out_of_time) and not trainer.is_done:
                if terminated:
                    ending = "terminated"
                elif interrupted:
                    ending = "interrupted"
                else:
                    ending = "out of time"
                break
            if save_is_due and not bad_steps:
                save()
                saved_at = time.monotonic()
        # Weights that have begun to give bad steps must not replace the last good ones.
        if not bad_steps or ending == "finished":
            save()
    return ending


def _steps_until_check(
    trainer: Trainer, views_of: Callable[[Step], Views]
) -> list[tuple[Step, Output | None]]:
    # A row describes the weights of its own step, so each row is a check.
    first = trainer.step
    until_row = next_row(first.index, first.total) - first.index
    count = min(STEPS_BETWEEN_CHECKS[trainer.device.type], until_row)
    outputs = trainer.advance_many(views_of, count)
    return [
        (replace(first, index=index), output) for index, output in enumerate(outputs, first.index)
    ]


@contextmanager
def _stop_signals() -> Iterator[set[int]]:
    """Note Ctrl-C and SIGTERM, so that the step can end and be saved first."""
    received: set[int] = set()
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def note(number: int, frame: object) -> None:
        received.add(number)

    previous_handlers = {}
    for number in (signal.SIGINT, signal.SIGTERM):
        previous_handlers[number] = signal.signal(number, note)
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
