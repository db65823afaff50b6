"""`report`: a run's page, whether it is finished or not."""

from torch import nn

from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.fitting.reporting import Report, write_report
from homelearn.runs.folder import Run


def report(run: PathLike, *, device: str = "auto", network: nn.Module | None = None) -> Report:
    """Write `report.html` in the run's folder."""
    result = write_report(Run(run, network), device)
    log.info(f"Wrote {result.path}")
    return result
