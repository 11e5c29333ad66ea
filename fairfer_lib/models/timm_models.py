"""timm architectures, with a checkpoint, pretrained weights or random ones."""

import difflib
from collections.abc import Sequence
from functools import partial
from typing import Any

import timm
import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.models.checkpoints import Tensors, as_one_layer, load_strictly, read_checkpoint
from fairfer_lib.models.network import Headless, Network, seeded, weights_fingerprint
from fairfer_lib.models.preprocessing import OwnGeometry, Preprocessing
from fairfer_lib.models.spec import ModelSpec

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
        near = difflib.get_close_matches(name, timm.list_models(), n=1)
        raise InputError(f"timm has no architecture {name}" + (f" (did you mean {near[0]}?)" if near else ""))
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
    architecture = str(spec.architecture)
    own = configuration(architecture)
    classes = tuple(own.get("label_names") or ()) if spec.classes is None else spec.classes
    channels = own["input_size"][0]
    notes: tuple[str, ...] = ()
    hidden_layer = own.get("classifier") == AFTER_HIDDEN_LAYER
    with seeded(spec.seed or 0):
        if spec.checkpoint:
            first, last = (_first_name(own.get(layers)) for layers in ("first_conv", "classifier"))
            landmarks = [f"{first}.weight", f"{last}.weight"]
            weights, notes = read_checkpoint(spec.checkpoint, spec.checkpoint_key, landmarks)
            weights = as_one_layer(weights, last) or weights
            outputs = _length(weights, last, axis=0) or len(classes)
            build = partial(create, architecture, spec.input.shape, pretrained=False, num_classes=outputs)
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
            model = create(architecture, spec.input.shape, pretrained=spec.pretrained, num_classes=outputs)
    if classes and len(classes) != outputs:
        raise InputError(f"{spec.describe()} has {outputs} outputs, but {len(classes)} classes are named")

    identity = fingerprint(model.pretrained_cfg["architecture"], weights_fingerprint(model))
    module: torch.nn.Module = PreLogits(model)
    if hidden_layer and outputs:
        module, identity = Headless(model, AFTER_HIDDEN_LAYER), fingerprint(identity, AFTER_HIDDEN_LAYER)
    settings = timm.data.resolve_data_config(pretrained_cfg=own)
    geometry = OwnGeometry(timm.data.create_transform(**settings, normalize=False), settings)
    return Network(
        module,
        Preprocessing(spec.input, mean=own["mean"], std=own["std"], geometry=geometry, channels=channels),
        classes,
        identity,
        {"timm": timm.__version__},
        stateless=True,
        notes=notes,
    )


def _first_name(layers: str | Sequence[str] | None) -> str:
    return layers if isinstance(layers, str) else next(iter(layers or ()), "")


def _length(weights: Tensors, layer: str, axis: int) -> int:
    """The length of one axis of a layer's weight, or 0 where the checkpoint lacks the layer."""
    weight = weights.get(f"{layer}.weight")
    return 0 if weight is None or weight.ndim <= axis else weight.shape[axis]
