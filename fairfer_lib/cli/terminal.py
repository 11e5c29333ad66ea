"""Standard output that cannot cost the user a finished run, or change its exit status."""

import io
import os
import sys
from typing import Any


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
