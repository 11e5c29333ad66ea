"""Seconds that Python would spend on our dependencies, for nothing, in each process that we start."""

import atexit
import gc
import sys

OBJECTS_BETWEEN_COLLECTIONS = 50_000
# For a child process. It leaves no name behind, so a notebook cannot come to depend on one.
QUICKLY = f"__import__('importlib').import_module('{__name__}').start_and_stop_quickly()"


def start_and_stop_quickly() -> None:
    """For the command's own processes. Importing the library changes nothing in a user's."""
    # Torch and its like make a million lasting objects, which the collector searches often and again at exit.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # JupyterLab installs this, and jsonschema then spends a second loading it for a format we never use.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
