"""Keras files, run on Keras's torch backend."""

import functools
import json
import os
import random
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ["KERAS_BACKEND"] = "torch"  # Read once, when Keras is first imported.

import h5py
import keras
import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import file_fingerprint, fingerprint
from fairfer_lib.core.network import Network, seeded
from fairfer_lib.core.preprocessing import Preprocessing, fixed_shape
from fairfer_lib.models.heads import Tapped, named_tensors
from fairfer_lib.models.loaders.file_kinds import HDF5, KERAS_ZIP, require_kind
from fairfer_lib.models.spec import ModelSpec

# Layers that hold Python code, a pickle or the path of another program.
CODE = {"Lambda", "__lambda__", "TorchModuleWrapper", "TFSMLayer", "JaxLayer", "FlaxLayer"}
OTHER_WAY = "Export the model to ONNX, or compute its embeddings yourself and audit those"


class TappedKeras(Tapped):
    """The embedding is the input of the last dense or convolutional layer, or the output of the layer named.

    A feature map is averaged over its positions. Keras cannot move a model, so each device gets its own.
    """

    lacking = "the model has no dense or convolutional layer. Name the embedding's layer with 'embedding'"

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(None, spec.embedding)
        self.spec, self.build = spec, functools.cache(self._build)
        self.channels_last = _channels_last(self.build("cpu"))

    def _build(self, device: str) -> Any:
        model = _load(self.spec.source, self.spec.seed, device)
        self.watch(_layers(model), _has_kernel)
        return model

    def outputs(self, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
        model = self.build(str(pixels.device))
        with keras.device(str(pixels.device)):
            output = model(pixels.permute(0, 2, 3, 1) if self.channels_last else pixels, training=False)
        listed = isinstance(output, list | tuple) and len(output) == len(set(model.output_names))
        return dict(named_tensors(dict(zip(model.output_names, output, strict=True)) if listed else output))

    def embeddings(self, entering: torch.Tensor, leaving: torch.Tensor) -> torch.Tensor:
        features = leaving if self.named else entering
        if features.ndim != 4:
            return features
        end = "output" if self.named else "input"
        self.notes = (f"The embedding is the {end} of the layer {self.layer}, averaged over its positions.",)
        return features.mean((1, 2) if self.channels_last else (2, 3))


def load(spec: ModelSpec) -> Network:
    path = spec.source
    if keras.backend.backend() != "torch":
        raise InputError("Keras was imported with another backend: set KERAS_BACKEND=torch, and start again")
    _refuse_code(path)
    module = TappedKeras(spec)
    model = module.build("cpu")
    if spec.embedding and spec.embedding not in dict(_layers(model)):
        names = ", ".join(layer.name for layer in model.layers[-6:])
        raise InputError(f"the model has no layer named {spec.embedding}. The last are {names}")
    lengths = model.inputs[0].shape[1:]
    height, width, channels = lengths if module.channels_last else (*lengths[1:], lengths[0])
    return Network(
        module,
        Preprocessing(
            spec.input, geometry=fixed_shape(height, width, spec.input, path), channels=channels or 3
        ),
        spec.classes or (),
        fingerprint(file_fingerprint(path), spec.embedding, spec.seed),
        {"keras": keras.__version__},
        foreign_parameters=model.count_params(),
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


def _load(path: Path, seed: int | None, device: str) -> Any:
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


def _layers(model: Any) -> Iterator[tuple[str, Any]]:
    for layer in getattr(model, "layers", ()):
        yield layer.name, layer
        yield from _layers(layer)


def _has_kernel(layer: Any) -> bool:
    return hasattr(layer, "kernel") or hasattr(layer, "pointwise_kernel")


def _channels_last(model: Any) -> bool:
    if len(model.inputs) != 1 or len(model.inputs[0].shape) != 4:
        raise InputError(f"a Keras model must take one batch of images. {OTHER_WAY}")
    _, first, _, last = model.inputs[0].shape
    return last in (1, 3) or first not in (1, 3)
