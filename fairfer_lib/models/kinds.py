"""The kinds of model, each imported only when it is used."""

from pathlib import Path
from typing import TYPE_CHECKING

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.extras import import_extra
from fairfer_lib._utils.files import file_fingerprint, fingerprint
from fairfer_lib.models.spec import ModelSpec

if TYPE_CHECKING:
    from fairfer_lib.models.network import Network


def load_network(spec: ModelSpec) -> "Network":
    return import_extra(f"{__package__}.{spec.kind}_models", "this model").load(spec)


def source_fingerprint(spec: ModelSpec) -> str:
    """A name for the model file, with the content of each local file in place of its path."""
    values = spec.model_dump(mode="json")
    if weights := spec.checkpoint or spec.keras:
        if not weights.is_file():
            raise InputError(f"there is no checkpoint at {weights}")
        values["checkpoint" if spec.checkpoint else "keras"] = file_fingerprint(weights)
    if spec.onnx:
        graphs = import_extra(f"{__package__}.onnx_graphs", "this model")
        values["onnx"] = graphs.content_fingerprint(spec.onnx)
    if spec.transformers and Path(spec.transformers).is_dir():
        files = (path for path in Path(spec.transformers).iterdir() if path.is_file())
        values["transformers"] = {path.name: file_fingerprint(path) for path in files}
    return fingerprint(values)
