import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from fairfer_lib import Audit
from fairfer_lib._utils.errors import InputError
from fairfer_lib.cli import main
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.loaders.timm_models import PreLogits
from fairfer_lib.models.spec import read_model_file
from fairfer_lib.models.training import fitting
from fairfer_lib.models.training.fitting import TrainingRun, augment
from fairfer_lib.models.training.learner import Learner
from fairfer_lib.models.training.recipe import Examples, Recipe
from fairfer_lib.models.training.train import history, parameter_count, train, trained, training_notes


def recipe(**changes):
    tiny = {"architecture": "test_convnext", "pretrained": False, "input": {"size": 32}}
    return Recipe(**tiny | {"epochs": 3, "batch_size": 12, "validation": 0.25} | changes)


@pytest.fixture
def steps(monkeypatch):
    """How far through its training each step was that was really taken."""
    taken, step = [], Learner.step
    monkeypatch.setattr(Learner, "step", lambda self, *given: taken.append(given[-1]) or step(self, *given))
    return taken


def interrupted(images, recipe, monkeypatch):
    """Train until the last third, which is the last epoch of three."""
    step = Learner.step

    def interrupt(self, inputs, labels, done):
        loss = step(self, inputs, labels, done)
        if done > 2 / 3:
            raise KeyboardInterrupt
        return loss

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "step", interrupt)
        trained(images, recipe)


def some_pixels(count):
    return torch.randint(256, (count, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator())


@pytest.mark.parametrize(
    ("architecture", "width"),
    [
        ("resnet18", 512),
        ("resnet34", 512),
        ("resnet50", 2048),
        ("resnet101", 2048),
        ("efficientnet_b0", 1280),
        ("efficientnet_b2", 1408),
        ("vit_base_patch16_224", 768),
        ("swin_base_patch4_window7_224", 1024),
    ],
)
def test_each_backbone_of_the_paper_takes_a_step(images, architecture, width):
    training = TrainingRun(Examples.of(images, "expression"), recipe(architecture=architecture), None)
    pixels, labels = some_pixels(2), torch.tensor([0, 1])
    first_layer = next(parameter for parameter in training.model.parameters() if parameter.ndim == 4)
    before = first_layer.clone()
    assert training.learner.step(pixels, labels, 0.5).isfinite()
    assert first_layer.grad.any()
    assert not torch.equal(before, first_layer)
    with torch.no_grad():
        embeddings, scores = PreLogits(training.model.eval())(training.preprocessing.normalise(pixels))
    assert (embeddings.shape, scores.shape) == ((2, width), (2, 3))


def test_an_attribute_is_learnt_and_keeps_its_names(images):
    images.table.loc[[0, 1], "home"] = None
    spec = trained(images, recipe(epochs=5), target="home")
    table = embed(images, spec).table.dropna(subset="home")
    assert table["prediction"].tolist() == table["home"].tolist()
    assert history(spec)["epoch"].tolist() == [1, 2, 3, 4, 5]
    assert history(spec)["validation_balanced_accuracy"].iloc[-1] == 1
    assert "no home label: 2" in training_notes(spec)[-1]


def test_the_cache_follows_images_labels_and_recipe(images):
    short = recipe(epochs=1, validation=0)
    first = trained(images, short)
    assert trained(Manifest(images.table[::-1].reset_index(drop=True)), short) == first
    others = [trained(images, recipe(epochs=1, validation=0, seed=1))]
    images.table.loc[0, "expression"] = "sadness"
    others.append(trained(images, short))
    Path(images.table["path"][0]).write_bytes(Path(images.table["path"][1]).read_bytes())
    others.append(trained(images, short))
    assert len({spec.checkpoint.read_bytes() for spec in [first, *others]}) == 4


def test_resumed_and_streamed_runs_give_the_unbroken_result(images, steps, tmp_path, monkeypatch):
    with_batch_norm = recipe(architecture="test_resnet")
    unbroken = trained(images, with_batch_norm).checkpoint.read_bytes()

    monkeypatch.setenv("FAIRFER_CACHE", str(tmp_path / "another cache"))
    interrupted(images, with_batch_norm, monkeypatch)
    steps.clear()
    assert trained(images, with_batch_norm).checkpoint.read_bytes() == unbroken
    assert steps == pytest.approx(np.array([6.5, 7.5, 8.5]) / 9)

    monkeypatch.setenv("FAIRFER_CACHE", str(tmp_path / "a third cache"))
    monkeypatch.setattr(fitting, "MEMORY_BUDGET", 0)
    streamed = history(trained(images, with_batch_norm))
    monkeypatch.setenv("FAIRFER_CACHE", str(tmp_path / "another cache"))
    assert streamed.equals(history(trained(images, with_batch_norm)))


def test_a_run_goes_on_rightly_from_a_device_with_another_layout(images, empty_cache, monkeypatch):
    """MPS keeps the channels first, and the CPU last."""
    unbroken = trained(images, recipe(architecture="test_resnet"))
    expected = safetensors.torch.load_file(unbroken.checkpoint)
    unbroken.checkpoint.with_name("model.yml").unlink()
    interrupted(images, recipe(architecture="test_resnet"), monkeypatch)
    saved = torch.load(path := next(empty_cache.rglob("unfinished.pt")))
    moments = saved["optimiser"]["state"].values()
    assert not all(each["exp_avg"].is_contiguous() for each in moments)
    for each in moments:
        each.update({name: values.contiguous() for name, values in each.items()})
    torch.save(saved, path)
    resumed = trained(images, recipe(architecture="test_resnet"))
    torch.testing.assert_close(safetensors.torch.load_file(resumed.checkpoint), expected)


def test_a_network_with_five_dimensional_weights_is_trained(images):
    spec = trained(images.select(range(6)), recipe(architecture="lambda_resnet26t", epochs=1, validation=0))
    assert np.isfinite(history(spec)["loss"]).all()


def test_a_network_that_views_its_feature_map_is_trained(images, monkeypatch):
    class Viewing(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.head = torch.nn.Conv2d(3, 4, 8, 8), torch.nn.Linear(64, 3)

        def forward(self, x):
            return self.head(self.convolution(x).view(x.size(0), -1))

    monkeypatch.setattr(timm, "create_model", lambda *_, **__: Viewing())
    assert history(trained(images, recipe(learning_rate=0.02)))["validation_accuracy"].iloc[-1] == 1


def test_training_leaves_the_newer_precision_settings_alone(images, monkeypatch):
    """transformers' trainer sets these, after which cudnn.flags() raises."""
    cudnn, before = torch.backends.cudnn, torch.backends.cudnn.conv.fp32_precision
    monkeypatch.setattr(cudnn, "benchmark", True)
    cudnn.conv.fp32_precision = "ieee"
    try:
        assert len(history(trained(images, recipe(epochs=1)))) == 1
        assert (cudnn.conv.fp32_precision, cudnn.benchmark, cudnn.deterministic) == ("ieee", True, False)
    finally:
        cudnn.conv.fp32_precision = before


def test_validation_holds_out_whole_subjects(images):
    examples = Examples.of(images, "expression")
    subject_of = dict(zip(images.table["path"], images.table["subject"], strict=True))
    learn, held = (
        {subject_of[examples.pictures[row].path] for row in rows} for rows in examples.split(0.25, 0)
    )
    assert (len(learn), len(held), learn & held) == (12, 4, set())


def test_only_the_training_split_is_learnt_from_and_none_of_it_is_audited(images, spec, tmp_path):
    images.table["split"] = ["train"] * 24 + ["valid"] * 6 + ["test"] * 18
    Path(images.table["path"][47]).write_bytes(Path(images.table["path"][0]).read_bytes())
    spec = trained(images, recipe(epochs=1, validation=0))
    assert training_notes(spec) == (
        "Trained on 24 images, with 0 more for validation.",
        "Left out 24 images of other splits: test, valid.",
    )
    with pytest.raises(InputError, match="--split: test, valid"):
        trained(images.select(range(24, 48)), recipe())

    images.table.to_csv(labels := tmp_path / "labels.csv", index=False)
    model_file, stored = spec.checkpoint.with_name("model.yml"), tmp_path / "all.parquet"
    assert main(["embed", str(labels), "--model", str(model_file), "--out", str(stored)]) == 0
    audit_of = partial(Audit, attributes=["home"])
    other = audit_of(labels, model=tmp_path / "model.yml")
    compared = Audit.compare({"other": other, "own": audit_of(labels, model=model_file)}).audits.values()
    for audit in audit_of(stored), other.with_model(model_file), *compared:
        assert audit.test.table["path"].tolist() == images.table["path"][30:47].tolist()
        assert "Left out 1 test image that the model was trained on." in audit.test.notes
    for test, model in (labels, model_file), (stored, None):
        with pytest.raises(InputError, match="trained on 24 of the 24 test images"):
            audit_of(test, model=model, split="train")


def test_each_class_weighs_the_same(images):
    training = TrainingRun(Examples.of(images, "home"), recipe(validation=0), None)
    assert (training.learner.class_weights * training.labels.bincount()).tolist() == [24, 24]


def test_augmentation_keeps_the_hue_and_can_be_turned_off():
    pixels = torch.randint(1, 60, (8, 1, 20, 30), dtype=torch.uint8) * torch.tensor([4, 2, 1]).view(3, 1, 1)
    changed = augment(pixels, 1)
    assert not torch.allclose(changed, pixels.float(), atol=5)
    torch.testing.assert_close(changed[:, 0], 4 * changed[:, 2])
    assert torch.equal(augment(pixels, 0), pixels)


def test_running_out_of_memory_splits_the_step(images):
    gradients = []
    for room in (12, 4):

        def cramped(module, inputs, room=room):
            if len(inputs[0]) > room:
                raise torch.OutOfMemoryError

        training = TrainingRun(Examples.of(images, "expression"), recipe(augmentation=0), None)
        training.model.register_forward_pre_hook(cramped)
        training.learner.step(some_pixels(12), torch.arange(12) % 3, 0.5)
        gradients.append(training.model.get_classifier().weight.grad)
    assert training.learner.capacity.images == 3
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(("owner", "step"), [(torch.nn.Module, "to"), (torch.optim.AdamW, "step")])
def test_training_says_what_to_do_where_the_model_cannot_fit(images, monkeypatch, owner, step):
    def full(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(owner, step, full)
    with pytest.raises(InputError, match=r"too little free memory.*FAIRFER_DEVICE"):
        trained(images, recipe())


def test_what_cannot_be_trained_is_refused(images, steps):
    with pytest.raises(InputError, match="no gender labels to learn; there are: expression, home"):
        trained(images, recipe(), target="gender")
    with pytest.raises(InputError, match="1 different labels"):
        trained(Manifest(images.table.assign(expression="anger")), recipe())
    with pytest.raises(InputError, match="into bins"):
        trained(Manifest(images.table.assign(age=range(48))), recipe(), target="age")
    for row in (3, 4):
        Path(images.table["path"][row]).write_text("not a picture")
    with pytest.raises(InputError, match=r"(?s)3\.png.*4\.png"):
        trained(images, recipe())
    assert steps == []


@pytest.mark.parametrize("name", ["model.yml", "model.safetensors"])
def test_other_peoples_files_are_never_overwritten(images, steps, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="this command did not write"):
        train(images, recipe(), tmp_path)
    assert (tmp_path / name).read_text() == "mine"
    assert steps == []


def test_the_command(images, tmp_path, capsys):
    (tmp_path / "recipe.yml").write_text("{architecture: test_vit, epochs: 9, input: {size: 64, mean: 0.3}}")
    files = [tmp_path / "labels.csv", "--recipe", tmp_path / "recipe.yml", "--out", tmp_path]
    command = ["train", *map(str, files), "--no-pretrained", "--size", "32", "--epochs"]
    assert [main([*command, count]) for count in ("2", "1", "0")] == [0, 0, 1]
    assert "epochs: Input should be greater than 0" in capsys.readouterr().err
    spec = read_model_file(tmp_path / "model.yml")
    assert (spec.input.size, spec.input.mean, len(history(spec))) == (32, 0.3, 1)
    assert len(embed(images, spec)) == 48

    with (tmp_path / "model.yml").open("a") as edited:
        edited.write("# my note\n")
    assert main([*command, "1"]) == 1


ONE_JOB = """
import sys
sys.stderr.isatty = lambda: True  # Only a terminal gets the bar that shows which process trained.
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.training.recipe import Recipe
from fairfer_lib.models.training.train import history, parameter_count, trained

images = read_dataset(sys.argv[1])
spec = trained(images, Recipe.model_validate_json(sys.argv[2]))
total = float(embed(images, spec).embeddings.sum())
print(total, len(history(spec)), parameter_count(spec), "torch" in sys.modules)
"""


def test_two_processes_share_one_cache_and_a_third_needs_no_torch(images, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    command = [sys.executable, "-c", ONE_JOB, tmp_path / "labels.csv", recipe().model_dump_json()]
    jobs = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in "ab"
    ]
    (first, first_log), (second, second_log) = (job.communicate() for job in jobs)
    assert ["Training" in first_log, "Training" in second_log].count(True) == 1
    third = subprocess.run(command, capture_output=True, text=True, check=True)
    spec = trained(images, recipe())
    expected = [str(float(np.sum(embed(images, spec).embeddings))), "3", str(parameter_count(spec))]
    assert first.split()[:3] == second.split()[:3] == expected
    assert (third.stdout.split(), third.stderr) == ([*expected, "False"], "")
