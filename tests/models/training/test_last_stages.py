"""Recipes that freeze all but the last stages, and the store of the frozen stages' outputs."""

import os

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib.cli import main
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.frozen import OutputStore
from fairfer_lib.models.loaders.timm_models import PreLogits
from fairfer_lib.models.record import training_record
from fairfer_lib.models.spec import ModelSpec
from fairfer_lib.models.stages import after, last_frozen_stage, up_to
from fairfer_lib.models.training.recipe import Recipe
from fairfer_lib.models.training.train import history, trained, training_notes


def recipe(**changes):
    tiny = {"architecture": "test_resnet", "last_stages": 1, "input": {"size": 32}, "epochs": 2}
    return Recipe(**tiny | {"batch_size": 12, "validation": 0.25} | changes)


@pytest.fixture
def publisher(monkeypatch):
    """Stands in for the hub: a pretrained network's weights follow from its ``release``.

    ``images`` counts those that go through the first layer of any network, but for trials on made-up ones.
    """
    create = timm.create_model

    class Publisher:
        release, images = 0, 0

    def count(layer, inputs):
        if torch.is_tensor(inputs[0]) and len(inputs[0]) > 4:
            Publisher.images += len(inputs[0])

    def created(architecture, pretrained, **options):
        model = create(architecture, **options)
        if pretrained:
            with torch.random.fork_rng([]):
                torch.manual_seed(Publisher.release)
                published = create(architecture, **options | {"num_classes": 0}).state_dict()
            model.load_state_dict(published, strict=False)
        next(each for each in model.modules() if type(each) is torch.nn.Conv2d).register_forward_pre_hook(
            count
        )
        return model

    monkeypatch.setattr(timm, "create_model", created)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return Publisher


@pytest.mark.parametrize(
    ("architecture", "stage", "output", "share"),
    [
        ("resnet18", "layer3", (256, 14, 14), 0.76),
        ("resnet50", "layer3", (1024, 14, 14), 0.67),
        ("efficientnet_b0", "blocks.4", (112, 14, 14), 0.84),
        ("swin_tiny_patch4_window7_224", "layers.2", (14, 14, 384), 0.57),
        ("vit_small_patch16_224", "blocks.10", (197, 384), 0.10),
        ("vit_base_patch16_224", "blocks.10", (197, 768), 0.09),
    ],
)
def test_each_backbone_of_the_paper_is_cut_before_its_last_stage(architecture, stage, output, share):
    with torch.device("meta"):
        model, pixels = timm.create_model(architecture).eval(), torch.empty(2, 3, 224, 224)
    assert last_frozen_stage(model, 1) == stage
    frozen, rest = (
        up_to(model, model.get_submodule(stage)),
        after(PreLogits(model), model.get_submodule(stage)),
    )
    assert (features := frozen(pixels)).shape[1:] == output
    assert rest(features)[1].shape == (2, 1000)
    early, late, whole = (sum(map(torch.numel, each.parameters())) for each in (frozen, rest, model))
    assert early + late == whole and late / whole == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize(
    ("architecture", "last_stages", "changed"),
    [
        ("test_resnet", 1, ("layer4", "fc")),
        ("test_resnet", 0, ("fc",)),
        ("test_vit", 2, ("blocks.4", "blocks.5", "norm", "head")),
    ],
)
def test_only_the_last_stages_change_and_the_file_is_an_ordinary_model(
    images, publisher, architecture, last_stages, changed
):
    spec = trained(images, recipe(architecture=architecture, last_stages=last_stages))
    assert (
        history(spec)["loss"].is_monotonic_decreasing and "Only the layers after" in training_notes(spec)[1]
    )
    size = {"img_size": 32} if "vit" in architecture else {}
    model = timm.create_model(architecture, pretrained=True, num_classes=3, **size).eval()
    weights = safetensors.torch.load_file(spec.checkpoint)
    moved = [name for name, start in model.state_dict().items() if not torch.equal(start, weights[name])]
    # Batch norm's running statistics are among these.
    assert all(name.startswith(changed) for name in moved)
    assert all(any(name.startswith(layer) for name in moved) for layer in changed)

    # The same weights with no record of their training run whole. Their cache would be the same.
    cut = embed(images, spec)
    safetensors.torch.save_file(weights, plain := spec.checkpoint.with_name("plain.safetensors"))
    whole = ModelSpec(**spec.model_dump() | {"checkpoint": plain})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIRFER_CACHE", str(plain.with_name("another cache")))
        expected = embed(images, whole)
    np.testing.assert_allclose(cut.embeddings, expected.embeddings, atol=1e-5)
    assert cut.provenance["model"] == expected.provenance["model"]
    assert cut.table["prediction"].equals(expected.table["prediction"])


def test_frozen_stages_run_once_for_each_image_whatever_the_epochs_seeds_and_models(images, publisher):
    learnt, others = images.select(range(32)), images.select(range(32, 48))
    specs = [trained(learnt, recipe(architecture="test_vit", seed=seed, batch_size=8)) for seed in range(3)]
    assert publisher.images == 32
    tables = [embed(others, spec) for spec in specs]
    embed(learnt, specs[0])
    assert publisher.images == 48
    assert not np.allclose(tables[0].embeddings, tables[1].embeddings, atol=1e-3)

    embed(others, specs[0], crop=0.8)
    assert publisher.images == 64
    publisher.release = 1
    assert trained(learnt, recipe(architecture="test_vit", batch_size=8)) != specs[0]
    assert publisher.images == 96


def test_a_full_or_damaged_store_changes_no_weight(images, publisher, empty_cache, monkeypatch):
    def again():
        spec.checkpoint.with_name("model.yml").unlink()
        return safetensors.torch.load_file(trained(images, recipe()).checkpoint)

    spec = trained(images, recipe())
    expected, files = safetensors.torch.load_file(spec.checkpoint), list(empty_cache.glob("frozen/*/*/*"))
    assert len(files) == 48
    files[0].write_bytes(b"")
    content = bytearray(files[1].read_bytes())
    content[len(content) // 2] ^= 255
    files[1].write_bytes(content)
    torch.testing.assert_close(again(), expected, atol=1e-3, rtol=0)

    bound = 10.5 * files[2].stat().st_size
    for file in files:
        file.unlink()
    monkeypatch.setenv("FAIRFER_FROZEN_GB", str(bound / 1e9))
    torch.testing.assert_close(again(), expected, atol=1e-3, rtol=0)
    assert bound / 2 < sum(file.stat().st_size for file in empty_cache.glob("frozen/*/*/*")) <= bound

    # Embedding tries the network on other pictures, which must not push its own outputs out.
    kept = set(empty_cache.glob("frozen/*/*/*"))
    embed(images, spec)
    assert set(empty_cache.glob("frozen/*/*/*")) == kept


def test_room_is_made_by_removing_the_network_that_was_used_longest_ago(monkeypatch):
    output = torch.arange(5000).to(torch.bfloat16)
    monkeypatch.setenv("FAIRFER_FROZEN_GB", str(2.5 * output.nbytes / 1e9))
    store = OutputStore()
    for name in "first", "second":
        store.write(name, "face", output)
    for folder in store.root.iterdir():
        os.utime(folder, (0, 0))
    assert torch.equal(store.read("first", "face", torch.bfloat16), output)
    store.write("third", "face", output)
    assert sorted(folder.name for folder in store.root.iterdir()) == ["first", "third"]


def test_augmentation_is_off_unless_asked_for_and_is_then_never_stored(
    images, publisher, empty_cache, tmp_path
):
    (file := tmp_path / "recipe.yml").write_text("{architecture: test_resnet, epochs: 1, input: {size: 32}}")
    command = ["train", *map(str, [tmp_path / "labels.csv", "--recipe", file, "--out", tmp_path / "out"])]
    for flags, strength, stored in [
        ("", 1, 0),
        ("--augmentation=2 --last-stages=1", 2, 0),
        ("--last-stages=1", 0, 48),
    ]:
        assert main([*command, *flags.split()]) == 0
        assert training_record(tmp_path / "out" / "model.safetensors")["recipe"]["augmentation"] == strength
        assert len(list(empty_cache.glob("frozen/*/*/*"))) == stored


def test_what_cannot_be_frozen_is_refused(images, publisher, monkeypatch):
    with pytest.raises(InputError, match="5 stages of test_resnet, so 'last_stages: 5' would freeze none"):
        trained(images, recipe(last_stages=5))
    with pytest.raises(InputError, match="from random weights"):
        Recipe.check({"last_stages": 1, "pretrained": False}, "recipe.yml")
    monkeypatch.setenv("FAIRFER_FROZEN_GB", "20 GB")
    with pytest.raises(InputError, match="must be a number of gigabytes"):
        trained(images, recipe())

    class Skipping(torch.nn.Sequential):
        def forward(self, values):
            return self[1](self[0](values)) + values

    skipping = Skipping(torch.nn.ReLU(), torch.nn.Tanh())
    with pytest.raises(InputError, match="not a plain chain"):
        after(skipping, skipping[0])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"qkv_bias": False},
        {"init_values": 0.5},
        {"reg_tokens": 2},
        {"qk_norm": True},
        {"global_pool": "avg"},
    ],
)
def test_a_vits_last_part_gives_the_whole_networks_scores_and_gradients(options):
    torch.manual_seed(0)
    model = timm.create_model("test_vit", img_size=32, num_classes=3, **options).double()
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    stage, pixels = model.get_submodule(last_frozen_stage(model, 1)), torch.randn(3, 3, 32, 32).double()
    names, trained_weights = list(model.state_dict()), list(model.blocks[-1].parameters())
    whole, in_parts = model(pixels), after(model, stage)(up_to(model, stage)(pixels))
    torch.testing.assert_close(in_parts, whole)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sum(), trained_weights) for each in (in_parts, whole))
    )
    assert list(model.state_dict()) == names
