"""Image processors and encoders of the transformers library that differ from the usual."""

import numpy as np
import pytest
import torch
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import ModelSpec

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return ModelSpec(transformers=str(folder))


def inputs(processor, images):
    return processor([Image.open(path) for path in images.table["path"]], return_tensors="pt")


@torch.no_grad()
def test_a_timm_wrapper(transformers, images, tmp_path):
    if not hasattr(transformers, "TimmWrapperConfig"):
        pytest.skip("this version of transformers has no timm wrapper")
    own = {"input_size": [3, 32, 32], "mean": [0.3, 0.4, 0.5], "std": [0.2, 0.3, 0.4], "crop_pct": 0.9}
    config = transformers.TimmWrapperConfig(architecture="test_resnet", num_labels=3, pretrained_cfg=own)
    model = transformers.TimmWrapperForImageClassification(config).eval()
    spec = saved(tmp_path / "model", model)
    pixels = inputs(transformers.AutoImageProcessor.from_pretrained(spec.transformers), images)[
        "pixel_values"
    ]
    expected = model.timm_model.forward_head(model.timm_model.forward_features(pixels), pre_logits=True)
    np.testing.assert_allclose(embed(images, spec).embeddings, expected, atol=1e-4)


@pytest.mark.parametrize("offset", [False, True])
@torch.no_grad()
def test_a_processor_that_normalises_twice(transformers, images, tmp_path, offset):
    config = transformers.ViTConfig(image_size=32, intermediate_size=16, initializer_range=0.3, **SIZES)
    model = transformers.ViTForImageClassification(config).eval()
    processor = transformers.EfficientNetImageProcessor(
        size={"height": 32, "width": 32}, rescale_offset=offset
    )
    expected = model.vit(**inputs(processor, images)).last_hidden_state[:, 0]
    found = embed(images, saved(tmp_path / "model", model, processor)).embeddings
    np.testing.assert_allclose(found, expected, atol=1e-4)


@torch.no_grad()
def test_a_bare_encoder(transformers, images, tmp_path):
    model = transformers.Dinov2Model(transformers.Dinov2Config(image_size=32, **SIZES)).eval()
    processor = transformers.BitImageProcessor(size={"shortest_edge": 36}, crop_size=32)
    spec = saved(tmp_path / "model", model, processor)
    with pytest.raises(InputError, match=r"classes: \[\]"):
        embed(images, spec)
    tokens = model(**inputs(processor, images)).last_hidden_state
    table = embed(images, spec.model_copy(update={"classes": ()}))
    np.testing.assert_allclose(
        table.embeddings, torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1), atol=1e-4
    )
    assert "prediction" not in table.table

    (tmp_path / "model" / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="Git LFS pointer"):
        embed(images, spec)


def test_what_cannot_be_copied_is_refused_by_name(transformers, images, tmp_path):
    if not hasattr(transformers, "Siglip2Config"):
        pytest.skip("this version of transformers has no SigLIP 2")
    config = transformers.Siglip2Config(vision_config=SIZES | {"intermediate_size": 16, "num_patches": 16})
    parts = transformers.Siglip2ForImageClassification(config), transformers.Siglip2ImageProcessor()
    with pytest.raises(InputError, match="NaFlex"):
        embed(images, saved(tmp_path / "patches", *parts))
    model = transformers.ViTForImageClassification(transformers.ViTConfig(intermediate_size=16, **SIZES))
    with pytest.raises(InputError, match="does more than resize and normalise"):
        embed(images, saved(tmp_path / "blue first", model, transformers.MobileViTImageProcessor()))
