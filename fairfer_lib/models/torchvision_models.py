"""torchvision's classifiers, with their own head or one that replaced it."""

import difflib
from typing import Any

import torch
import torchvision
from torchvision import transforms

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.models.checkpoints import PYTHON_ROUTE, Tensors, as_one_layer, load_strictly, read_checkpoint
from fairfer_lib.models.network import Headless, Network, seeded, weights_fingerprint
from fairfer_lib.models.preprocessing import OwnGeometry, Preprocessing
from fairfer_lib.models.spec import ModelSpec

UNSUPPORTED = {
    "googlenet": "may or may not rescale its input, and a checkpoint does not say which",
    "inception": "may or may not rescale its input, and a checkpoint does not say which",
    "squeezenet": "has no linear classifier",
}


def load(spec: ModelSpec) -> Network:
    name = str(spec.torchvision)
    known = torchvision.models.list_models(torchvision.models)
    if name not in known:
        near = difflib.get_close_matches(name, known, n=1)
        raise InputError(
            f"torchvision has no classifier {name}" + (f" (did you mean {near[0]}?)" if near else "")
        )
    for family, reason in UNSUPPORTED.items():
        if name.startswith(family):
            raise InputError(f"torchvision's {name} {reason}: {PYTHON_ROUTE}")
    published = torchvision.models.get_model_weights(name).DEFAULT
    classes = spec.classes or ()
    notes: tuple[str, ...] = ()
    with seeded(spec.seed or 0):
        model = _create(name, spec, published)
        last = [place for place, layer in model.named_modules() if isinstance(layer, torch.nn.Linear)][-1]
        if spec.checkpoint:
            first = next(
                place for place, layer in model.named_modules() if isinstance(layer, torch.nn.Conv2d)
            )
            weights, notes = read_checkpoint(spec.checkpoint, spec.checkpoint_key, [f"{first}.weight"])
            last, weights = _replace_head(model, last, weights, needed=bool(classes))
            grey = _replace_stem(model, first, weights)
            load_strictly(model, weights, f"{spec.checkpoint} does not fit torchvision's {name}")
        else:
            grey = False
    outputs = getattr(model.get_submodule(last), "out_features", 0)
    if classes and len(classes) != outputs:
        raise InputError(f"{spec.describe()} has {outputs} outputs, but {len(classes)} classes are named")

    own = published.transforms()
    steps = [
        transforms.Resize(own.resize_size, own.interpolation),
        transforms.CenterCrop(own.crop_size),
        transforms.PILToTensor(),
    ]
    settings = {"resize": own.resize_size, "crop": own.crop_size, "filter": own.interpolation.value}
    geometry = OwnGeometry(transforms.Compose(steps), settings)
    identity = fingerprint("torchvision", name, last, weights_fingerprint(model))
    return Network(
        Headless(model, last),
        Preprocessing(spec.input, mean=own.mean, std=own.std, geometry=geometry, channels=1 if grey else 3),
        classes,
        identity,
        {"torchvision": torchvision.__version__},
        stateless=True,
        notes=notes,
    )


def _create(name: str, spec: ModelSpec, published: Any) -> torch.nn.Module:
    options = {"image_size": spec.input.shape[0]} if name.startswith("vit_") and spec.input.shape else {}
    try:
        return torchvision.models.get_model(name, weights=published if spec.pretrained else None, **options)
    except Exception as error:  # A download can fail in many ways.
        raise InputError(f"cannot build {spec.describe()}: {error}") from None


def _replace_head(model: torch.nn.Module, last: str, weights: Tensors, needed: bool) -> tuple[str, Tensors]:
    """Give the model the checkpoint's head, which may stand for its whole head or for the last layer alone.

    Returns the classifier's name, and the weights as the model now names them.
    """
    for place in (last.partition(".")[0], last):
        if renamed := as_one_layer(weights, place):
            outputs, inputs = renamed[f"{place}.weight"].shape
            model.set_submodule(place, torch.nn.Linear(inputs, outputs, bias=f"{place}.bias" in renamed))
            return place, renamed
        if not needed and not any(name.startswith(f"{place}.") for name in weights):
            model.set_submodule(place, torch.nn.Identity())
            return place, weights
    return last, weights


def _replace_stem(model: torch.nn.Module, first: str, weights: Tensors) -> bool:
    """Whether the checkpoint takes grey images, in which case the model now does too."""
    stem: Any = model.get_submodule(first)
    shape = (stem.out_channels, 1, *stem.kernel_size)
    if getattr(weights.get(f"{first}.weight"), "shape", None) != shape:
        return False
    stem.in_channels, stem.weight = 1, torch.nn.Parameter(torch.empty(shape))
    return True
