"""What every stage of a fit is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from homelearn.data.sources.source import Source
from homelearn.runs.folder import Run
from homelearn.training.hardware import Hardware
from homelearn.training.options import RuntimeOptions


@dataclass(frozen=True, kw_only=True)
class Fit:
    run: Run
    source: Callable[[], Source]
    """Opens the data, once. Only the first process needs it."""
    hardware: Hardware
    runtime: RuntimeOptions
    deadline: float
    """On the clock of `time.monotonic`."""
    teacher: Run | None = None
    """Where it lies now, which need not be where it lay when the run began."""

    def alone(self) -> Self:
        """For work in which no other process takes part."""
        return replace(self, hardware=Hardware(self.hardware.device))
