"""timm architectures, with a checkpoint, pretrained weights or random ones."""

import difflib
from typing import Any

import timm
import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.models.checkpoints import load_strictly, read_checkpoint
from fairfer_lib.models.network import Network, seeded, weights_fingerprint
from fairfer_lib.models.preprocessing import OwnGeometry, Preprocessing
from fairfer_lib.models.spec import ModelSpec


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
    with seeded(spec.seed or 0):
        if spec.checkpoint:
            weights = read_checkpoint(spec.checkpoint)
            channels = _length(weights, own["first_conv"], axis=1) or channels
            outputs = _length(weights, own["classifier"], axis=0) or len(classes)
            model = create(
                architecture, spec.input.shape, pretrained=False, num_classes=outputs, in_chans=channels
            )
            load_strictly(model, weights, f"{spec.checkpoint} does not fit {architecture}")
        else:
            # Asking timm for another number of classes would give a random classifier.
            outputs = own["num_classes"] if classes else 0
            model = create(architecture, spec.input.shape, pretrained=spec.pretrained, num_classes=outputs)
    if classes and len(classes) != outputs:
        raise InputError(f"{spec.describe()} has {outputs} outputs, but {len(classes)} classes are named")

    settings = timm.data.resolve_data_config(pretrained_cfg=own)
    geometry = OwnGeometry(timm.data.create_transform(**settings, normalize=False), settings)
    return Network(
        PreLogits(model),
        Preprocessing(spec.input, mean=own["mean"], std=own["std"], geometry=geometry, channels=channels),
        classes,
        fingerprint(model.pretrained_cfg["architecture"], weights_fingerprint(model)),
        {"timm": timm.__version__},
        stateless=True,
    )


def _length(weights: dict[str, torch.Tensor], layers: str | tuple[str, ...] | None, axis: int) -> int:
    """The length of one axis of a layer's weight, or 0 where the checkpoint lacks the layer."""
    layer = layers[0] if isinstance(layers, tuple | list) else layers
    weight = weights.get(f"{layer}.weight")
    return 0 if weight is None or weight.ndim <= axis else weight.shape[axis]
