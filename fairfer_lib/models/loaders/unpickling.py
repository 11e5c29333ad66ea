"""The contents of a PyTorch or safetensors file. Nothing that the file names is imported or called."""

import json
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.loaders.file_kinds import PYTORCH, SAFETENSORS, require_kind

# What trainers saved beside the weights before PyTorch 1.6. Later files can list their own objects.
OLD_OBJECTS = ["argparse.Namespace", "numpy.dtype", "numpy.core.multiarray.scalar"]
TUPLE_STATES = ("numpy.", "functools.", "random.")


class _Value:
    """Stands in for an object whose state is a tuple, such as a NumPy number."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class _Record:
    """Stands in for any other. It may be a kind of dict, and torch's reader fills only its own kinds."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


def read_contents(path: Path) -> Any:
    """Tensors in plain containers, with an inert stand-in for each setting, score or other object."""
    kind = require_kind(path, "checkpoint", PYTORCH, SAFETENSORS)
    try:
        if kind == SAFETENSORS:
            with safetensors.safe_open(path, "pt") as stream:
                metadata = {name: _parsed(text) for name, text in (stream.metadata() or {}).items()}
            return safetensors.torch.load_file(path) | {"metadata": metadata}
        listed = zipfile.is_zipfile(path)
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if listed else OLD_OBJECTS
        stand_ins = [(_Value if name.startswith(TUPLE_STATES) else _Record, name) for name in names]
        # Given a name, torch would go by its suffix.
        with torch.serialization.safe_globals(list(stand_ins)), path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} holds pickled Python objects that cannot be passed over, and loading them can run any "
            "code. Save the weights alone: torch.save(model.state_dict(), path)"
        ) from None
    except Exception as error:  # A damaged file can fail in any way inside the readers.
        raise InputError(f"{path} is not a readable checkpoint: {error}") from None


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
