"""Keras files, run on Keras's torch backend."""

import functools
import json
import os
import random
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ["KERAS_BACKEND"] = "torch"  # Read once, when Keras is first imported.

import h5py
import keras
import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import file_fingerprint, fingerprint
from fairfer_lib.models.file_kinds import HDF5, KERAS_ZIP, require_kind
from fairfer_lib.models.network import Network, seeded
from fairfer_lib.models.preprocessing import Preprocessing, fixed_shape
from fairfer_lib.models.spec import ModelSpec

# Layers that hold Python code, a pickle or the path of another program.
CODE = {"Lambda", "__lambda__", "TorchModuleWrapper", "TFSMLayer", "JaxLayer", "FlaxLayer"}
OTHER_WAY = "Export the model to ONNX, or compute its embeddings yourself and audit those"


class Tapped(torch.nn.Module):
    """Gives a model's output, with the input of the last dense or convolutional layer to run.

    Given ``layer``, it is that layer's output instead. A feature map is averaged over its positions.
    """

    def __init__(self, build: Callable[[str], Any], layer: str | None) -> None:
        super().__init__()
        self.build, self.layer = functools.cache(build), layer
        self.source: Any = None  # The name of the layer that gave the last embedding, and its shape.

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        model = self.build(str(pixels.device))
        seen: dict[Any, Any] = {}

        def remember(layer: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
            seen.update(layer=layer, features=output if self.layer else inputs[0])

        hooks = [layer.register_forward_hook(remember) for layer in _layers(model) if self._taps(layer)]
        last = _channels_last(model)
        try:
            with keras.device(str(pixels.device)):
                scores = model(pixels.permute(0, 2, 3, 1) if last else pixels, training=False)
        finally:
            for hook in hooks:
                hook.remove()
        if not seen:
            wanted = f"layer named {self.layer}" if self.layer else "dense or convolutional layer"
            names = ", ".join(layer.name for layer in model.layers[-6:])
            raise InputError(f"the model has no {wanted}. Name one with 'embedding'; the last are {names}")
        features = seen["features"]
        self.source = seen["layer"].name, features.shape
        if features.ndim == 4:
            features = features.mean((1, 2) if last else (2, 3))
        return features, keras.tree.flatten(scores)[0]

    def _taps(self, layer: Any) -> bool:
        if self.layer:
            return layer.name == self.layer
        return hasattr(layer, "kernel") or hasattr(layer, "pointwise_kernel")


def load(spec: ModelSpec) -> Network:
    path = spec.keras
    assert path is not None
    if keras.backend.backend() != "torch":
        raise InputError("Keras was imported with another backend: set KERAS_BACKEND=torch, and start again")
    _refuse_code(path)
    module = Tapped(functools.partial(_build, path, spec.seed), spec.embedding)
    model = module.build("cpu")
    if len(model.inputs) != 1 or len(model.inputs[0].shape) != 4 or len(model.outputs) != 1:
        raise InputError(f"{path} must take one batch of images and give one output. {OTHER_WAY}")
    lengths = model.inputs[0].shape[1:]
    height, width, channels = lengths if _channels_last(model) else (*lengths[1:], lengths[0])
    shape = fixed_shape(height, width, spec.input, path)
    with torch.no_grad():
        module(torch.zeros(1, channels or 3, *shape))
    layer, features = module.source
    side = "output" if spec.embedding else "input"
    note = f"The embedding is the {side} of the layer {layer}, averaged over its positions."
    return Network(
        module,
        Preprocessing(spec.input, geometry=shape, channels=channels or 3),
        spec.classes or (),
        fingerprint(file_fingerprint(path), spec.embedding, spec.seed),
        {"keras": keras.__version__},
        foreign_parameters=model.count_params(),
        notes=(note,) if len(features) == 4 else (),
    )


def _refuse_code(path: Path) -> None:
    """Read the architecture as plain JSON, before Keras acts on any of it."""
    kind = require_kind(path, "Keras model", HDF5, KERAS_ZIP)
    suffixes = (".h5", ".hdf5") if kind == HDF5 else (".keras",)
    if path.suffix not in suffixes:
        raise InputError(f"Keras goes by a file's name: rename {path} to end in {suffixes[0]}")
    classes: set[str] = set()
    try:
        if kind == HDF5:
            with h5py.File(path) as file:
                text = file.attrs.get("model_config", "null")
        else:
            with zipfile.ZipFile(path) as archive:
                text = archive.read("config.json")
        json.loads(text, object_hook=lambda values: classes.add(str(values.get("class_name"))))
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a readable Keras model: {error}") from None
    if not classes:
        raise InputError(f"{path} holds no architecture: save it with model.save, not model.save_weights")
    if code := sorted(classes & CODE):
        raise InputError(f"{path} holds code (a {code[0]} layer), which is never run. {OTHER_WAY}")


def _build(path: Path, seed: int | None, device: str) -> Any:
    state = random.getstate()
    try:
        with keras.device(device), seeded(seed or 0):
            model = keras.saving.load_model(path, compile=False, safe_mode=True)
            if seed is None:
                return model
            random.seed(seed)  # Keras seeds each initialiser from Python's generator.
            return keras.models.clone_model(model)
    except Exception as error:  # Keras raises many kinds, and quotes the whole architecture in them.
        cause = str(error).rpartition("Exception encountered: ")[2][:300]
        raise InputError(f"Keras cannot load {path}. {OTHER_WAY}. The cause: {cause}") from None
    finally:
        random.setstate(state)


def _layers(model: Any) -> Iterator[Any]:
    for layer in getattr(model, "layers", ()):
        yield layer
        yield from _layers(layer)


def _channels_last(model: Any) -> bool:
    _, first, _, last = model.inputs[0].shape
    return last in (1, 3) or first not in (1, 3)
