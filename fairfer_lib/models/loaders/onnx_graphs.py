"""Reading an ONNX graph, and finding the embedding inside it."""

import hashlib
from pathlib import Path

import onnx

from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.loaders.file_kinds import ONNX, require_kind

CLASSIFIERS = {"Gemm", "MatMul", "Conv"}
AFTER_CLASSIFIER = {
    *("Softmax", "LogSoftmax", "Sigmoid", "Add"),
    *("Identity", "Cast", "Dropout", "Flatten", "Reshape", "Squeeze"),
}


def read_graph(path: Path) -> onnx.ModelProto:
    """The model, with any weights that are stored in files beside it."""
    require_kind(path, "ONNX file", ONNX, None)
    try:
        model = onnx.load(path)
    except Exception as error:  # Protobuf, the checker and the file system each raise their own.
        raise InputError(f"{path} is not a readable ONNX file: {error}") from None
    if not model.graph.output:
        raise InputError(f"{path} is not a readable ONNX file: it has no outputs")
    return model


def content_fingerprint(model: onnx.ModelProto | Path) -> str:
    model = read_graph(model) if isinstance(model, Path) else model
    return hashlib.sha256(model.SerializeToString(deterministic=True)).hexdigest()[:20]


def classifier(model: onnx.ModelProto, scores: str) -> tuple[str | None, float | None]:
    """The tensor that enters the layer behind ``scores``, and the score at which that layer is undecided.

    Both are None if no such layer ends the graph.
    """
    # Constants may be worked out by nodes too, so only what depends on the picture is followed.
    varying = {tensor.name for tensor in model.graph.input} - {each.name for each in model.graph.initializer}
    producers = {}
    for node in model.graph.node:
        if varying.intersection(node.input):
            varying.update(node.output)
            producers.update(dict.fromkeys(node.output, node))
    threshold = 0.0
    while node := producers.get(scores):
        scores, *others = [name for name in node.input if name in varying]
        if node.op_type in CLASSIFIERS and not others:
            return scores, threshold
        if node.op_type not in AFTER_CLASSIFIER or (others and node.op_type != "Reshape"):
            break
        threshold = 0.5 if node.op_type == "Sigmoid" else threshold
    return None, None
