"""Keras files, against what Keras itself computes."""

import inspect
import random

import numpy as np
import pytest
import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.data.sources.models import MINI_XCEPTION
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import ModelSpec, read_model_file
from fairfer_lib.models.training.train import parameter_count

CLASSES = ["anger", "happiness", "sadness"]
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def keras():
    return pytest.importorskip("fairfer_lib.models.loaders.keras_models", exc_type=ModuleNotFoundError).keras


def saved(keras, path, *layers, **keys):
    model = keras.Sequential([keras.Input((32, 32, 3)), *layers])
    model.save(path)
    return model, ModelSpec(keras=path, classes=CLASSES, input={"mean": 0.4, "std": 0.3}, **keys)


def answer(model, pixels):
    with torch.no_grad():
        return model(pixels.permute(0, 2, 3, 1)).numpy()


@pytest.mark.parametrize("name", ["model.h5", "model.hdf5", "model.keras"])
def test_a_dense_head_inside_a_nested_model(keras, images, pixels, tmp_path, name):
    layers = keras.layers
    body = [layers.Conv2D(4, 3, strides=4), layers.BatchNormalization(), layers.Flatten()]
    hidden, last = layers.Dense(6, "tanh"), layers.Dense(3, "softmax")
    head = keras.Sequential([keras.Input((256,)), hidden, layers.Dropout(0.5), last])
    model, spec = saved(keras, tmp_path / name, *body, head)
    table = embed(images, spec)
    np.testing.assert_allclose(table.embeddings, answer(keras.Sequential([*body, hidden]), pixels), atol=1e-5)
    assert table.table["prediction"].tolist() == [CLASSES[one] for one in answer(model, pixels).argmax(1)]
    assert not table.notes
    assert parameter_count(spec) == model.count_params()


def test_without_a_dense_head_the_last_convolutions_input_is_averaged(keras, images, pixels, tmp_path):
    layers = keras.layers
    first, second = layers.Conv2D(4, 3, name="first"), layers.SeparableConv2D(5, 3, activation="relu")
    ending = [layers.Conv2D(3, 3, name="scores"), layers.GlobalAveragePooling2D(), layers.Softmax()]
    _, spec = saved(keras, tmp_path / "model.h5", first, second, *ending)
    for named, body in ((None, [first, second]), ("first", [first])):
        table = embed(images, spec.model_copy(update={"embedding": named}))
        expected = answer(keras.Sequential(body), pixels).mean((1, 2))
        np.testing.assert_allclose(table.embeddings, expected, atol=1e-5)
    assert "input of the layer scores, averaged" in embed(images, spec).notes[0]
    with pytest.raises(InputError, match=r"no layer named absent.*scores"):
        embed(images, spec.model_copy(update={"embedding": "absent"}))


def test_untrained_weights_follow_the_seed_alone(keras, images, tmp_path, monkeypatch):
    layers = [keras.layers.Conv2D(4, 3, strides=8), keras.layers.Flatten(), keras.layers.Dense(3)]
    _, spec = saved(keras, tmp_path / "model.keras", *layers)
    state = random.getstate()
    own, first, other = (embed(images, one).embeddings for one in (spec, *map(spec.untrained, (0, 1))))
    assert random.getstate() == state
    assert not np.allclose(first, other) and not np.allclose(first, own)
    monkeypatch.setenv("FAIRFER_CACHE", str(tmp_path / "another"))
    random.random()
    np.testing.assert_array_equal(embed(images, spec.untrained(0)).embeddings, first)


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_the_device_that_keras_would_choose_plays_no_part(keras, images, tmp_path, monkeypatch, name):
    """Keras moves every tensor to a GPU where there is one. Here, torch's meta device stands for it."""
    layers = keras.layers
    body = [layers.Rescaling(2), layers.Normalization(mean=0.5, variance=2), layers.Conv2D(4, 3, strides=8)]
    head = [layers.BatchNormalization(), layers.Flatten(), layers.Dropout(0.5), layers.Dense(1, "sigmoid")]
    _, spec = saved(keras, tmp_path / name, *body, *head)
    spec = spec.model_copy(update={"classes": ("no_smile", "smile")})
    expected = [embed(images, each).embeddings for each in (spec, spec.untrained(0))]
    monkeypatch.setenv("FAIRFER_CACHE", str(tmp_path / "another"))
    monkeypatch.setattr(inspect.getmodule(keras.src.backend.device_scope), "DEFAULT_DEVICE", "meta")
    assert keras.ops.ones(1).is_meta
    np.testing.assert_array_equal(
        [embed(images, each).embeddings for each in (spec, spec.untrained(0))], expected
    )


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_code_in_a_file_is_not_run(keras, images, tmp_path, capsys, name):
    talking = keras.Sequential([keras.layers.Lambda(lambda x: print("it ran") or x)])
    _, spec = saved(keras, tmp_path / name, talking)
    assert "it ran" in capsys.readouterr().out
    with pytest.raises(InputError, match=r"holds code \(a Lambda layer\)"):
        embed(images, spec)
    assert "it ran" not in capsys.readouterr().out


def test_files_that_cannot_serve_say_why(keras, images, tmp_path):
    class Own(keras.layers.Identity):
        pass

    model, spec = saved(keras, tmp_path / "own.keras", keras.layers.Dense(3), Own())
    model.save_weights(tmp_path / "only.weights.h5")
    torch.save({}, tmp_path / "torch.h5")
    (tmp_path / "renamed.h5").write_bytes(spec.keras.read_bytes())
    for name, cause in {
        "own.keras": "Keras cannot load.*'Own'",
        "only.weights.h5": "holds no architecture",
        "torch.h5": "It is a PyTorch checkpoint",
        "renamed.h5": "to end in .keras",
    }.items():
        with pytest.raises(InputError, match=cause):
            embed(images, spec.model_copy(update={"keras": tmp_path / name}))


@pytest.mark.slow
@pytest.mark.parametrize(("resize", "gaps"), [("opencv", [0.058, -0.074]), ("bilinear", [0.036, -0.065])])
def test_mini_xception_has_its_known_gaps(keras, real_faces, tmp_path, resize, gaps):
    """The female minus male true-positive rates were computed independently, from the makers' file."""
    pytest.importorskip("cv2")
    (file,), (model_file, weights) = MINI_XCEPTION.files, MINI_XCEPTION.outputs
    MINI_XCEPTION.prepare({file.name: real_faces / weights}, tmp_path)  # As "fairfer get" does.
    model_file = tmp_path / model_file
    model_file.write_text(model_file.read_text().replace("opencv", resize))
    faces = embed(read_dataset(real_faces / "lfw_smile"), read_model_file(model_file))
    table = faces.table
    correct = (table["prediction"] == "happiness") == (table["expression"] == "smile")
    rates = correct.groupby([table["gender"], table["expression"]]).mean()
    assert (rates["female"] - rates["male"])[["smile", "no_smile"]].tolist() == pytest.approx(gaps, abs=0.005)
    assert faces.embeddings.shape == (3892, 128)
