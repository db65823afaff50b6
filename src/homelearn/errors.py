"""The errors and warnings that homelearn raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class HomelearnError(ValueError):
    """A mistake or a condition that the user can act on. The command shows only its message."""


class NotImages(HomelearnError):
    """The data holds something else, perhaps a table of numbers or signals."""


class CollapseWarning(UserWarning):
    """The encoder gives nearly the same embedding, or one of very few, to every image."""


def shared(error: Exception) -> Exception:
    """Marks an error that every process of a run raises at the same point."""
    error.is_shared = True  # type: ignore[attr-defined]
    return error


def is_shared(error: BaseException) -> bool:
    return getattr(error, "is_shared", False)


@contextmanager
def explained(problem: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn a library's errors of these kinds into one line that begins with `problem`."""
    try:
        yield
    except HomelearnError:
        raise
    except kinds as error:
        detail = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise HomelearnError(f"{problem} ({detail or type(error).__name__}).") from error
