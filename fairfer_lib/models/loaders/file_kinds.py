"""What a file that was given as a model really is, judged by its content."""

import zipfile
from pathlib import Path

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.file_kinds import IMAGE, ZIP, kind_of

PYTORCH = "a PyTorch checkpoint: name it with 'checkpoint', beside its architecture"
SAFETENSORS = "a safetensors checkpoint: name it with 'checkpoint', beside its architecture"
KERAS_ZIP = "a Keras model: name it with 'keras'"
HDF5 = "an HDF5 file: if it is a Keras model, name it with 'keras'"
ONNX = "an ONNX model: name it with 'onnx'"

STARTS = {
    rb"\Z": "empty: download or copy it again",
    rb"\x89HDF": HDF5,
    rb".{4}\0{4}\{": SAFETENSORS,
    rb".{4}TFL3": "a TensorFlow Lite model: convert it to ONNX",
    rb"\x80[\x02-\x05].{0,9}\x8a\x0al\xfc\x9cF": PYTORCH,  # The format before PyTorch 1.6.
    rb"\x80[\x02-\x05]": "a Python pickle, which is not loaded because that can run any code",
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]": ONNX,
    rb"\x93NUMPY": "a NumPy array",
    rb"[\t\n\r -~]+\Z": "a text file",
}
ZIP_MEMBERS = {
    "constants.pkl": "a TorchScript program, which is not run: save its state_dict(), or export it to ONNX",
    "data.pkl": PYTORCH,
    "model.weights.h5": KERAS_ZIP,
}


def file_kind(path: Path) -> str | None:
    """Words that complete "the file is", or None if its kind is unknown."""
    try:
        if (kind := kind_of(path, STARTS)) != ZIP:
            return "an image" if kind == IMAGE else kind
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return "cut short or damaged: download or copy it again"
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return next((kind for name, kind in ZIP_MEMBERS.items() if name in names), "a zip archive: unpack it")


def require_kind(path: Path, wanted: str, *kinds: str | None) -> str | None:
    """The file's kind, if it is one of ``kinds``. Any other is refused as not being ``wanted``."""
    kind = file_kind(path)
    if kind not in kinds:
        raise InputError(f"{path} is not a readable {wanted}" + (f". It is {kind}" if kind else ""))
    return kind
