"""What only a real GPU can show. ``FAIRFER_DEVICE=cuda pytest tests/core tests/models`` runs more on it."""

import gc
import shutil
from functools import partial

import numpy as np
import pytest
import torch

import fairfer_lib
from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import Input, ModelSpec
from fairfer_lib.models.training.recipe import Recipe
from fairfer_lib.models.training.train import history, trained

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

RESNET = ModelSpec(architecture="resnet50", seed=0, input=Input(size=320))  # 100 MB of weights.


@pytest.fixture(autouse=True)
def any_device(own_cache, monkeypatch):
    monkeypatch.delenv("FAIRFER_DEVICE")


@pytest.fixture
def leave_free():
    def limit(megabytes):
        gc.collect()
        torch.cuda.empty_cache()
        allowed = torch.cuda.memory_reserved() + megabytes * 2**20
        torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])

    yield limit
    torch.cuda.set_per_process_memory_fraction(1.0)


def error(found, exact):
    return (np.linalg.norm(found - exact, axis=1) / np.linalg.norm(exact, axis=1)).max()


@pytest.fixture
def exact(images, empty_cache):
    embeddings = embed(images, RESNET, device="cpu").embeddings
    shutil.rmtree(empty_cache)
    return embeddings


def test_every_gpu_gives_the_cpus_embeddings_unless_asked_for_half(images, exact, empty_cache):
    torch.set_float32_matmul_precision("high")  # As many training scripts do.
    for index in range(torch.cuda.device_count()):
        assert (
            1e-5
            < error(embed(images, RESNET, device=f"cuda:{index}", fast_gpu=True).embeddings, exact)
            < 0.01
        )
        assert 0 < error(embed(images, RESNET, device=f"cuda:{index}").embeddings, exact) < 1e-5
        shutil.rmtree(empty_cache)
    assert (torch.get_float32_matmul_precision(), torch.cuda.current_device()) == ("high", 0)
    torch.set_float32_matmul_precision("highest")


def test_embedding_fits_itself_into_the_free_memory(images, exact, leave_free):
    leave_free(400)
    assert error(embed(images, RESNET).embeddings, exact) < 1e-5


@pytest.mark.parametrize(
    ("megabytes", "side"), [(30, 320), (130, 2048), (130, 4096)], ids=["model", "pass", "copy"]
)
def test_embedding_says_what_to_do_where_nothing_fits(images, leave_free, megabytes, side):
    leave_free(megabytes)
    with pytest.raises(InputError, match="too little free memory"):
        embed(images, RESNET.model_copy(update={"input": Input(size=side)}))


def test_a_module_that_does_not_fit_says_what_to_do(images, leave_free):
    leave_free(30)
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 64 * 64, 2048))
    with pytest.raises(InputError, match="too little free memory"):
        fairfer_lib.embed(images, module, size=64, mean=0, std=1)


def test_training_fits_itself_into_the_free_memory_or_says_what_to_do(images, leave_free):
    recipe = partial(Recipe, architecture="resnet50", pretrained=False, epochs=2, validation=0.25)
    for megabytes in (30, 130, 330):  # Too little for the model, its gradients, and the optimiser.
        leave_free(megabytes)
        with pytest.raises(InputError, match="too little free memory"):
            trained(images, recipe(input=Input(size=64)))
    leave_free(1200)
    assert np.isfinite(history(trained(images, recipe(input=Input(size=320))))["loss"]).tolist() == [True] * 2
