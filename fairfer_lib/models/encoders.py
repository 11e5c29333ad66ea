"""A model file or a torch module, behind the one interface that an audit needs."""

import copy
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.settings import suggestion
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import ModelSpec, class_names, read_model_file, without_dimensions
from fairfer_lib.models.training.seen import was_trained_on

MODULE_OPTIONS = ("size", "mean", "std", "greyscale", "classes", "classifier", "output", "device")


@runtime_checkable
class Encoder(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def classes(self) -> tuple[str, ...] | None:
        """What it predicts, where that is known before it runs."""

    def embed(self, images: Manifest, crop: float = 1.0) -> EmbeddingTable: ...

    def untrained(self, seed: int) -> "Encoder":
        """The same architecture with random weights."""

    def imagenet(self) -> "Encoder":
        """The same architecture with the weights that it had before it learnt expressions."""


@dataclass(frozen=True)
class FileEncoder:
    name: str
    spec: ModelSpec

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self.spec.classes and without_dimensions(self.spec.classes)

    def embed(self, images: Manifest, crop: float = 1.0) -> EmbeddingTable:
        return embed(images, self.spec, crop=crop)

    def untrained(self, seed: int) -> "FileEncoder":
        return FileEncoder(self.name, self.spec.untrained(seed))

    def imagenet(self) -> "FileEncoder":
        return FileEncoder(self.name, self.spec.imagenet())


@dataclass(frozen=True)
class ModuleEncoder:
    """It remembers what it has embedded, in memory, for as long as the audit that holds it lasts."""

    module: Any
    options: Mapping[str, Any]
    earlier: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def name(self) -> str:
        return type(self.module).__name__

    @property
    def classes(self) -> tuple[str, ...] | None:
        return without_dimensions(class_names(self.options.get("classes"))) or None

    def embed(self, images: Manifest, crop: float = 1.0) -> EmbeddingTable:
        from fairfer_lib.models.modules import embed_with_module

        return embed_with_module(images, self.module, crop, self.earlier, **self.options)

    def untrained(self, seed: int) -> "ModuleEncoder":
        import torch

        module = copy.deepcopy(self.module).cpu()
        with torch.no_grad(), torch.random.fork_rng([]):
            torch.manual_seed(seed)
            # Weights that no layer resets, such as a transformer's positions, must not stay trained.
            for weights in module.parameters():
                weights.normal_(std=0.02)
            for layer in module.modules():
                getattr(layer, "reset_parameters", lambda: None)()
        return ModuleEncoder(module, self.options)

    def imagenet(self) -> "ModuleEncoder":
        raise InputError("a torch module does not say which ImageNet weights it started from")


def encoder_of(model: Any) -> Encoder:
    """From a model file's path, or from a torch module paired with the options of ``embed``."""
    if isinstance(model, Encoder):
        return model
    if isinstance(model, tuple) and len(model) == 2 and isinstance(model[1], Mapping):
        if missing := sorted({"size", "mean", "std"} - model[1].keys()):
            raise InputError(f"A torch module's options lack {', '.join(missing)}.")
        if unknown := [name for name in model[1] if name not in MODULE_OPTIONS]:
            raise InputError(
                f"A torch module has no option {unknown[0]}{suggestion(unknown[0], MODULE_OPTIONS)}."
            )
        return ModuleEncoder(*model)
    if isinstance(model, ModelSpec):
        encoder = FileEncoder("model", model)
    elif isinstance(model, str | os.PathLike):
        encoder = FileEncoder(Path(model).stem, read_model_file(Path(model)))
    else:
        raise InputError(
            "A model is the path of a model file, or a torch module with the options of embed, as in "
            "(module, dict(size=224, mean=0.5, std=0.5, classes=[...]))."
        )
    if encoder.spec.target != "expression":
        raise InputError(
            f"{model} predicts {encoder.spec.target}, and an audit is of a model of expressions."
        )
    return encoder


def training_images(test: Manifest, encoders: Iterable[Encoder | None]) -> np.ndarray:
    """Which test images any of the models is known to have been trained on. Most of them is too many."""
    specs = [encoder.spec for encoder in encoders if isinstance(encoder, FileEncoder)]
    learnt = np.any([was_trained_on(test, spec) for spec in (None, *specs)], axis=0)
    if 2 * learnt.sum() > len(test):
        raise InputError(
            f"The model was trained on {learnt.sum():,} of the {len(test):,} test images. Audit it on images "
            "that it has not seen, or train it again without these."
        )
    return learnt
