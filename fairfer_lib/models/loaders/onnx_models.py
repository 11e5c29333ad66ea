"""ONNX files, run by ONNX Runtime."""

import math
import warnings
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.core.network import Network
from fairfer_lib.core.preprocessing import Preprocessing, fixed_shape
from fairfer_lib.models.heads import Branching, Reading
from fairfer_lib.models.loaders import onnx_graphs
from fairfer_lib.models.spec import ModelSpec

CUDA = "CUDAExecutionProvider"
NUMBER_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)


class Session(Branching):
    """Runs a graph in the layout, number type and batch size that it was exported with."""

    def __init__(self, model: onnx.ModelProto, embedding: str | None, source: object) -> None:
        super().__init__()
        self.model, self.embedding, self.source, self.scores = model, embedding, source, ""
        self.sessions: dict[torch.device, Any] = {}
        self.heads = {each.name: onnx_graphs.classifier(model, each.name) for each in model.graph.output}
        if embedding and not any(embedding in node.output for node in model.graph.node):
            raise InputError(f"{source} computes no tensor named {embedding} that could be an embedding")
        inner = {embedding or entering for entering, _ in self.heads.values()} - {None, *self.heads}
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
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

    def outputs(self, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
        names = [
            each.name for each in self.model.graph.output if each.type.tensor_type.elem_type in NUMBER_TYPES
        ]
        names = [name for name in names if name != self.embedding] or names
        return dict(zip(names, self._run(names, pixels), strict=True))

    def choose(self, name: str, columns: list[int], pixels: torch.Tensor) -> Reading:
        self.scores, (entering, threshold) = name, self.heads[name]
        return Reading(self.embedding or entering, threshold)

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if not (embedding := self.embedding or self.heads[self.scores][0]):
            raise InputError(
                f"{self.source} does not end in a classifier that fairfer recognises. Name the tensor that "
                f"holds the embedding with 'embedding'; the outputs are {', '.join(self.heads)}"
            )
        return self._run([embedding, self.scores], pixels)

    def _run(self, names: list[str], pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        array = (
            (pixels.permute(0, 2, 3, 1) if self.channels_last else pixels).cpu().numpy().astype(self.dtype)
        )
        size = self.fixed_batch or len(array)
        # np.resize fills a short last batch with repeats.
        batches = (
            np.resize(array[at : at + size], (size, *array.shape[1:])) for at in range(0, len(array), size)
        )
        try:
            if pixels.device not in self.sessions:
                self.sessions[pixels.device] = start_session(self.model, pixels.device)
            parts = [self.sessions[pixels.device].run(names, {self.input_name: batch}) for batch in batches]
        except Exception as error:  # ONNX Runtime's errors share no base class.
            kind = torch.OutOfMemoryError if "Failed to allocate memory" in str(error) else RuntimeError
            raise kind(str(error)) from None
        # A batch of one may have lost its axis.
        outputs = ([part.reshape(size, -1) for part in output] for output in zip(*parts, strict=True))
        return tuple(torch.from_numpy(np.concatenate(output)[: len(array)]) for output in outputs)


def start_session(model: onnx.ModelProto, device: torch.device) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()  # Its own pool ignores OMP_NUM_THREADS.
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.type == "cuda" and CUDA in onnxruntime.get_available_providers():
        providers.insert(0, (CUDA, {"device_id": device.index or 0, "use_tf32": 0}))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=providers)
    if device.type != "cpu" and CUDA not in session.get_providers():
        warnings.warn(
            "the ONNX model runs on the CPU: for CUDA, install onnxruntime-gpu in place of onnxruntime",
            InputWarning,
            stacklevel=1,
        )
    return session


def load(spec: ModelSpec) -> Network:
    model = onnx_graphs.read_graph(spec.source)
    content = onnx_graphs.content_fingerprint(model)
    # No trial could show this in a graph that takes one picture at a time.
    if any(node.op_type == "BatchNormalization" and any(node.output[1:]) for node in model.graph.node):
        raise InputError(
            f"{spec.source} was exported in training mode, so batch norm uses each batch's own statistics. "
            "Export it again in evaluation mode"
        )
    session = Session(model, spec.embedding, spec.source)
    shape = fixed_shape(session.height, session.width, spec.input, spec.source)
    embeddings = {spec.embedding or entering for entering, _ in session.heads.values()} - {None}
    return Network(
        session,
        Preprocessing(spec.input, geometry=shape, channels=session.channels or 3),
        spec.classes or (),
        fingerprint(content, *sorted(map(str, embeddings))),
        {"onnxruntime": onnxruntime.__version__},
        foreign_parameters=sum(math.prod(tensor.dims) for tensor in model.graph.initializer),
        # Dynamic quantisation takes its scale from the whole batch.
        mixes_batch=any(node.op_type.startswith("DynamicQuantize") for node in model.graph.node),
    )
