"""Modules that need one of the package's extras."""

import importlib
from types import ModuleType

from fairfer_lib._utils.errors import InputError

EXTRA_OF = {
    "cv2": "opencv",
    "h5py": "keras",
    "keras": "keras",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "transformers": "transformers",
}


def import_extra(module: str, user: str) -> ModuleType:
    """Import ``module``, or say what ``user``, such as "this model", needs installed."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in EXTRA_OF:
            raise
        extra = EXTRA_OF[error.name]
        raise InputError(
            f"{user} needs the extra {extra}. In the project's folder, run: pip install '.[{extra}]'"
        ) from None
