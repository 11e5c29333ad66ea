"""ONNX files, run by ONNX Runtime."""

import warnings
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.models import onnx_graphs
from fairfer_lib.models.network import Network
from fairfer_lib.models.preprocessing import Preprocessing, fixed_shape
from fairfer_lib.models.spec import ModelSpec

CUDA = "CUDAExecutionProvider"
NUMBER_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)


class Session(torch.nn.Module):
    """Runs a graph in the layout, number type and batch size that it was exported with."""

    def __init__(self, model: onnx.ModelProto, outputs: list[str], source: object) -> None:
        super().__init__()
        self.model, self.outputs = model, outputs
        self.session: Any = None
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = [tensor for tensor in model.graph.input if tensor.name not in weights]
        tensor = inputs[0].type.tensor_type if len(inputs) == 1 else None
        if tensor is None or len(tensor.shape.dim) != 4 or tensor.elem_type not in NUMBER_TYPES:
            raise InputError(f"{source} must take one input: a batch of images, as floating-point numbers")
        self.input_name = inputs[0].name
        self.dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        # A length that is left free reads as 0, or as -1 from older versions of Paddle2ONNX.
        self.fixed_batch, *lengths = (max(length.dim_value, 0) for length in tensor.shape.dim)
        self.channels_last = lengths[0] not in (1, 3) and lengths[2] in (1, 3)
        self.channels, self.height, self.width = np.roll(lengths, int(self.channels_last)).tolist()

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        array = (
            (pixels.permute(0, 2, 3, 1) if self.channels_last else pixels).cpu().numpy().astype(self.dtype)
        )
        size = self.fixed_batch or len(array)
        # np.resize fills a short last batch with repeats.
        parts = [
            self._run(np.resize(array[start : start + size], (size, *array.shape[1:])), pixels.device)
            for start in range(0, len(array), size)
        ]
        embeddings, scores = (np.concatenate(output)[: len(array)] for output in zip(*parts, strict=True))
        return torch.from_numpy(embeddings), torch.from_numpy(scores)

    def _run(self, array: np.ndarray, device: torch.device) -> list[np.ndarray]:
        try:
            if self.session is None:
                self.session = _start(self.model, device)
            return self.session.run(self.outputs, {self.input_name: array})
        except Exception as error:  # ONNX Runtime's errors share no base class.
            kind = torch.OutOfMemoryError if "Failed to allocate memory" in str(error) else RuntimeError
            raise kind(str(error)) from None


def _start(model: onnx.ModelProto, device: torch.device) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()  # Its own pool ignores OMP_NUM_THREADS.
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.type == "cuda" and CUDA in onnxruntime.get_available_providers():
        providers.insert(0, (CUDA, {"device_id": device.index or 0}))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=providers)
    if device.type == "cuda" and CUDA not in session.get_providers():
        warnings.warn(
            "the ONNX model runs on the CPU: for a GPU, install onnxruntime-gpu in place of onnxruntime",
            InputWarning,
            stacklevel=1,
        )
    return session


def load(spec: ModelSpec) -> Network:
    assert spec.onnx is not None
    model = onnx_graphs.read_graph(spec.onnx)
    content = onnx_graphs.content_fingerprint(model)
    scores, embedding = _outputs(model, spec)
    if embedding not in (output.name for output in model.graph.output):
        model.graph.output.append(onnx.ValueInfoProto(name=embedding))
    session = Session(model, [embedding, scores], spec.onnx)

    shape = fixed_shape(session.height, session.width, spec.input, spec.onnx)
    return Network(
        session,
        Preprocessing(spec.input, geometry=shape, channels=session.channels or 3),
        spec.classes or (),
        fingerprint(content, embedding),
        {"onnxruntime": onnxruntime.__version__},
        foreign_parameters=onnx_graphs.parameter_count(model),
    )


def _outputs(model: onnx.ModelProto, spec: ModelSpec) -> tuple[str, str]:
    """The names of the class scores and of the embedding."""
    outputs = {output.name: output.type.tensor_type.shape.dim for output in model.graph.output}
    entering = {name: onnx_graphs.classifier_input(model, name) for name in outputs}
    candidates = [name for name in outputs if name != spec.embedding] or list(outputs)
    # Of several outputs, the scores are the first that has one value for each class and ends in a classifier.
    count = len(spec.classes or ())
    scores = min(
        candidates,
        key=lambda name: (count not in [dim.dim_value for dim in outputs[name][1:]], not entering[name]),
    )
    embedding = spec.embedding or entering[scores]
    if embedding is None:
        raise InputError(
            f"{spec.onnx} does not end in a classifier that fairfer recognises. Name the tensor that holds "
            f"the embedding with 'embedding'; the outputs are {', '.join(outputs)}"
        )
    if not any(embedding in node.output for node in model.graph.node):
        raise InputError(f"{spec.onnx} computes no tensor named {embedding} that could be an embedding")
    return scores, embedding
