"""Checkpoints as trainers save them, and files that are not checkpoints."""

import argparse
import collections
import datetime
import functools
import gzip
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib.cli import main
from fairfer_lib.core.network import weights_fingerprint
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.loaders.kinds import load_network
from fairfer_lib.models.spec import ModelSpec


class Settings(dict):
    """Many trainers keep their settings in a dict class of their own."""


def prefixed(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}


def other(weights):
    return {name: tensor + 1 for name, tensor in weights.items()}


def optimiser():
    weight = torch.nn.Parameter(torch.ones(2))
    adam, weight.grad = torch.optim.Adam([weight]), torch.ones(2)
    adam.step()
    return adam.state_dict()


LAYOUTS = {
    "parallel and compiled": lambda w: {"model": prefixed("_orig_mod.module.", w), "epoch": 3},
    "timm": lambda w: {"state_dict": w, "args": argparse.Namespace(lr=0.1), "optimizer": optimiser()},
    "timm, averaged": lambda w: {"state_dict": other(w), "state_dict_ema": prefixed("module.", w)},
    "torchvision, averaged": lambda w: {
        "model": other(w),
        "model_ema": prefixed("module.", w) | {"n_averaged": torch.tensor(4)},
    },
    "lightning": lambda w: {
        "state_dict": prefixed("net._orig_mod.", w) | {"criterion.weight": torch.ones(3)},
        "hyper_parameters": Settings(out=Path("runs"), optimiser=functools.partial(torch.optim.SGD, lr=1)),
        "callbacks": {"best": {"score": torch.tensor(0.5), "took": datetime.timedelta(1)}},
    },
    "tutorial": lambda w: {"model_state_dict": w, "best": np.float64(0.7), "confusion": np.eye(3)},
    "own name": lambda w: {"net": w, "loss": torch.tensor(1.0), "log": collections.defaultdict(list, a=[1])},
    "nested": lambda w: {"state": {"model": prefixed("module.", w)}, "random": np.random.get_state()},
    "flat": lambda w: w | {"epoch": 3},
}


def loaded(spec, **keys):
    network = load_network(spec.model_copy(update=keys))
    return weights_fingerprint(network.module.model), network.notes


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_trainers_layout_gives_the_same_model(spec, model, layout):
    torch.save(LAYOUTS[layout](model.state_dict()), spec.checkpoint)
    found, notes = loaded(spec)
    assert found == weights_fingerprint(model)
    assert bool(notes) == ("averaged" in layout or layout == "lightning")


def test_formats_are_told_by_content(spec, model):
    weights = prefixed("module.", model.state_dict())
    safetensors.torch.save_file(weights, spec.checkpoint)
    assert loaded(spec) == (weights_fingerprint(model), ())
    old = {"state_dict": weights, "args": argparse.Namespace(lr=0.1)}
    torch.save(old, spec.checkpoint, _use_new_zipfile_serialization=False)
    assert loaded(spec) == (weights_fingerprint(model), ())


def test_the_choice_of_weights_is_stated_and_can_be_changed(images, spec, model, tmp_path, capsys):
    weights = model.state_dict()
    torch.save(
        {"state_dict": weights, "state_dict_ema": weights | {"fc.bias": -weights["fc.bias"]}}, spec.checkpoint
    )
    for name in ("cold", "cached"):
        files = [
            tmp_path / "labels.csv",
            "--model",
            tmp_path / "model.yml",
            "--out",
            tmp_path / f"{name}.parquet",
        ]
        assert main(["embed", *map(str, files)]) == 0
        assert "Those under state_dict_ema were used" in capsys.readouterr().err
    assert loaded(spec, checkpoint_key="state_dict") == (weights_fingerprint(model), ())
    with pytest.raises(InputError, match="no tensors under best"):
        loaded(spec, checkpoint_key="best")


def test_two_models_are_never_chosen_between_by_chance(spec, model):
    weights = model.state_dict()
    torch.save({"teacher": other(weights), "student": weights}, spec.checkpoint)
    with pytest.raises(InputError, match="teacher, student: choose with 'checkpoint_key'"):
        loaded(spec)
    torch.save(
        {"state_dict": prefixed("teacher.", other(weights)) | prefixed("student.", weights)}, spec.checkpoint
    )
    with pytest.raises(InputError, match="does not fit"):
        loaded(spec)
    assert loaded(spec, checkpoint_key="state_dict.student")[0] == weights_fingerprint(model)


def test_a_head_of_dropout_and_one_linear_layer(spec, model):
    expected = weights_fingerprint(model)
    model.fc = torch.nn.Sequential(torch.nn.Dropout(), model.fc)
    torch.save(model.state_dict(), spec.checkpoint)
    assert loaded(spec)[0] == expected


def test_nothing_in_a_checkpoint_is_called(spec, model, tmp_path):
    class Copies:
        def __reduce__(self):
            return shutil.copy, (str(tmp_path / "model.yml"), str(tmp_path / "called"))

    torch.save({"state_dict": model.state_dict(), "extra": Copies()}, spec.checkpoint)
    assert loaded(spec)[0] == weights_fingerprint(model)
    assert not (tmp_path / "called").exists()
    assert not any("shutil" in str(entry) for entry in torch.serialization.get_safe_globals())


@pytest.mark.parametrize("zipped", [True, False])
def test_a_whole_pickled_model_is_refused(spec, zipped):
    torch.save(
        torch.nn.Sequential(torch.nn.Linear(2, 2)), spec.checkpoint, _use_new_zipfile_serialization=zipped
    )
    with pytest.raises(InputError, match=r"pickled Python objects.*state_dict\(\)"):
        loaded(spec)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_other_files_are_named_for_what_they_are(images, spec, tmp_path):
    torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)).save(tmp_path / "traced")
    contents = {
        "empty": b"",
        "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 99\n",
        "web page": b"\n<!DOCTYPE html><title>Sign in</title>",
        "cut short": spec.checkpoint.read_bytes()[:500],
        "TorchScript": (tmp_path / "traced").read_bytes(),
        "Python pickle": pickle.dumps({"fc.weight": [1]}),
        "HDF5 file.*'keras'": b"\x89HDF\r\n\x1a\n\0\0",
        "ONNX model": b"\x08\x09\x12\x07pytorch\x1a\x032.0",
        "archive": gzip.compress(b"weights"),
        "zip archive: unpack": Path(
            shutil.make_archive(tmp_path / "a", "zip", tmp_path / "images")
        ).read_bytes(),
        "an image": Path(images.table["path"][0]).read_bytes(),
        "text file": b"architecture: resnet18\n",
    }
    for kind, content in contents.items():
        spec.checkpoint.write_bytes(content)
        with pytest.raises(InputError, match=f"weights.pt is not a readable checkpoint. It is .*{kind}"):
            embed(images, spec)
    pytest.importorskip("onnx")
    spec.checkpoint.write_bytes(contents["Git LFS pointer"])
    with pytest.raises(InputError, match=r"not a readable ONNX file\. It is a Git LFS pointer"):
        embed(images, ModelSpec(onnx=spec.checkpoint, input=spec.input))
