"""The errors and warnings that homelearn raises on purpose."""


class HomelearnError(ValueError):
    """A mistake or a condition that the user can act on. The command shows only its message."""


class CollapseWarning(UserWarning):
    """The encoder gives nearly the same embedding, or one of very few, to every image."""
