"""timm architectures, with a checkpoint, pretrained weights or random ones."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import timm
import torch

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
from fairfer_lib.models.loaders.downloads import HUB, torch_download
from fairfer_lib.models.loaders.recorded import (
    agreed_classes,
    agreed_input,
    check_architecture,
    recorded_input,
)
from fairfer_lib.models.spec import Input, ModelSpec

# The classifier of CAFormer and ConvFormer, whose "pre-logits" come before a hidden layer of their head.
AFTER_HIDDEN_LAYER = "head.fc.fc2"


class PreLogits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.model.forward_features(pixels)
        return self.model.forward_head(features, pre_logits=True), self.model.forward_head(features)


def configuration(architecture: str) -> dict[str, Any]:
    """What timm or the hub records about an architecture: its input, its layers' names and its classes."""
    source, name = timm.models.parse_model_name(architecture)
    if not source and not timm.is_model(name):
        raise InputError(f"timm has no architecture {name}{suggestion(name, timm.list_models())}")
    try:
        if source:
            return timm.models.load_model_config_from_hf(name)[0]
        return (timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()).to_dict()
    except Exception as error:  # The hub client's errors share no base class.
        raise InputError(f"cannot read the configuration of {architecture}: {error}") from None


def create(architecture: str, shape: tuple[int, int] | None, *, pretrained: bool, **options: Any) -> Any:
    if shape and configuration(architecture).get("fixed_input_size"):
        options["img_size"] = shape
    try:
        return timm.create_model(architecture, pretrained=pretrained, **options)
    except Exception as error:
        weights = " with pretrained weights" if pretrained else ""
        raise InputError(f"cannot build {architecture}{weights}: {error}") from None


def load(spec: ModelSpec) -> Network:
    architecture = spec.source
    own = configuration(architecture)
    first, last = (_first_name(own.get(layers)) for layers in ("first_conv", "classifier"))
    given, shape, channels = spec.input, spec.input.shape, own["input_size"][0]
    recorded: dict[str, Any] = {}
    notes: tuple[str, ...] = ()
    if spec.checkpoint:
        weights, recorded, notes = read_checkpoint(spec, [f"{first}.weight", f"{last}.weight"])
        check_architecture(spec, str(_known(own.get("architecture") or architecture)), recorded, _known)
        if evaluation := _evaluation_settings(recorded):
            tagged = str(recorded.get("model"))
            own = configuration(tagged) if timm.is_model(tagged) else own
            own |= timm.data.resolve_data_config(evaluation, pretrained_cfg=own)
            recorded |= {name: own[name] for name in ("input_size", "mean", "std")}
            del recorded["crop_pct"]  # It is applied, through timm's own transform.
        given, input_notes = agreed_input(spec, recorded)
        shape, notes = given.shape, notes + input_notes
        given = given.model_copy(update={"size": spec.input.size}) if evaluation else given
    classes = agreed_classes(spec, {"label_names": own.get("label_names")} | recorded)
    hidden_layer, options = last == AFTER_HIDDEN_LAYER, _build_options(spec, recorded)
    with seeded(spec.seed or 0):
        if spec.weights:
            weights = as_one_layer(weights, last) or weights
            outputs = _length(weights, last, axis=0) or len(classes)
            build = partial(create, architecture, shape, pretrained=False, num_classes=outputs, **options)
            model = build(in_chans=channels)
            # Some stems regroup pixels into channels, so it is the ratio to the usual width that tells.
            usual, found = (_length(each, first, axis=1) for each in (model.state_dict(), weights))
            if usual and found != usual and found * channels in (usual, 3 * usual):
                channels = found * channels // usual
                model = build(in_chans=channels)
            load_strictly(model, weights, f"{spec.checkpoint} does not fit {architecture}")
        else:
            # Asking timm for another number of classes would give a random classifier.
            outputs = own["num_classes"] if classes or hidden_layer else 0
            model = create(architecture, shape, pretrained=spec.pretrained, num_classes=outputs)

    identity = fingerprint(model.pretrained_cfg["architecture"], weights_fingerprint(model), *options.items())
    module: torch.nn.Module = PreLogits(model)
    if hidden_layer and outputs:
        module, identity = Headless(model, AFTER_HIDDEN_LAYER), fingerprint(identity, AFTER_HIDDEN_LAYER)
    settings = timm.data.resolve_data_config(pretrained_cfg=own)
    steps = timm.data.create_transform(**settings, normalize=False)
    steps.transforms.pop()  # The picture stays a picture, which is quicker than a tensor.
    geometry = OwnGeometry(steps, settings)
    return Network(
        module,
        Preprocessing(given, mean=own["mean"], std=own["std"], geometry=geometry, channels=channels),
        classes,
        identity,
        {"timm": timm.__version__},
        stateless=True,
        notes=notes,
    )


def downloads(spec: ModelSpec) -> list[str]:
    source, name = timm.models.parse_model_name(spec.source)
    if source:  # The hub holds its configuration, whatever its weights.
        return [HUB + name]
    if not spec.pretrained:
        return []
    own = configuration(spec.source)
    return [
        own.get("file") or (HUB + own["hf_hub_id"] if own.get("hf_hub_id") else torch_download(own["url"]))
    ]


def _known(name: str) -> str | None:
    """The architecture's present name, without the hub's prefix or the tag of its weights."""
    name = name.rpartition("/")[2]
    name = (timm.models.get_deprecated_models().get(name) or name).partition(".")[0]
    return name if timm.is_model(name) else None


def _evaluation_settings(recorded: dict[str, Any]) -> dict[str, Any]:
    """How the checkpoint's trainer prepared test pictures, in timm's words, if it records all of that."""
    if "crop_pct" not in recorded:
        return {}
    shape = Input(size=recorded_input(recorded).get("size")).shape
    size = {"input_size": (recorded.get("in_chans") or 3, *shape) if shape else None}
    if shape and "imagenet_default_mean_and_std" in recorded:  # ConvNeXt's trainer.
        imagenet = recorded["imagenet_default_mean_and_std"]
        crops = 32 < shape[0] < 384
        return size | {
            "mean": timm.data.IMAGENET_DEFAULT_MEAN if imagenet else timm.data.IMAGENET_INCEPTION_MEAN,
            "std": timm.data.IMAGENET_DEFAULT_STD if imagenet else timm.data.IMAGENET_INCEPTION_STD,
            "interpolation": "bicubic",
            "crop_pct": (recorded["crop_pct"] or timm.data.DEFAULT_CROP_PCT) if crops else 1.0,
            "crop_mode": "center" if crops else "squash",
        }
    # timm's trainer names every setting, and leaves empty those that are as published.
    if {"mean", "std"} <= recorded.keys() and (shape or "img_size" in recorded):
        given = [name for name in ("mean", "std") if recorded[name] is not None]
        return recorded | size | {name: np.ravel(recorded[name]).tolist() for name in given}
    return {}


def _build_options(spec: ModelSpec, recorded: dict[str, Any]) -> dict[str, Any]:
    """Options of timm's trainer that change what the same weights compute."""
    if changes := [name for name in recorded.get("model_kwargs") or () if "drop" not in name]:
        raise InputError(f"{spec.checkpoint} records changes to its architecture, {changes}: {PYTHON_ROUTE}")
    names = {"gp": "global_pool", "bn_eps": "bn_eps"}
    return {option: recorded[name] for name, option in names.items() if recorded.get(name)}


def _first_name(layers: str | Sequence[str] | None) -> str:
    return layers if isinstance(layers, str) else next(iter(layers or ()), "")


def _length(weights: Tensors, layer: str, axis: int) -> int:
    """The length of one axis of a layer's weight, or 0 where the checkpoint lacks the layer."""
    weight = weights.get(f"{layer}.weight")
    return 0 if weight is None or weight.ndim <= axis else weight.shape[axis]
