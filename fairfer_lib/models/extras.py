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


def import_extra(module: str) -> ModuleType:
    """Import ``module``, which is of this package if it starts with a dot, or say what to install."""
    try:
        return importlib.import_module(module, __package__)
    except ModuleNotFoundError as error:
        if error.name not in EXTRA_OF:
            raise
        raise InputError(
            f"this model needs {error.name}. In the project's folder, run: "
            f"pip install '.[{EXTRA_OF[error.name]}]'"
        ) from None
