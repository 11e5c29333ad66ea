"""Checkpoints that know better than their model files."""

from argparse import Namespace

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.loaders.kinds import load_network
from fairfer_lib.models.spec import Input, ModelSpec


@pytest.fixture
def recording(spec, model):
    def save(record, **keys):
        torch.save({"state_dict": model.state_dict()} | record, spec.checkpoint)
        return ModelSpec(**spec.model_dump(exclude_defaults=True) | keys)

    return save


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"arch": "resnet18"}, "architecture resnet18, but the model file gives test_resnet"),
        ({"args": Namespace(model="tf_efficientnet_b0_ns")}, "architecture tf_efficientnet_b0,"),
        ({"hyper_parameters": {"model": {"name": "timm/resnet18.a1_in1k"}}}, "architecture resnet18,"),
        ({"args": Namespace(img_size=48)}, "size 48, but the model file gives 32"),
        ({"config": {"DATA": {"MEAN": [0.5] * 3, "STD": [0.3] * 3}}}, "input's mean"),
        ({"cfg": {"grayscale": True}}, "input's greyscale"),
        ({"class_to_idx": {"happiness": 0, "anger": 1, "sadness": 2}}, r"classes \['happiness', 'anger'"),
    ],
)
def test_a_model_file_that_contradicts_its_checkpoint_is_refused(recording, record, cause):
    with pytest.raises(InputError, match=cause):
        load_network(recording(record))
    assert load_network(recording(record, ignore_recorded=True)).classes == ("Angry", "happy", "sad")


def test_a_record_that_agrees_or_means_something_else_raises_nothing(recording):
    record = {
        "arch": "test_resnet.r160_in1k",
        "args": Namespace(model="mine", teacher="resnet18", classes=3, input_size=[3, 32, 32], mean=0.71),
        "accuracy": {"mean": 0.71, "std": 0.02},
        "id2label": {0: "anger", 1: "LABEL_1", 2: "sadness"},
    }
    assert load_network(recording(record)).notes == ()


def test_an_input_that_nobody_states_is_asked_for(recording):
    for given, lacking in ({}, "size, mean and std"), ({"size": 32}, "mean and std"):
        with pytest.raises(InputError, match=f"does not record its input's {lacking}.*published: true"):
            load_network(recording({}, input=given))


@pytest.mark.parametrize("scale", [1, 255])
def test_a_recorded_input_is_used_by_the_model_and_its_controls(images, spec, recording, scale):
    stated = embed(images, spec)
    silent = recording({"hparams": {"image_size": 32, "mean": 0.4 * scale, "std": 0.3 * scale}}, input={})
    table = embed(images, silent)
    np.testing.assert_allclose(table.embeddings, stated.embeddings, atol=1e-5)
    assert "as the checkpoint records it: size 32" in table.notes[0]
    controls = (embed(images, each.untrained(0)).embeddings for each in (silent, spec))
    np.testing.assert_allclose(*controls, atol=1e-5)


@torch.no_grad()
def test_timms_own_trainer_records_its_crop_and_its_pooling(images, recording, model):
    args = Namespace(
        model="test_resnet", img_size=32, crop_pct=0.8, mean=None, std=None, interpolation="", gp="max"
    )
    spec = recording({"args": args}, input=Input())
    pooled = timm.create_model("test_resnet", num_classes=3, global_pool="max").eval()
    pooled.load_state_dict(model.state_dict())
    transform = timm.data.create_transform(**timm.data.resolve_data_config(vars(args), model=pooled))
    pixels = torch.stack([transform(Image.open(path)) for path in images.table["path"]])
    expected = pooled.forward_head(pooled.forward_features(pixels), pre_logits=True)
    np.testing.assert_allclose(embed(images, spec).embeddings, expected, atol=1e-4)
