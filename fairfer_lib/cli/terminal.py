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
    if sys.stdout is None or sys.stdout is not sys.__stdout__:
        return
    raw = _Forgiving(os.dup(sys.stdout.fileno()), "w")
    # A terminal may also be unable to show a character.
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(raw), sys.stdout.encoding, "backslashreplace", line_buffering=True
    )
