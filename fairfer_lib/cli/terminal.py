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
    stream = sys.__stdout__
    if stream is None or stream is not sys.stdout:
        return
    raw = _Forgiving(os.dup(stream.fileno()), "w")
    # A terminal may also be unable to show a character.
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(raw), stream.encoding, "backslashreplace", line_buffering=True
    )
