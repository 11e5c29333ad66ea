"""The error and the warning that users are meant to see."""


class InputError(ValueError):
    """A fault in what the user supplied. The message names the cause and stands without a traceback."""


class InputWarning(UserWarning):
    """Something in what the user supplied that was left out, or may not mean what they intend."""


class UnavailableError(InputError):
    """The inputs lack what a measure or a control needs. The message is a clause that says what."""
