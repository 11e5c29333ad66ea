"""What every kind of model is turned into: one pass that gives embeddings and class scores."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.core.devices import out_of_memory
from fairfer_lib.core.preprocessing import Preprocessing


@dataclass(frozen=True)
class Network:
    """``module`` maps normalised pixels to (embeddings, scores). ``identity`` names what it computes."""

    module: torch.nn.Module
    preprocessing: Preprocessing
    classes: tuple[str, ...]
    identity: str
    versions: dict[str, str]
    foreign_parameters: int | None = None  # The number of weights, if a runtime other than torch holds them.
    stateless: bool = False  # A pass leaves nothing behind, so it can be traced, or run on several threads.
    notes: tuple[str, ...] = ()  # Choices made in loading it, which a reader of its embeddings should know.
    mixes_batch: bool = False  # A picture's answer is right only in a batch of its own.

    def parameter_count(self) -> int:
        return self.foreign_parameters or sum(parameter.numel() for parameter in self.module.parameters())

    def card(self) -> dict[str, Any]:
        """What an embedding table records of the model."""
        return {
            "model": fingerprint(self.identity, self.preprocessing.settings()),
            "classes": list(self.classes),
            "versions": self.versions | {"torch": str(torch.__version__)},
            "notes": list(self.notes),
        }


@contextmanager
def explaining_failure(pixels: torch.Tensor) -> Iterator[None]:
    """Put an error in a model's own code into words, with the size of the images that it was given."""
    try:
        yield
    except (RuntimeError, ValueError, AssertionError) as error:
        if isinstance(error, InputError) or out_of_memory(error):
            raise
        height, width = pixels.shape[2:]
        raise InputError(f"the model fails on images of {height} × {width} px: {error}") from error


def weights_fingerprint(module: torch.nn.Module) -> str:
    """A name for the values of the weights, however they were stored."""
    content = hashlib.sha256()
    for name, tensor in sorted(module.state_dict().items()):
        if torch.is_tensor(tensor) and "num_batches_tracked" not in name:
            content.update(name.encode())
            content.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return content.hexdigest()[:20]


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[device] if device and device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device and device.type == "cuda":
            # The seed goes to the current GPU, which need not be the one in use.
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        elif device and device.type == "mps":
            torch.mps.manual_seed(seed)
        yield
