"""The entry point. A user's mistake ends in one message, and never in a traceback."""

import json
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import homelearn
from homelearn.cli.parser import parse
from homelearn.errors import HomelearnError

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(parse(sys.argv[1:] if arguments is None else arguments))
    command, as_json = options.pop("command"), options.pop("json", False)
    # Under torchrun, only training has work for more than one process.
    is_first = "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("RANK", "0") == "0"
    if not is_first and command not in ("train", "compare", "demo"):
        return 0
    with _messages_shown() as log:
        try:
            result = getattr(homelearn, "evaluate" if command == "eval" else command)(**options)
        except KeyboardInterrupt:
            return INTERRUPTED
        except (HomelearnError, OSError, MemoryError, RuntimeError) as error:
            if (message := _message(error)) is None:
                raise
            if is_first or not isinstance(error, HomelearnError):
                log.error(f"Error: {message}")
            return 1
    # The others' results are files, which their messages have named.
    if is_first and command in ("demo", "eval", "predict", "audit", "compare"):
        print(json.dumps(result) if as_json else result)
    return int(command == "compare" and bool(result.failures))


@contextmanager
def _messages_shown() -> Iterator[logging.Logger]:
    from homelearn.core.messages import console, log

    class AboveProgressBars(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.print(record.getMessage())

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        log.warning(f"{category.__name__}: {message}")

    handler, level = AboveProgressBars(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield log
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _message(error: Exception) -> str | None:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, HomelearnError | OSError):
        return str(error)
    if isinstance(error, MemoryError) or any(
        s in str(error) for s in ("out of memory", "allocate memory")
    ):
        return "There is not enough memory. Try a smaller --batch-size or --image-size."
    return None
