"""Every model is tried on a few made-up pictures before it is trusted."""

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib.core.devices import full_precision, working_on
from fairfer_lib.core.network import Network, explaining_failure, seeded
from fairfer_lib.core.preprocessing import Preprocessing

REPEATS = 30  # Passes to catch chance, which may change an answer only now and then.
ROUNDING = 1e-4  # The share of an answer's largest value by which the order of a sum can move it.
CPU = torch.device("cpu")
TO_EVAL = "Save or export it again in evaluation mode"

Outputs = list[torch.Tensor]  # Embeddings and any scores, with a row for each picture.


def tried(network: Network, device: torch.device = CPU) -> Network:
    """The network, if it is a fixed function of one picture."""
    with on_trial(network, device) as pixels:
        return replace(network, mixes_batch=_mixes_batch(network, pixels))


@contextmanager
def on_trial(network: Network, device: torch.device) -> Iterator[torch.Tensor]:
    """Put the network on the device, ready for passes in full precision, and give a batch to try it on."""
    pixels = made_up_batch(network.preprocessing)
    with working_on(device), full_precision(), torch.no_grad(), seeded(0, device):
        network.module.eval().to(device)
        with explaining_failure(pixels):
            yield pixels.to(device)


def made_up_batch(preprocessing: Preprocessing) -> torch.Tensor:
    """Four different pictures, always the same, as the model takes them."""
    patches = np.random.default_rng(0).integers(0, 120, (4, 8, 8, 3), np.uint8)
    pictures = [Image.fromarray(each + light) for each, light in zip(patches, (60, 90, 0, 135), strict=True)]
    resized = np.stack([np.atleast_3d(preprocessing.resize(each)) for each in pictures])
    return preprocessing.normalise(torch.from_numpy(resized).permute(0, 3, 1, 2))


def _mixes_batch(network: Network, pixels: torch.Tensor) -> bool:
    """Whether it needs one picture at a time. A model that even this would not mend is refused."""

    def answer(*pictures: int) -> Outputs:
        parts = network.module(pixels[list(pictures)])[: 2 if network.classes else 1]
        if any(part.shape[:1] != (len(pictures),) for part in parts):
            raise InputError("the model must return one row for each image")
        return [part.float().nan_to_num() for part in parts]  # The embedding loop refuses NaN.

    def rows(parts: Outputs, *numbers: int) -> Outputs:
        return [part[list(numbers)] for part in parts]

    before = _generators()
    first, second = answer(0, 0, 0, 1), answer(0, 0, 2, 3)
    own = rows(first, 0, 0)
    moved = max(_change(own, rows(first, 1, 2)), _change(own, rows(second, 0, 1)))
    repeats = REPEATS if _generators() != before else 3 if moved > ROUNDING else 0
    if any(_change(first, answer(0, 0, 0, 1)) > ROUNDING for _ in range(repeats)):
        raise InputError(
            "the model answers at random: it gave different answers for the same pictures. Dropout or "
            f"augmentation is probably left on, as by F.dropout(x) without training=self.training. {TO_EVAL}"
        )
    if network.mixes_batch or moved <= ROUNDING:
        return network.mixes_batch
    # A batch's statistics ignore its order, and are wrong even for a batch of one. Any other mixing is a
    # slip in indexing, as in timm's GCViT, which a picture on its own escapes.
    if _change(rows(second, 2, 0, 3, 1), answer(2, 0, 3, 0)) < moved / 30:
        raise InputError(
            "the model's answer for a picture depends on the others in its batch, as when batch norm is in "
            f"training mode or keeps no running statistics. {TO_EVAL}"
        )
    return True


def _change(these: Outputs, those: Outputs) -> float:
    """The largest difference, as a share of the largest value."""
    pairs = zip(these, those, strict=True)
    return max(float((one - other).abs().max() / one.abs().max().clamp(min=1e-30)) for one, other in pairs)


def _generators() -> bytes:
    """The state of each source of chance that a model's code may draw on."""
    gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    states = [state.numpy() for state in (torch.get_rng_state(), *gpus)]
    return pickle.dumps((states, np.random.get_state(), random.getstate()))
