"""Output that cannot cost the user a finished run or change its exit status, and warnings as sentences."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fairfer_lib._utils.errors import InputWarning


class _Forgiving(io.FileIO):
    """Once the reader has gone, as after ``| head -1``, the rest is dropped."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def protect_output() -> None:
    if not isinstance(stream := sys.stdout, io.TextIOWrapper):
        return
    if stream is sys.__stdout__:
        raw = _Forgiving(os.dup(stream.fileno()), "w")
        sys.stdout = stream = io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, line_buffering=True)
    # A terminal may also be unable to show a character.
    stream.reconfigure(errors="backslashreplace")


@contextmanager
def plain_warnings() -> Iterator[None]:
    """A warning about the input is for the user, who has no use for a line of our source."""
    with warnings.catch_warnings():
        otherwise = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
            if issubclass(category, InputWarning):
                print(f"fairfer: warning: {message}", file=sys.stderr)
            else:
                otherwise(message, category, *place, **more)

        warnings.showwarning = show
        yield
