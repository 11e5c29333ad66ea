"""Checkpoints that know better than their model files."""

from argparse import Namespace

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torchvision.transforms import CenterCrop, Compose, InterpolationMode, Normalize, Resize, ToTensor

from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.loaders.kinds import load_network
from fairfer_lib.models.spec import Input, ModelSpec

BICUBIC = InterpolationMode.BICUBIC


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


@pytest.mark.parametrize(
    ("size", "crop_pct", "imagenet", "steps"),
    [
        (40, 0.8, True, [Resize(50, BICUBIC), CenterCrop(40)]),
        (49, None, False, [Resize(56, BICUBIC), CenterCrop(49)]),
        (384, None, True, [Resize((384, 384), BICUBIC)]),
        (32, 0.8, False, [Resize((32, 32), BICUBIC)]),
    ],
)
@torch.no_grad()
def test_convnexts_trainer_records_its_input_in_its_own_way(
    images, recording, model, size, crop_pct, imagenet, steps
):
    args = Namespace(
        model="test_resnet", input_size=size, crop_pct=crop_pct, imagenet_default_mean_and_std=imagenet
    )
    scale = Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)) if imagenet else Normalize(0.5, 0.5)
    transform, few = Compose([*steps, ToTensor(), scale]), images.select(np.arange(3))
    pixels = torch.stack([transform(Image.open(path)) for path in few.table["path"]])
    expected = model.forward_head(model.forward_features(pixels), pre_logits=True)
    found = embed(few, recording({"args": args}, input=Input()))
    np.testing.assert_allclose(found.embeddings, expected, atol=1e-4)


@pytest.mark.parametrize("size", [{"input_size": 32}, {"img_size": 32}, {}])
def test_another_trainers_crop_does_not_bring_timms_defaults(recording, size):
    record = {"args": Namespace(crop_pct=0.9, **size)}
    with pytest.raises(InputError, match=r"does not record its input's.* mean and std"):
        load_network(recording(record, input={}))
    assert "crop_pct 0.9, which was not applied" in load_network(recording(record)).notes[0]


def test_a_whole_record_in_timms_words_may_give_one_side(recording):
    record = {"input_size": 32, "crop_pct": 0.9, "mean": 0.4, "std": 0.3}
    assert load_network(recording({"config": record}, input={})).preprocessing.shape == (32, 32)
