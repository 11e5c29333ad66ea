"""The kinds of model, each imported only when it is used."""

import importlib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import file_fingerprint, fingerprint
from fairfer_lib.models.spec import ModelSpec

if TYPE_CHECKING:
    from fairfer_lib.models.network import Network


def load_network(spec: ModelSpec) -> "Network":
    kind = "onnx" if spec.onnx else "transformers" if spec.transformers else "timm"
    return _import(f"{kind}_models", kind).load(spec)


def source_fingerprint(spec: ModelSpec) -> str:
    """A name for the model file, with the content of each local file in place of its path."""
    values = spec.model_dump(mode="json")
    if spec.checkpoint:
        if not spec.checkpoint.is_file():
            raise InputError(f"there is no checkpoint at {spec.checkpoint}")
        values["checkpoint"] = file_fingerprint(spec.checkpoint)
    if spec.onnx:
        values["onnx"] = _import("onnx_graphs", "onnx").content_fingerprint(spec.onnx)
    if spec.transformers and Path(spec.transformers).is_dir():
        files = (path for path in Path(spec.transformers).iterdir() if path.is_file())
        values["transformers"] = {path.name: file_fingerprint(path) for path in files}
    return fingerprint(values)


def _import(module: str, kind: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__package__}.{module}")
    except ModuleNotFoundError as error:
        if error.name not in ("onnx", "onnxruntime", "transformers"):
            raise
        raise InputError(f"this model needs {error.name}: pip install 'fairfer-lib[{kind}]'") from None
