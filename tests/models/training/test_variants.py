"""The planted run's models: many variants of one network."""

import numpy as np
import pytest

from fairfer_lib.core.pictures import pictures_in
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import ModelSpec
from fairfer_lib.models.training.variants import Variants

ROWS = np.arange(48)


def check_variants(images, spec, last_stages):
    variants = Variants(spec, pictures_in(images.table), last_stages)
    assert variants.features.shape[1:] != (3, 32, 32)
    before = variants.embed(ROWS).numpy()
    np.testing.assert_allclose(before, embed(images, spec).embeddings, atol=1e-4)
    batches = ROWS.reshape(4, 12)
    (first, scores), (second, _) = (variants.fit(batches, batches % 3, ROWS, 0) for _ in range(2))
    assert np.array_equal(first, second) and not np.allclose(first, before, atol=1e-4)
    assert scores.shape == (48, 3) and np.allclose(np.exp(scores).sum(axis=1), 1)


@pytest.mark.parametrize(("architecture", "last_stages"), [("test_resnet", 1), ("test_vit", 2)])
def test_the_two_parts_make_the_network_and_each_variant_starts_afresh(images, architecture, last_stages):
    spec = ModelSpec(architecture=architecture, seed=0, classes=(), input={"size": 32})
    check_variants(images, spec, last_stages)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_keras_network_stays_on_the_cpu_where_keras_would_choose_another_device(images, tmp_path):
    keras = pytest.importorskip("fairfer_lib.models.loaders.keras_models", exc_type=ModuleNotFoundError).keras
    layers, pixels = keras.layers, keras.Input((32, 32, 3))
    features = layers.Conv2D(4, 4, strides=4)(pixels)
    for _ in range(2):
        features = layers.Add()([features, layers.Conv2D(4, 1, activation="relu")(features)])
    scores = layers.GlobalAveragePooling2D()(layers.Conv2D(3, 1)(features))
    keras.Model(pixels, scores).save(tmp_path / "residual.keras")
    spec = ModelSpec(keras=tmp_path / "residual.keras", classes=[*"abc"], input={"mean": 0.4, "std": 0.3})
    with keras.device("meta"):  # As it chooses MPS or CUDA, where there is one.
        check_variants(images, spec, 1)
