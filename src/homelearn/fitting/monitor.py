"""The monitor of a training run: its progress bar, its metrics and its checkpoints."""

import json
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor

from homelearn.core.files import write_whole
from homelearn.core.messages import console, log, progress_bar
from homelearn.core.method import Output, Step
from homelearn.data.cache import PixelCache
from homelearn.errors import CollapseWarning, HomelearnError
from homelearn.fitting.assembling import Assembly
from homelearn.fitting.sample import Holdout, Sample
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

        self._knn_steps = _knn_steps(trainer.step, len(self._sample.rows))

        self._first_step = trainer.step.index
        self._began = time.monotonic()
        self._earlier_seconds = rows[-1]["seconds"] if rows else 0.0
        self._said_at = self._began
        self._warned = False
        self._bar = progress_bar()
        self._bar_task = self._bar.add_task(
            "Training", total=trainer.step.total, completed=self._first_step
        )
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
        if self._holdout and row["step"] in self._knn_steps:
            row["knn_top1"] = self._knn_accuracy(self._holdout)
        if step.index >= _grace_steps(step.total):
            problem = self._collapse(features, embeddings)
            if problem:
                row["collapse"] = problem
        row["seconds"] = round(self._earlier_seconds + time.monotonic() - self._began, 2)
        return row

    def _knn_accuracy(self, holdout: Holdout) -> float:
        with self._trainer.uncompiled():
            features = self._assembly.features_of(self._sample)[holdout.members]
        is_test = holdout.rounds[0]
        labels = holdout.labels
        classes = len(holdout.classes)
        votes = knn_votes(features[~is_test], labels[~is_test], features[is_test], classes)
        return 100 * float(hits(votes, labels[is_test]).mean())

    def _collapse(self, features: Tensor, embeddings: Tensor) -> str | None:
        how = collapse(features)
        if how:
            return f"The encoder {how}"
        how = projector_collapse(embeddings) if self._has_projector else None
        return f"The projector {how}" if how else None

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
            seconds_a_step = (now - self._began) / (row["step"] - self._first_step)
            left = seconds_a_step * (step.total - row["step"])
            log.info(f"Step {row['step']} of {step.total}: {state}, {left / 60:.1f} minutes left")


def _knn_steps(step: Step, sampled_images: int) -> set[int]:
    # The kNN checks may cost a few percent of the run at most.
    affordable = step.total * step.batch_size // (10 * sampled_images)
    checks = max(1, min(KNN_CHECKS_A_RUN, affordable))
    evenly_spaced = [step.total * (check + 1) // checks for check in range(checks)]
    return {next_row(done - 1, step.total) for done in evenly_spaced}


def _grace_steps(total: int) -> int:
    fewest, most = GRACE_STEPS
    return min(most, max(fewest, total // 4))


def _board(run: Run, first_step: int) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise HomelearnError("--tensorboard needs: pip install tensorboard") from error
    return SummaryWriter(str(run.path / "tensorboard"), purge_step=first_step + 1)
