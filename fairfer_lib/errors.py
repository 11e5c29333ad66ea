"""The one error that users are meant to see."""


class InputError(ValueError):
    """A fault in what the user supplied. The message names the cause and stands without a traceback."""
