"""The one error that rtsep raises for bad input."""


class RtsepError(ValueError):
    """Something the user can put right; the message names the cause in one line."""
