"""The entry point. A user's mistake ends in one message, and never in a traceback."""

import atexit
import gc
import json
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import homelearn
from homelearn.cli.parser import parse
from homelearn.errors import HomelearnError, is_shared

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(parse(sys.argv[1:] if arguments is None else arguments))
    command = options.pop("command")
    as_json = options.pop("json", False)
    is_launched = "TORCHELASTIC_RUN_ID" in os.environ
    is_first = not is_launched or os.environ.get("RANK", "0") == "0"
    if is_launched and command == "embed" and "bits" not in options:
        options["distributed"] = True
    elif not is_first and command not in ("train", "compare"):
        return 0
    elif is_launched and command == "demo":
        os.environ["WORLD_SIZE"] = "1"
    with _messages_shown() as log:
        try:
            function = getattr(homelearn, "evaluate" if command == "eval" else command)
            if arguments is None:
                _freeze_imports()
            result = function(**options)
        except KeyboardInterrupt:
            return INTERRUPTED
        except (HomelearnError, OSError, MemoryError, RuntimeError) as error:
            message = _message(error)
            if message is None:
                raise
            if is_first or not is_shared(error):
                log.error(f"Error: {message}")
            return 1
    # The others' results are files, which their messages have named.
    if is_first and command not in ("train", "embed", "export", "report", "select", "label"):
        # A console's code page may lack the letters of a name.
        text = json.dumps(result) if as_json else str(result)
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding))
    return int(command == "compare" and bool(result.failures))


def _freeze_imports() -> None:
    """Otherwise each collection walks all that torch imported, which takes long."""
    gc.freeze()
    if "triton" in sys.modules:
        # At exit it lists as leaks those of its objects that were never collected.
        atexit.register(gc.unfreeze)


@contextmanager
def _messages_shown() -> Iterator[logging.Logger]:
    from homelearn.core.messages import console, log

    class AboveProgressBars(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.print(record.getMessage())

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        log.warning(f"{category.__name__}: {message}")

    handler = AboveProgressBars()
    level = log.level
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
    from homelearn.core.devices import is_out_of_memory

    return "There is not enough memory for this much data." if is_out_of_memory(error) else None
