"""The `homelearn` logger, and progress bars, which show where its INFO messages would."""

import logging
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from homelearn.core.text import printable

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
log = logging.getLogger("homelearn")


def _as_plain_text(record: logging.LogRecord) -> bool:
    lines = record.getMessage().split("\n")
    record.msg = "\n".join(printable(line) for line in lines)
    record.args = ()
    return True


log.addFilter(_as_plain_text)


def progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not (console.is_terminal and log.isEnabledFor(logging.INFO)),
    )


def track[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)
