"""Models whose outputs are not just the classes, or that were exported in training mode."""

import collections

import numpy as np
import pytest
import timm
import torch
from torch import nn

import fairfer_lib
from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import ModelSpec

CLASSES = ["anger", "happiness", "sadness"]
INPUT = {"size": 32, "mean": 0.4, "std": 0.3}
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


class Net(nn.Module):
    """``hidden`` is the mean of each channel, and ``head`` reads the strongest, which is the expression."""

    def __init__(self, ending, before=nn.Identity):
        super().__init__()
        self.ending, self.before = ending, before() if isinstance(before, type) else before
        self.head, self.red, self.aside, self.other = (nn.Linear(3, n, bias=False) for n in (3, 1, 3, 3))
        self.head.weight.data = torch.eye(3)
        self.red.weight.data = torch.tensor([[0.2, -0.1, -0.1]])  # A logit that stays within (-1, 1).
        self.other.weight.data = -torch.eye(3)

    def forward(self, pixels):
        return self.ending(self, self.before(pixels).mean((2, 3)))


def plain(net, hidden):
    return net.head(hidden)


def as_module(images, net, folder, **keys):
    return fairfer_lib.embed(images, net, **INPUT, **keys)


def as_onnx(images, net, folder, names=None, training=False, batch=None, **keys):
    pytest.importorskip("onnxruntime")
    torch.onnx.export(
        net,
        torch.randn(batch or 2, 3, 32, 32),
        folder / "model.onnx",
        dynamo=False,
        input_names=["x"],
        output_names=names,
        dynamic_axes=None if batch else {"x": {0: "n"}},
        training=torch.onnx.TrainingMode.TRAINING if training else torch.onnx.TrainingMode.EVAL,
        do_constant_folding=False,
    )
    return embed(images, ModelSpec(onnx=folder / "model.onnx", input=INPUT, **keys))


def assert_right(table, pixels, predictions=None):
    np.testing.assert_allclose(table.embeddings, pixels.mean((2, 3)), atol=1e-5)
    assert table.table["prediction"].tolist() == (predictions or CLASSES * 16)


RED = ["red", "other", "other"] * 16
SURE = torch.tensor([15.0, 0, 0])
each_kind = pytest.mark.parametrize("run", [as_module, as_onnx])


@pytest.mark.parametrize(
    ("layer", "batch", "cause"),
    [
        (nn.BatchNorm2d(3), None, "training mode"),
        (nn.BatchNorm2d(3), 1, "training mode"),
        (nn.Dropout(), 1, "random"),
    ],
)
def test_onnx_exported_in_training_mode_is_refused(images, pixels, tmp_path, layer, batch, cause):
    net = Net(plain, layer)
    assert_right(as_onnx(images, net, tmp_path, batch=batch, classes=CLASSES), pixels)
    with pytest.raises(InputError, match=cause):
        as_onnx(images, net, tmp_path, training=True, batch=batch, classes=CLASSES)


def test_class_scores_that_are_nan_for_some_image_are_refused(images, tmp_path):
    """Only a picture as green as the real ones makes this score NaN, so no trial on made-up ones shows it."""
    net = Net(lambda net, x: net.head(x) + (0.8 - x[:, 1:2] + x[:, :1]).sqrt() * 1e-6)
    assert len(as_module(images.select([0, 2]), net, tmp_path, classes=CLASSES)) == 2
    with pytest.raises(InputError, match="NaN or infinite class scores"):
        as_module(images, net, tmp_path, classes=CLASSES)


def test_a_checkpoint_whose_head_is_nan_is_refused(images, spec, model):
    torch.save(model.state_dict() | {"fc.bias": torch.tensor([0, torch.nan, 0])}, spec.checkpoint)
    with pytest.raises(InputError, match="NaN"):
        embed(images, spec)


def test_a_class_that_a_model_rules_out_is_no_fault(images, tmp_path):
    net = Net(lambda net, x: net.head(x) + torch.tensor([0, 0, -torch.inf], device=x.device))
    assert set(as_module(images, net, tmp_path, classes=CLASSES).table["prediction"]) == set(CLASSES[:2])


def test_a_dynamically_quantised_graph_is_not_mistaken_for_training_mode(images, tmp_path):
    as_onnx(images, nn.Sequential(nn.Flatten(), nn.Linear(3072, 4), nn.ReLU(), nn.Linear(4, 3)), tmp_path)
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(tmp_path / "model.onnx", tmp_path / "small.onnx")
    spec = ModelSpec(onnx=tmp_path / "small.onnx", input=INPUT, embedding="/2/Relu_output_0", classes=CLASSES)
    assert embed(images, spec).embeddings.shape == (48, 4)


def two_heads(net, hidden):
    return net.head(hidden), net.other(net.aside(hidden))


@each_kind
def test_two_heads_are_never_chosen_between_by_chance(run, images, pixels, tmp_path):
    names, first, second = ({"names": ["face", "mouth"]}, "face", "mouth") if run is as_onnx else ({}, 0, 1)
    with pytest.raises(InputError, match=rf"several outputs: {first} \(3 wide\), {second} \(3 wide\)"):
        run(images, Net(two_heads), tmp_path, classes=CLASSES, **names)
    with pytest.raises(InputError, match="no output named absent"):
        run(images, Net(two_heads), tmp_path, classes=CLASSES, output="absent", **names)
    net = Net(two_heads)
    chosen, other = (
        run(images, net, tmp_path, classes=CLASSES, output=one, **names) for one in (first, second)
    )
    assert_right(chosen, pixels)
    np.testing.assert_allclose(other.embeddings, net.aside(pixels.mean((2, 3))).detach(), atol=1e-5)


@each_kind
@pytest.mark.parametrize(
    "ending",
    [
        lambda net, x: (net.head(x), net.red(net.aside(x))),
        lambda net, x: {"features": x.repeat(1, 9), "logits": net.head(x)},
        lambda net, x: collections.namedtuple("Out", "p logits top")(
            (y := net.head(x)).softmax(1), y, y.argmax(1)
        ),
    ],
)
def test_the_only_output_that_can_be_meant_needs_no_name(run, images, pixels, tmp_path, ending):
    assert_right(run(images, Net(ending), tmp_path, classes=CLASSES), pixels)


@each_kind
@pytest.mark.parametrize("squash", [torch.sigmoid, lambda x: x, lambda x: x.sigmoid().squeeze(1)])
def test_one_output_is_a_probability_or_a_logit(run, images, pixels, tmp_path, squash):
    net = Net(lambda net, x: squash(net.red(x)))
    table = run(images, net, tmp_path, classes=["other", "red"])
    assert_right(table, pixels, RED)
    assert "read as red over" in table.notes[-1]
    strict = run(images, net, tmp_path, classes=["other", "red"], output={"threshold": 0.99})
    assert set(strict.table["prediction"]) == {"other"}


def test_one_output_on_an_unknown_scale_is_asked_about(images, tmp_path):
    with pytest.raises(InputError, match="threshold"):
        as_module(images, Net(lambda net, x: 100 * net.red(x).sigmoid()), tmp_path, classes=["other", "red"])


@each_kind
def test_valence_and_arousal_never_compete_with_expressions(run, images, pixels, tmp_path):
    net = Net(plain)
    net.head = nn.Linear(3, 5)
    net.head.weight.data, net.head.bias.data = torch.eye(5, 3).roll(2, 0), torch.tensor([9.0, 9, 0, 0, 0])
    with pytest.raises(InputError, match=r"5 outputs, but 3 classes.*columns"):
        run(images, net, tmp_path, classes=CLASSES)
    with pytest.raises(InputError, match="from 0 to 4"):
        run(images, net, tmp_path, classes=CLASSES, output={"columns": [3, 4, 5]})
    assert_right(run(images, net, tmp_path, classes=CLASSES, output={"columns": [2, 3, 4]}), pixels)
    assert_right(run(images, net, tmp_path, classes=["Valence", "arousal", *CLASSES]), pixels)


def test_a_sure_head_is_not_taken_for_the_probabilities_of_another(images, tmp_path):
    net = Net(lambda net, x: ((net.head(x) + SURE).softmax(1), net.other(x) + 2 * SURE))
    with pytest.raises(InputError, match="several outputs"):
        as_module(images, net, tmp_path, classes=CLASSES)


def test_joined_heads_give_the_embedding_of_the_one_that_is_meant(images, pixels, tmp_path):
    net = Net(lambda net, x: torch.cat(two_heads(net, x), 1))
    assert_right(as_module(images, net, tmp_path, classes=CLASSES, output={"columns": range(3)}), pixels)


@torch.no_grad()
def test_a_checkpoint_with_one_output_or_with_more(images, spec, model, pixels):
    scores = model(pixels)
    for outputs, keys, expected in [
        (3, {"output": {"columns": [2, 0]}}, scores[:, 0] > scores[:, 2]),
        (1, {}, scores[:, 0] > 0),
    ]:
        weights = model.state_dict()
        torch.save(
            weights | {name: weights[name][:outputs] for name in ("fc.weight", "fc.bias")}, spec.checkpoint
        )
        narrowed = ModelSpec(**spec.model_dump() | {"classes": ["low", "high"]} | keys)
        assert embed(images, narrowed).table["prediction"].eq("high").tolist() == expected.tolist()


def test_keras_heads_sigmoids_and_training_mode(images, pixels, tmp_path):
    keras = pytest.importorskip("fairfer_lib.models.loaders.keras_models", exc_type=ModuleNotFoundError).keras
    layers, picture = keras.layers, keras.Input((32, 32, 3))

    def dense(name, weights, activation=None):
        start = keras.initializers.Constant(0)
        layer = layers.Dense(len(weights[0]), activation, False, start, name=name)
        layer.build((None, 3))
        layer.set_weights([np.array(weights)])
        return layer

    def run(outputs, **keys):
        keras.Model(picture, outputs).save(tmp_path / "model.keras")
        return embed(images, ModelSpec(keras=tmp_path / "model.keras", input=INPUT, **keys))

    hidden = layers.GlobalAveragePooling2D()(picture)
    heads = [
        dense("face", np.eye(3), "softmax")(hidden),
        layers.Dense(3, name="mouth")(layers.Dense(4)(hidden)),
    ]
    with pytest.raises(InputError, match=r"face \(3 wide\), mouth \(3 wide\)"):
        run(heads, classes=CLASSES)
    for choice in "face", 0:
        assert_right(run(heads, classes=CLASSES, output=choice), pixels)
    assert_right(run([heads[0], layers.Dense(2)(layers.Dense(4)(hidden))], classes=CLASSES), pixels)
    control = ModelSpec(keras=tmp_path / "model.keras", input=INPUT, classes=CLASSES).untrained(0)
    assert embed(images, control).embeddings.shape == (48, 3)
    for layer, cause in (layers.Dropout(0.2), "at random"), (layers.BatchNormalization(), "training mode"):
        with pytest.raises(InputError, match=cause):
            run(layers.Dense(3)(layer(hidden, training=True)), classes=CLASSES)
    for activation in "sigmoid", None:
        red = dense("red", [[0.2], [-0.1], [-0.1]], activation)(hidden)
        assert_right(run(red, classes=["other", "red"]), pixels, RED)


def test_gcvit_is_not_mistaken_for_training_mode(images, pixels):
    torch.manual_seed(0)
    model = timm.models.gcvit.GlobalContextVit(
        img_size=64, num_classes=3, embed_dim=8, depths=(2, 2), num_heads=(1, 1), window_size=(4, 4)
    ).eval()
    for name, weight in model.named_parameters():
        weight.data *= 20 if "qkv.weight" in name or "attn.proj.weight" in name else 1
    net = nn.Sequential(nn.Upsample(64), model)
    few = images.select(range(4))
    with torch.no_grad():
        alone = torch.cat([net(picture[None]) for picture in pixels[:4]])
        assert not torch.allclose(net(pixels[:4]), alone, atol=1e-4)
        found = model.head.fc(torch.tensor(fairfer_lib.embed(few, net, **INPUT, classes=CLASSES).embeddings))
    torch.testing.assert_close(found, alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "classes", [{"sadness": 2, "anger": 0, "happiness": 1}, {2: "sadness", 0: "anger", 1: "happiness"}]
)
@each_kind
def test_classes_may_be_a_mapping(run, images, pixels, tmp_path, classes):
    assert_right(run(images, Net(plain), tmp_path, classes=classes), pixels)


@pytest.mark.parametrize("keys", [{"classes": set(CLASSES)}, {"classes": "sad"}, {"mean": {0.1, 0.2, 0.3}}])
def test_a_set_or_a_bare_name_is_refused(images, keys):
    with pytest.raises(InputError, match=r"is a set|two or more names"):
        fairfer_lib.embed(images, Net(plain), **INPUT | keys)
