"""Image classifiers of the transformers library, from the hub or a folder."""

import json
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.models.checkpoints import refuse_faults
from fairfer_lib.models.network import ClassifierInput, Network, seeded, weights_fingerprint
from fairfer_lib.models.preprocessing import OwnGeometry, Preprocessing
from fairfer_lib.models.spec import Input, ModelSpec


def load(spec: ModelSpec) -> Network:
    source, classifiers = str(spec.transformers), transformers.AutoModelForImageClassification
    faults: Any = {}
    try:
        stored = transformers.PretrainedConfig.get_config_dict(source)[0]
        with seeded(spec.seed or 0):
            if spec.seed is None:
                model, faults = classifiers.from_pretrained(
                    source, output_loading_info=True, trust_remote_code=False
                )
            else:
                config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
                model = classifiers.from_config(config, trust_remote_code=False)
    except Exception as error:  # The hub client's errors share no base class.
        raise InputError(f"cannot load {source} as a transformers image classifier: {error}") from None
    # transformers only warns of a missing layer, and leaves it random.
    refuse_faults(
        {fault: sorted(faults.get(f"{fault}_keys", ())) for fault in ("missing", "unexpected")},
        f"the weights of {source} do not fit {type(model).__name__}",
    )
    own_classes = (
        tuple(name for _, name in sorted(model.config.id2label.items())) if spec.seed is None else ()
    )
    settings = {key: value for key, value in stored.items() if not key.startswith("_")}
    return Network(
        ClassifierInput(model.float()),
        _preprocessing(source, spec.input, getattr(model.config, "num_channels", 3)),
        own_classes if spec.classes is None else spec.classes,
        fingerprint(settings, weights_fingerprint(model)),
        {"transformers": transformers.__version__},
    )


def _preprocessing(source: str, given: Input, channels: int) -> Preprocessing:
    if None not in (given.size, given.mean, given.std):
        return Preprocessing(given, channels=channels)
    advice = "Give 'input' a size, a mean and a std"
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{source} has no image processor that can be loaded. {advice}. {error}") from None

    def process(image: Image.Image, **options: bool) -> torch.Tensor:
        return processor(image, return_tensors="pt", **options)["pixel_values"][0].float()

    geometry = OwnGeometry(
        lambda image: process(image, do_rescale=False, do_normalize=False).round().clamp(0, 255),
        json.loads(processor.to_json_string()),
    )
    scale = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    mean, std = (
        (processor.image_mean, processor.image_std) if getattr(processor, "do_normalize", 0) else (0, 1)
    )
    own: dict[str, Any] = {"mean": np.divide(mean, scale), "std": np.divide(std, scale), "geometry": geometry}

    # A few processors have further steps, which must not be skipped unnoticed.
    swatch, copy = Image.new("RGB", (64, 64), (200, 120, 40)), Preprocessing(Input(), **own)
    pixels = torch.from_numpy(copy.resize(swatch)).permute(2, 0, 1)
    if not torch.allclose(copy.normalise(pixels[None])[0], process(swatch), atol=1e-3):
        raise InputError(f"the image processor of {source} does more than resize and normalise. {advice}")
    return Preprocessing(given, channels=channels, **own)
