"""Image classifiers and zero-shot models of the transformers library, from the hub or a folder."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.core.network import Network, seeded, weights_fingerprint
from fairfer_lib.core.preprocessing import OwnGeometry, Preprocessing
from fairfer_lib.models.heads import tapped
from fairfer_lib.models.loaders import zero_shot
from fairfer_lib.models.loaders.checkpoints import refuse_faults
from fairfer_lib.models.loaders.downloads import HUB
from fairfer_lib.models.loaders.file_kinds import PYTORCH, SAFETENSORS, require_kind
from fairfer_lib.models.loaders.recorded import agreed_classes
from fairfer_lib.models.spec import Input, ModelSpec


def load(spec: ModelSpec) -> Network:
    stored = _configuration(spec.source)
    module: torch.nn.Module
    if zero_shot.has_text_encoder(stored):
        if spec.classes != () and not spec.prompts and spec.seed is None:
            raise InputError(
                f"{spec.source} has no classifier. Give each class a text, as in 'prompts: {{happy: a happy "
                "face, sad: a sad face}', or write 'classes: []' for its embeddings alone"
            )
        model = _model(spec, transformers.AutoModel)
        module = zero_shot.ImageEncoder(model)
        classes: tuple[str, ...] = ()
        weights = weights_fingerprint(module)
    else:
        model = _model(spec, transformers.AutoModelForImageClassification)
        # A distilled model also returns the two sets of scores whose mean is its answer.
        model.register_forward_hook(lambda _, __, output: output.logits)
        module = tapped(model)
        classes = agreed_classes(spec, {"id2label": model.config.id2label})
        weights = weights_fingerprint(model)
    settings = {key: value for key, value in stored.items() if not key.startswith("_")}
    return Network(
        module,
        _preprocessing(spec.source, spec.input, getattr(model.config, "num_channels", 3)),
        classes,
        fingerprint(settings, weights),
        {"transformers": transformers.__version__},
    )


def embed_prompts(spec: ModelSpec) -> np.ndarray:
    stored = _configuration(spec.source)
    if not zero_shot.has_text_encoder(stored):
        found = next(iter(stored.get("architectures") or ()), stored.get("model_type"))
        raise InputError(
            f"'prompts' needs the text encoder of a CLIPModel or SiglipModel, and {spec.source} is a {found}"
        )
    return zero_shot.encode_prompts(_model(spec, transformers.AutoModel), spec.source, spec.prompts)


def downloads(spec: ModelSpec) -> list[str]:
    return [] if Path(spec.source).is_dir() else [HUB + spec.source]


@contextmanager
def _loading(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub client's errors share no base class.
        for pattern in ("model*.safetensors", "pytorch_model*.bin"):
            for weights in Path(source).glob(pattern):
                require_kind(weights, "checkpoint", PYTORCH, SAFETENSORS)
        raise InputError(f"cannot load {source} as a transformers image classifier: {error}") from None


def _configuration(source: str) -> dict[str, Any]:
    with _loading(source):
        stored = transformers.PretrainedConfig.get_config_dict(source)[0]
        if not stored:
            raise FileNotFoundError("it has no config.json")
    return stored


def _model(spec: ModelSpec, auto_class: Any) -> Any:
    """The model in float32, with all of its weights or with random ones."""
    source = spec.source
    faults: Any = {}
    with _loading(source), seeded(spec.seed or 0):
        if spec.seed is None:
            model, faults = auto_class.from_pretrained(
                source, output_loading_info=True, trust_remote_code=False
            )
        else:
            config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
            model = auto_class.from_config(config, trust_remote_code=False)
    if "spatial_shapes" in inspect.signature(model.forward).parameters:
        raise InputError(
            f"{source} takes patches of any proportions (NaFlex), not images of one size. Compute its "
            "embeddings yourself, and audit those"
        )
    # transformers only warns of a missing layer, and leaves it random.
    missing, unexpected = (sorted(faults.get(f"{fault}_keys", ())) for fault in ("missing", "unexpected"))
    headless = {name.rpartition(".")[0] for name in missing} in ({"classifier"}, {"classifier.1"})
    if headless and spec.classes == ():
        # A bare encoder: the embedding is taken before the one layer that is random.
        missing, unexpected = [], [name for name in unexpected if "pooler." not in name]
    advice = " (for an encoder with no classifier, write 'classes: []')" if headless and missing else ""
    refuse_faults(
        {"missing": missing, "unexpected": unexpected},
        f"the weights of {source} do not fit {type(model).__name__}{advice}",
    )
    return model.float()


def _preprocessing(source: str, given: Input, channels: int) -> Preprocessing:
    if not given.lacking:
        return Preprocessing(given, channels=channels)
    advice = "Give 'input' a size, a mean and a std"
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{source} has no image processor that can be loaded. {advice}. {error}") from None

    def process(image: Image.Image) -> torch.Tensor:
        return processor(image, return_tensors="pt")["pixel_values"][0].float()

    # Processors rescale and normalise in many ways, so the map from bytes to numbers is measured.
    swatch = (200, 120, 40)
    black, white, coloured = (
        process(Image.new("RGB", (64, 64), fill)) for fill in ("black", "white", swatch)
    )
    if black.ndim != 3 or len(black) != 3:
        raise InputError(f"the image processor of {source} does not return an RGB image. {advice}")
    low, high = (ends.flatten(1).median(1).values.double() for ends in (black, white))

    def as_bytes(numbers: torch.Tensor) -> torch.Tensor:
        return 255 * (numbers - low.view(3, 1, 1)) / (high - low).view(3, 1, 1)

    # A few have further steps, which must not be skipped unnoticed.
    if not torch.allclose(as_bytes(coloured).flatten(1).median(1).values, low.new_tensor(swatch), atol=0.1):
        raise InputError(f"the image processor of {source} does more than resize and normalise. {advice}")
    geometry = OwnGeometry(
        lambda image: as_bytes(process(image)).round().clamp(0, 255), json.loads(processor.to_json_string())
    )
    measured = (-low / (high - low)).numpy(), (1 / (high - low)).numpy()
    mean, std = _stated(processor, measured)
    return Preprocessing(given, channels=channels, mean=mean, std=std, geometry=geometry)


def _stated(processor: Any, measured: tuple[np.ndarray, np.ndarray]) -> tuple[Any, Any]:
    """The processor's own mean and std where they are the measured ones, which carry rounding errors."""
    scale = 255 * (processor.rescale_factor if getattr(processor, "do_rescale", False) else 1)
    normalises = getattr(processor, "do_normalize", False)
    mean, std = (processor.image_mean, processor.image_std) if normalises else (0, 1)
    stated = np.divide(mean, scale), np.divide(std, scale)
    return stated if all(map(partial(np.allclose, atol=1e-5), stated, measured)) else measured
