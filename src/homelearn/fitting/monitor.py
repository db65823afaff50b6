"""The monitor of a training run: its progress bar, its metrics and its checkpoints."""

import json
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from homelearn.core.files import write_whole
from homelearn.core.messages import console, log, progress_bar
from homelearn.core.method import Output, Step
from homelearn.data.cache import PixelCache
from homelearn.errors import CollapseWarning, HomelearnError
from homelearn.fitting.assembling import Assembly
from homelearn.fitting.sample import Sample
from homelearn.runs.folder import Run
from homelearn.tasks.copies import find_copies
from homelearn.tasks.health import agreement, collapse, effective_rank, projector_collapse
from homelearn.tasks.knn import hits, knn_votes
from homelearn.training.loop import next_row
from homelearn.training.optimiser import rate_at

KNN_CHECKS_A_RUN = 10
# Several healthy methods pass through a low rank before they recover. They get a quarter of the
# run for that, within these limits.
GRACE_STEPS = (20, 2000)
_SECONDS_BETWEEN_LINES = 30

Row = dict[str, Any]


class Monitor:
    def __init__(self, run: Run, assembly: Assembly, rows: list[Row]) -> None:
        trainer = assembly.trainer
        self._run = run
        self._assembly = assembly
        self._trainer = trainer
        self._rows = rows
        self._optimiser = run.settings.optimiser
        self._has_projector = bool(run.settings.method.head)
        self._sample = Sample.read(run)
        self._holdout = None
        if any(self._sample.labels):
            fingerprints = PixelCache(run.cache_folder).fingerprints(self._sample.rows)
            self._holdout = self._sample.holdout(find_copies(None, fingerprints))

        total = trainer.step.total
        # The kNN checks may cost a few percent of the run at most.
        affordable = total * trainer.step.batch_size // (10 * len(self._sample.rows))
        checks = max(1, min(KNN_CHECKS_A_RUN, affordable))
        self._knn_steps = {
            next_row(total * (check + 1) // checks - 1, total) for check in range(checks)
        }

        self._first_step = trainer.step.index
        self._began = time.monotonic()
        self._earlier_seconds = rows[-1]["seconds"] if rows else 0.0
        self._said_at = self._began
        self._warned = False
        self._bar = progress_bar()
        self._bar_task = self._bar.add_task("Training", total=total, completed=self._first_step)
        self._board: Any = None

    @contextmanager
    def opened(self, tensorboard: bool) -> Iterator[None]:
        # Rows after the checkpoint belong to steps that are about to be taken again.
        write_whole(self._run.metrics_file, "".join(json.dumps(row) + "\n" for row in self._rows))
        with ExitStack() as stack:
            if tensorboard:
                self._board = stack.enter_context(_board(self._run, self._first_step))
            stack.enter_context(self._bar)
            yield

    def observe(self, step: Step, output: Output | None) -> None:
        done = step.index + 1
        self._bar.update(self._bar_task, completed=done)
        if output is None:
            log.warning(f"Skipped step {done}: its loss or gradient was not finite.")
        elif done == next_row(step.index, step.total):
            self._log(self._row(step, output), step)

    def save(self) -> None:
        state = self._trainer.state_dict()
        self._run.write_checkpoint({**state, "metrics": self._rows})
        self._run.write_weights(self._assembly.encoder.weights(), state["step"])

    def _row(self, step: Step, output: Output) -> Row:
        features = output.features[0]
        embeddings = output.embeddings[0]
        row: Row = {
            "step": step.index + 1,
            "epoch": step.epoch + 1,
            "loss": float(output.loss.detach()),
            **{name: float(value) for name, value in output.terms.items()},
            "effective_rank": effective_rank(features),
            "projector_effective_rank": effective_rank(embeddings),
            "view_agreement": agreement(features, output.features[1]),
            "learning_rate": rate_at(step, self._optimiser),
        }
        if (held := self._holdout) and row["step"] in self._knn_steps:
            with self._trainer.uncompiled():
                known = self._assembly.features_of(self._sample)[held.members]
            is_test = held.rounds[0]
            classes = len(held.classes)
            votes = knn_votes(known[~is_test], held.labels[~is_test], known[is_test], classes)
            row["knn_top1"] = 100 * float(hits(votes, held.labels[is_test]).mean())
        if step.index >= min(GRACE_STEPS[1], max(GRACE_STEPS[0], step.total // 4)):
            if how := collapse(features):
                row["collapse"] = f"The encoder {how}"
            elif self._has_projector and (how := projector_collapse(embeddings)):
                row["collapse"] = f"The projector {how}"
        row["seconds"] = round(self._earlier_seconds + time.monotonic() - self._began, 2)
        return row

    def _log(self, row: Row, step: Step) -> None:
        self._rows.append(row)
        with self._run.metrics_file.open("a") as file:
            file.write(json.dumps(row) + "\n")
        if self._board:
            for name, value in row.items():
                if isinstance(value, float):
                    self._board.add_scalar(name, value, row["step"])
        if "collapse" in row and not self._warned:
            self._warned = True
            warnings.warn(
                f"{row['collapse']} at step {row['step']}: training has collapsed. Try a lower "
                "--learning-rate, or the method's default weights.",
                CollapseWarning,
                stacklevel=1,
            )

        state = f"loss {row['loss']:.3f}, effective rank {row['effective_rank']:.0f}"
        self._bar.update(self._bar_task, description=f"Epoch {row['epoch']}, {state}")
        now = time.monotonic()
        if not console.is_terminal and now - self._said_at >= _SECONDS_BETWEEN_LINES:
            self._said_at = now
            left = (
                (now - self._began) * (step.total - row["step"]) / (row["step"] - self._first_step)
            )
            log.info(f"Step {row['step']} of {step.total}: {state}, {left / 60:.1f} minutes left")


def _board(run: Run, first_step: int) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise HomelearnError("--tensorboard needs: pip install tensorboard") from error
    return SummaryWriter(str(run.path / "tensorboard"), purge_step=first_step + 1)
