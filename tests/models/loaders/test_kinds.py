"""Each kind of model, against what its own library computes."""

import json
from functools import partial

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import fairfer_lib
from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib.data.embedding_table import read_embedding_table
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.loaders.kinds import load_network
from fairfer_lib.models.spec import Input, ModelSpec, read_model_file
from fairfer_lib.models.training.train import parameter_count

CLASSES = np.array(["anger", "happiness", "sadness"])
INPUT = {"size": 32, "mean": 0.4, "std": 0.3}
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")


def assert_matches(table, model, pixels):
    with torch.no_grad():
        expected = model.forward_head(model.forward_features(pixels), pre_logits=True)
        predicted = model(pixels).argmax(1).numpy()
    np.testing.assert_allclose(table.embeddings, expected, atol=1e-5)
    assert table.table["prediction"].tolist() == CLASSES[predicted].tolist()


def test_timm(images, spec, model, pixels):
    table = embed(images, spec)
    assert_matches(table, model, pixels)
    assert table.table["prediction"].nunique() == 3
    assert parameter_count(spec) == sum(parameter.numel() for parameter in model.parameters())


def test_timm_uses_its_own_preprocessing_when_asked(images, spec, model):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    pixels = torch.stack([transform(Image.open(path)) for path in images.table["path"]])
    assert_matches(embed(images, spec.model_copy(update={"input": Input(published=True)})), model, pixels)


def test_pre_logits_may_be_wider_than_num_features(images, spec, pixels):
    model = timm.create_model("mobilenetv3_small_050", num_classes=3).eval()
    torch.save(model.state_dict(), spec.checkpoint)
    table = embed(images, spec.model_copy(update={"architecture": "mobilenetv3_small_050"}))
    assert table.embeddings.shape[1] == 1024 > model.num_features
    assert_matches(table, model, pixels)


def test_a_checkpoint_with_one_input_channel(images, spec):
    model = timm.create_model("test_resnet", num_classes=3, in_chans=1).eval()
    torch.save(model.state_dict(), spec.checkpoint)
    grey = [Image.open(path).convert("L").resize((32, 32), Image.BILINEAR) for path in images.table["path"]]
    assert_matches(embed(images, spec), model, (torch.from_numpy(np.stack(grey))[:, None] / 255 - 0.4) / 0.3)


@pytest.mark.parametrize(("architecture", "channels"), [("tresnet_m", 3), ("tresnet_m", 1), ("csatv2", 3)])
def test_stems_that_regroup_pixels(spec, architecture, channels, monkeypatch):
    if not timm.is_model(architecture):
        pytest.skip(f"this version of timm has no {architecture}")
    small = {"tresnet_m": {"layers": [1, 1, 1, 1], "width_factor": 0.25}, "csatv2": {"depths": (1, 1, 3, 3)}}
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, **small[architecture]))
    model = timm.create_model(architecture, num_classes=3, in_chans=channels).eval()
    torch.save(model.state_dict(), spec.checkpoint)
    network = load_network(
        spec.model_copy(update={"architecture": architecture, "input": Input(size=64, mean=0, std=1)})
    )
    assert len(network.preprocessing.mean) == channels
    batch = torch.randn(1, channels, 64, 64)
    torch.testing.assert_close(network.module.eval()(batch)[1], model(batch))


def test_the_embedding_comes_after_a_hidden_layer_of_the_head(images, spec, pixels, monkeypatch):
    small = {"depths": [1, 1, 1, 1], "dims": [8, 8, 8, 16]}
    build = timm.models.metaformer._create_metaformer
    monkeypatch.setattr(
        timm.models.metaformer, "_create_metaformer", lambda name, **options: build(name, **options | small)
    )
    model, entering = timm.create_model("convformer_s18", num_classes=3).eval(), []
    torch.save(model.state_dict(), spec.checkpoint)
    model.head.fc.fc2.register_forward_pre_hook(lambda _, inputs: entering.append(inputs[0].detach()))
    predicted = model(pixels).argmax(1)
    spec = spec.model_copy(update={"architecture": "convformer_s18"})
    table = embed(images, spec)
    np.testing.assert_allclose(table.embeddings, entering[0], atol=1e-4)
    assert table.table["prediction"].tolist() == CLASSES[predicted].tolist()
    assert embed(images, spec.untrained(0)).embeddings.shape == table.embeddings.shape == (48, 64)


def test_untrained_weights_follow_the_seed_alone(images, spec):
    state = torch.get_rng_state()
    first, other = (embed(images, spec.untrained(seed)) for seed in (0, 1))
    assert torch.equal(state, torch.get_rng_state())
    assert "prediction" not in first.table
    assert not np.allclose(first.embeddings, other.embeddings)
    torch.manual_seed(99)
    assert embed(images, spec.untrained(0), crop=0.5).provenance["model"] == first.provenance["model"]


def test_mismatched_keys_are_named(images, spec, model):
    weights = model.state_dict()
    weights["stray"] = weights.pop("bn1.bias")
    weights["bn1.weight"] = torch.zeros(2)
    torch.save(weights, spec.checkpoint)
    with pytest.raises(
        InputError, match=r"(?s)missing: bn1.bias.*unexpected: stray.*shape: bn1.weight.*fairfer_lib.embed"
    ):
        embed(images, spec)


def test_classes_never_get_a_random_classifier(images, spec, model):
    with pytest.raises(InputError, match="3 outputs, but 2 classes"):
        embed(images, spec.model_copy(update={"classes": ("a", "b")}))
    model.reset_classifier(0)
    torch.save(model.state_dict(), spec.checkpoint)
    with pytest.raises(InputError, match=r"missing: fc\.weight"):
        embed(images, spec)
    assert "prediction" not in embed(images, spec.model_copy(update={"classes": None})).table


def test_a_misspelt_architecture(images):
    with pytest.raises(InputError, match="did you mean resnet18"):
        embed(images, ModelSpec(architecture="resnet_18", seed=0))


def test_a_module(images, spec, model, pixels, tmp_path):
    out = tmp_path / "out.parquet"
    fairfer_lib.embed(tmp_path / "labels.csv", model.train(), classes=spec.classes, out=out, **INPUT)
    assert model.training
    assert not model.fc._forward_pre_hooks
    assert_matches(read_embedding_table(out), model.eval(), pixels)


def test_a_module_that_gives_logits_is_warned_of(images, model, recwarn):
    with pytest.warns(InputWarning, match="logits"):
        assert "logits" in fairfer_lib.embed(images, model, **INPUT).notes[-1]
    model.reset_classifier(0)
    assert not fairfer_lib.embed(images, model, **INPUT).notes


def test_a_module_whose_code_changes_is_embedded_again(images, pixels):
    paths = images.table["path"].tolist()
    for module in (torch.nn.ReLU(), torch.nn.Tanh()):
        table = fairfer_lib.embed(paths, module, **INPUT)
        np.testing.assert_allclose(table.embeddings, module(pixels).flatten(1), atol=1e-5)


def test_a_module_that_cannot_work_says_why(images, model):
    with pytest.raises(InputError, match="no layer named head"):
        fairfer_lib.embed(images, model, classifier="head", **INPUT)
    with pytest.raises(InputError, match="fails on images of 32 × 32"):
        fairfer_lib.embed(images, torch.nn.Linear(5, 5), **INPUT)
    with pytest.raises(InputError, match="NaN"):
        fairfer_lib.embed(images, torch.nn.Threshold(0, float("nan")), **INPUT)


class ChannelsLast(torch.nn.Module):
    def forward(self, pixels):
        return pixels.permute(0, 3, 1, 2)


@pytest.mark.parametrize("style", ["free batch", "fixed batch, channels last, softmax"])
def test_onnx(images, spec, model, pixels, tmp_path, style):
    pytest.importorskip("onnxruntime")
    path = tmp_path / "model.onnx"
    if style == "free batch":
        torch.onnx.export(
            model, pixels[:1], path, dynamo=False, input_names=["x"], dynamic_axes={"x": {0: "n"}}
        )
    else:
        wrapped = torch.nn.Sequential(ChannelsLast(), model, torch.nn.Softmax(1)).eval()
        torch.onnx.export(wrapped, pixels[:5].permute(0, 2, 3, 1), path, dynamo=False)
    onnx = ModelSpec(onnx=path, classes=spec.classes, input=Input(mean=0.4, std=0.3))
    assert_matches(embed(images, onnx), model, pixels)
    assert parameter_count(onnx) == pytest.approx(parameter_count(spec), rel=0.02)
    for change, cause in [
        ({"input": Input(size=48, mean=0, std=1)}, r"size \(32, 32\)"),
        ({"embedding": "absent"}, "no tensor named absent"),
        ({"classes": ("a", "b")}, "3 outputs, but 2 classes"),
        ({"onnx": spec.checkpoint}, "not a readable ONNX file"),
    ]:
        with pytest.raises(InputError, match=cause):
            embed(images, onnx.model_copy(update=change))


def test_onnx_without_a_classifier_needs_its_embedding_named(images, pixels, tmp_path):
    pytest.importorskip("onnxruntime")
    path = tmp_path / "model.onnx"
    torch.onnx.export(torch.nn.ReLU(), pixels[:1], path, dynamo=False, output_names=["features"])
    with pytest.raises(InputError, match="the outputs are features"):
        embed(images, ModelSpec(onnx=path, input=INPUT))
    table = embed(images, ModelSpec(onnx=path, input=INPUT, embedding="features"))
    np.testing.assert_allclose(table.embeddings, pixels.relu().flatten(1), atol=1e-5)


@pytest.fixture
def free_graph(model, pixels, spec, tmp_path):
    """A model whose free lengths are written as -1."""
    onnx = pytest.importorskip("onnx")
    path, free = tmp_path / "model.onnx", {0: "n", 2: "h", 3: "w"}
    torch.onnx.export(model, pixels[:1], path, dynamo=False, input_names=["x"], dynamic_axes={"x": free})
    graph = onnx.load(path)
    for axis in free:
        graph.graph.input[0].type.tensor_type.shape.dim[axis].dim_value = -1
    onnx.save(graph, path)
    return ModelSpec(onnx=path, classes=spec.classes, input=INPUT)


def test_onnx_lengths_of_minus_one_are_free(images, free_graph, model, pixels):
    assert_matches(embed(images, free_graph), model, pixels)


def test_onnx_uses_the_threads_and_the_gpu_asked_for(free_graph, pixels, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    from fairfer_lib.models.loaders.onnx_models import start_session

    start, asked = onnxruntime.InferenceSession, []

    def on_the_cpu(graph, options, providers):
        asked.append(providers[0])
        return start(graph, options, providers=["CPUExecutionProvider"])

    monkeypatch.setattr(onnxruntime, "InferenceSession", on_the_cpu)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    module = load_network(free_graph).module
    with pytest.warns(InputWarning, match="runs on the CPU.*onnxruntime-gpu"):
        session = start_session(module.model, torch.device("cuda:1"))
    assert asked[-1] == ("CUDAExecutionProvider", {"device_id": 1, "use_tf32": 0})
    assert session.get_session_options().intra_op_num_threads == 3


def test_transformers(images, tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    labels = {0: "Angry", 1: "happy", 2: "sad"}
    config = transformers.ViTConfig(
        image_size=32, patch_size=8, id2label=labels, initializer_range=0.3, **sizes
    )
    model = transformers.ViTForImageClassification(config).eval()
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, image_mean=[0.3, 0.4, 0.5])
    for part in (model, processor):
        part.save_pretrained(tmp_path / "vit")
    (tmp_path / "model.yml").write_text("transformers: vit")
    spec = read_model_file(tmp_path / "model.yml")

    table = embed(images, spec)
    inputs = processor([Image.open(path) for path in images.table["path"]], return_tensors="pt")
    with torch.no_grad():
        np.testing.assert_allclose(table.embeddings, model.vit(**inputs).last_hidden_state[:, 0], atol=1e-4)
        assert table.table["prediction"].tolist() == CLASSES[model(**inputs).logits.argmax(1)].tolist()
    untrained = embed(images, spec.untrained(1))
    assert "prediction" not in untrained.table
    assert not np.allclose(untrained.embeddings, table.embeddings, atol=0.01)

    stored = tmp_path / "vit" / "config.json"
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"hidden_act": "tanh"}))
    assert not np.allclose(embed(images, spec).embeddings, table.embeddings, atol=0.01)

    model.vit.save_pretrained(tmp_path / "vit")
    with pytest.raises(InputError, match="missing: classifier"):
        embed(images, spec)
