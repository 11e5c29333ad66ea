"""torchvision's classifiers, with their own head or one that replaced it."""

from typing import Any

import torch
import torchvision
from torchvision import transforms

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib._utils.settings import suggestion
from fairfer_lib.core.network import Network, seeded, weights_fingerprint
from fairfer_lib.core.preprocessing import OwnGeometry, Preprocessing
from fairfer_lib.models.heads import Headless
from fairfer_lib.models.loaders.checkpoints import (
    PYTHON_ROUTE,
    Tensors,
    as_one_layer,
    load_strictly,
    read_checkpoint,
)
from fairfer_lib.models.loaders.downloads import torch_download
from fairfer_lib.models.loaders.recorded import agreed_classes, agreed_input, check_architecture
from fairfer_lib.models.spec import ModelSpec

UNSUPPORTED = {
    ("googlenet", "inception"): "may or may not rescale its input, and a checkpoint does not say which",
    ("squeezenet",): "has no linear classifier",
}


def load(spec: ModelSpec) -> Network:
    name, known = spec.source, {name: name for name in torchvision.models.list_models(torchvision.models)}
    if name not in known:
        raise InputError(f"torchvision has no classifier {name}{suggestion(name, known)}")
    for families, reason in UNSUPPORTED.items():
        if name.startswith(families):
            raise InputError(f"torchvision's {name} {reason}: {PYTHON_ROUTE}")
    published = torchvision.models.get_model_weights(name).DEFAULT
    given, classes, grey = spec.input, spec.classes or (), False
    notes: tuple[str, ...] = ()
    with seeded(spec.seed or 0):
        model = _create(spec, given.shape, published)
        first, last = _layers(model, torch.nn.Conv2d)[0], _layers(model, torch.nn.Linear)[-1]
        if spec.checkpoint:
            weights, recorded, notes = read_checkpoint(spec, [f"{first}.weight"])
            check_architecture(spec, name, recorded, known.get)
            given, input_notes = agreed_input(spec, recorded)
            classes, notes = agreed_classes(spec, recorded), notes + input_notes
            if given.shape != spec.input.shape:
                model = _create(spec, given.shape, published)
        if spec.weights:
            last, weights = _replace_head(model, last, weights, needed=bool(classes))
            grey = _replace_stem(model, first, weights)
            load_strictly(model, weights, f"{spec.checkpoint} does not fit torchvision's {name}")

    own = published.transforms()
    steps = [transforms.Resize(own.resize_size, own.interpolation), transforms.CenterCrop(own.crop_size)]
    settings = {"resize": own.resize_size, "crop": own.crop_size, "filter": own.interpolation.value}
    geometry = OwnGeometry(transforms.Compose(steps), settings)
    identity = fingerprint("torchvision", name, last, weights_fingerprint(model))
    return Network(
        Headless(model, last),
        Preprocessing(given, mean=own.mean, std=own.std, geometry=geometry, channels=1 if grey else 3),
        classes,
        identity,
        {"torchvision": torchvision.__version__},
        stateless=True,
        notes=notes,
    )


def downloads(spec: ModelSpec) -> list[str]:
    published = torchvision.models.get_model_weights(spec.source).DEFAULT
    return [torch_download(published.url)] if spec.pretrained else []


def _layers(model: torch.nn.Module, kind: type) -> list[str]:
    return [name for name, layer in model.named_modules() if isinstance(layer, kind)]


def _create(spec: ModelSpec, shape: tuple[int, int] | None, published: Any) -> torch.nn.Module:
    options = {"image_size": shape[0]} if spec.source.startswith("vit_") and shape else {}
    try:
        return torchvision.models.get_model(
            spec.source, weights=published if spec.pretrained else None, **options
        )
    except Exception as error:  # A download can fail in many ways.
        raise InputError(f"cannot build {spec.describe()}: {error}") from None


def _replace_head(model: torch.nn.Module, last: str, weights: Tensors, needed: bool) -> tuple[str, Tensors]:
    """Give the model the checkpoint's head, which may stand for its whole head or for the last layer alone.

    Returns the classifier's name, and the weights as the model now names them.
    """
    for at in (last.partition(".")[0], last):
        if renamed := as_one_layer(weights, at):
            outputs, inputs = renamed[f"{at}.weight"].shape
            model.set_submodule(at, torch.nn.Linear(inputs, outputs, bias=f"{at}.bias" in renamed))
            return at, renamed
        if not needed and not any(name.startswith(f"{at}.") for name in weights):
            model.set_submodule(at, torch.nn.Identity())
            return at, weights
    return last, weights


def _replace_stem(model: torch.nn.Module, first: str, weights: Tensors) -> bool:
    """Whether the checkpoint takes grey images, in which case the model now does too."""
    stem: Any = model.get_submodule(first)
    shape = (stem.out_channels, 1, *stem.kernel_size)
    if getattr(weights.get(f"{first}.weight"), "shape", None) != shape:
        return False
    stem.in_channels, stem.weight = 1, torch.nn.Parameter(torch.empty(shape))
    return True
