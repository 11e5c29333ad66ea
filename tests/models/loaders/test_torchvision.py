"""torchvision's classifiers, against the modules that were saved."""

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch import nn

from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import Input

CLASSES = np.array(["anger", "happiness", "sadness"])
SHUFFLENET, MOBILENET = "shufflenet_v2_x0_5", "mobilenet_v3_small"


def saved(spec, name, place, head):
    model = torchvision.models.get_model(name)
    model.set_submodule(place, head)
    torch.save(
        {"state_dict": {f"model.{key}": one for key, one in model.state_dict().items()}}, spec.checkpoint
    )
    return model, spec.model_copy(update={"architecture": None, "torchvision": name})


@torch.no_grad()
def assert_matches(images, spec, model, pixels):
    # Without statistics of its own, an untrained network gives every image the same answer.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    model.train()(pixels)
    torch.save(model.eval().state_dict(), spec.checkpoint)
    last, entering = [layer for layer in model.modules() if isinstance(layer, nn.Linear)][-1], []
    last.register_forward_pre_hook(lambda _, inputs: entering.append(inputs[0]))
    predicted = model(pixels).argmax(1)
    table = embed(images, spec)
    assert entering[0].std(0).mean() > 0.01
    np.testing.assert_allclose(table.embeddings, entering[0], atol=2e-3)
    assert table.table["prediction"].tolist() == CLASSES[predicted].tolist()


@pytest.mark.parametrize(
    ("name", "place", "head"),
    [
        (SHUFFLENET, "fc", lambda: nn.Linear(1024, 3, bias=False)),
        (SHUFFLENET, "fc", lambda: nn.Sequential(nn.Dropout(), nn.Linear(1024, 3))),
        (MOBILENET, "classifier.3", lambda: nn.Linear(1024, 3)),
        (MOBILENET, "classifier", lambda: nn.Sequential(nn.Dropout(), nn.Linear(576, 3))),
    ],
)
def test_replaced_heads(images, spec, pixels, name, place, head):
    torch.manual_seed(0)
    model, spec = saved(spec, name, place, head())
    assert_matches(images, spec, model, pixels)


def test_its_own_preprocessing_and_a_grey_stem(images, spec, pixels):
    torch.manual_seed(0)
    model, spec = saved(spec, SHUFFLENET, "fc", nn.Linear(1024, 3))
    few = type(images)(images.table[:4])
    transform = torchvision.models.get_model_weights(SHUFFLENET).DEFAULT.transforms()
    own = torch.stack([transform(Image.open(path)) for path in few.table["path"]])
    assert_matches(few, spec.model_copy(update={"input": Input(published=True)}), model, own)

    model.conv1[0] = nn.Conv2d(1, 24, 3, 2, 1, bias=False)
    grey = [Image.open(path).convert("L").resize((32, 32), Image.BILINEAR) for path in images.table["path"]]
    assert_matches(images, spec, model, (torch.from_numpy(np.stack(grey))[:, None] / 255 - 0.4) / 0.3)


def test_a_missing_head_gives_embeddings_but_never_predictions(images, spec):
    _, spec = saved(spec, SHUFFLENET, "fc", nn.Identity())
    with pytest.raises(InputError, match=r"missing: fc\.weight"):
        embed(images, spec)
    for headless in (spec.model_copy(update={"classes": None}), spec.untrained(0)):
        table = embed(images, headless)
        assert table.embeddings.shape == (48, 1024) and "prediction" not in table.table


def test_what_a_checkpoint_cannot_tell_points_to_python(images, spec):
    _, spec = saved(spec, SHUFFLENET, "fc", nn.Sequential(nn.Linear(1024, 8), nn.GELU(), nn.Linear(8, 3)))
    for name, cause in {
        SHUFFLENET: r"(?s)unexpected: fc\.0\.weight.*fairfer_lib\.embed",
        "inception_v3": r"rescale its input.*fairfer_lib\.embed",
        "resnet_18": "did you mean resnet18",
    }.items():
        with pytest.raises(InputError, match=cause):
            embed(images, spec.model_copy(update={"torchvision": name}))
