"""The error that ends a command with one line and status 2."""


class CommandError(Exception):
    """A mistake that the user can mend. It is shown as one line, without a traceback."""
