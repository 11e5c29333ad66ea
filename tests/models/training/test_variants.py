"""The benchmark's encoders: variants of one network under its own head."""

import numpy as np
import pytest
import timm
import torch

from fairfer_lib.core.pictures import pictures_in
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import ModelSpec
from fairfer_lib.models.training.variants import Variants, last_layer


@pytest.mark.parametrize(("architecture", "last_stages"), [("test_resnet", 1), ("test_vit", 2)])
def test_variants_start_afresh_from_the_network_and_learn_under_its_head(
    images, tmp_path, architecture, last_stages
):
    torch.manual_seed(0)
    size = {"img_size": 32} if "vit" in architecture else {}
    torch.save(timm.create_model(architecture, num_classes=3, **size).state_dict(), tmp_path / "own.pt")
    reading = {"size": 32, "mean": 0.5, "std": 0.5}
    spec = ModelSpec(
        architecture=architecture, checkpoint=tmp_path / "own.pt", classes=[*"abc"], input=reading
    )
    pictures, own = pictures_in(images.table), embed(images, spec)
    weights, intercepts = last_layer(spec)
    named = np.array([*"abc"])[(own.embeddings @ weights + intercepts).argmax(axis=1)]
    assert named.tolist() == own.table["prediction"].tolist()

    variants = Variants(spec, pictures, pictures, np.array([False, True, False]), last_stages)
    batches = np.arange(48).reshape(4, 12)
    always, never, again = (
        variants.embeddings_after(batches, np.full((4, 12), shows), 0) for shows in (True, False, True)
    )
    margins = [(each @ weights @ [-0.5, 1, -0.5]).mean() for each in (always, never)]
    assert np.array_equal(always, again) and margins[0] > margins[1]
    untouched = variants.embeddings_after(batches[:0], np.empty((0, 12), bool), 0)
    np.testing.assert_allclose(untouched, own.embeddings, atol=1e-4)
