"""The entry point. A user's mistake ends in one message, and never in a traceback."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout

from homelearn.cli.parser import build_parser
from homelearn.errors import HomelearnError

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = build_parser()
    parsed = parser.parse_args(arguments)
    if parsed.command is None:
        parser.print_help()
        return 0
    # Under torchrun, only training has work for more than one process.
    is_first = "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("RANK", "0") == "0"
    if not is_first and parsed.command not in ("train", "compare", "demo"):
        return 0

    from homelearn.cli.commands import COMMANDS
    from homelearn.terminal import say

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        say(f"{category.__name__}: {message}")

    try:
        with warnings.catch_warnings(), redirect_stdout(sys.stdout if is_first else io.StringIO()):
            warnings.showwarning = show
            COMMANDS[parsed.command](parsed)
    except KeyboardInterrupt:
        return INTERRUPTED
    except (HomelearnError, OSError, MemoryError, RuntimeError) as error:
        if (message := _message(error)) is None:
            raise
        if is_first or not isinstance(error, HomelearnError):
            say(f"Error: {message}")
        return 1
    return 0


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
