"""Image files and a torch module in, embeddings out."""

import copy
import warnings
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from fairfer_lib._utils.containers import as_sequence
from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib._utils.limits import MAX_GROUPS
from fairfer_lib.core.devices import choose_device
from fairfer_lib.core.feed import Feed
from fairfer_lib.core.inference import Inference
from fairfer_lib.core.model_input import ModelInput
from fairfer_lib.core.network import Network
from fairfer_lib.core.pictures import Picture, pictures_in, table_of
from fairfer_lib.core.preprocessing import Preprocessing
from fairfer_lib.core.trial import tried

SCORES = "The module's outputs look like class scores (logits), not embeddings."

Known = dict[str, tuple[np.ndarray, int]]  # An embedding and a class number, by a picture's key.


def embed(
    files: Iterable[str | Path],
    module: torch.nn.Module,
    *,
    size: int | tuple[int, int],
    mean: float | Sequence[float],
    std: float | Sequence[float],
    greyscale: bool = False,
    device: str | None = None,
    half: bool = False,
) -> np.ndarray:
    """Embed image files with a PyTorch module, which is left as it was. Nothing is cached.

    Parameters
    ----------
    files
        The images' paths. Any that cannot be read are listed in one error.
    module
        A network without its classifier. It takes a float32 batch of shape (n, 3, height, width).
    size
        One side, or (height, width). The whole picture is resized to it with Pillow's bilinear filter.
    mean, std
        One number, or one for each of red, green and blue, applied to values scaled to [0, 1].
    greyscale
        Convert to grey first, and repeat that to three channels.
    device
        ``"cuda"``, ``"cuda:N"``, ``"mps"`` or ``"cpu"``. By default, the first that works.
    half
        Use half precision, under CUDA or on a processor that has bfloat16.

    Returns
    -------
    array of shape (images, width)
        In float32, and in the order of ``files``. Copies of a file get exactly equal rows.
    """
    chosen = choose_device(device)
    network = network_of(module, size=size, mean=mean, std=std, greyscale=greyscale)
    network = tried(replace(network, module=_WithoutScores(network.module)), chosen)
    pictures = pictures_in(table_of(as_sequence(files, "files")))
    embeddings = embed_pictures(pictures, network, chosen, half, type(module).__name__).embeddings
    if gives_scores(module, embeddings.shape[1]):
        warnings.warn(f"{SCORES} Replace its last layer by torch.nn.Identity().", InputWarning, stacklevel=2)
    return embeddings


class Embeddings(NamedTuple):
    """For each picture: a fingerprint of its content, its embedding, and its class number."""

    keys: list[str]
    embeddings: np.ndarray
    predicted: np.ndarray


def embed_pictures(
    pictures: Sequence[Picture],
    network: Network,
    device: torch.device,
    half: bool,
    label: str,
    known: Known | None = None,
) -> Embeddings:
    """Embed the pictures. Those in ``known`` are taken from there, and the others are added to it."""
    if not pictures:
        raise InputError("there are no images to embed")
    known, keys = {} if known is None else known, [""] * len(pictures)

    def is_new(row: int, content: bytes) -> bool:
        keys[row] = pictures[row].key(content)
        return keys[row] not in known

    feed = Feed(pictures, network.preprocessing, device, is_new)
    inference = Inference(network, device, None, half)
    with closing(inference.answers(feed, list(range(len(pictures))), label)) as answers:
        for rows, embeddings, predicted in answers:
            # The copy frees a GPU's pinned memory.
            for row, embedding, number in zip(rows, embeddings.copy(), predicted.tolist(), strict=True):
                known.setdefault(keys[row], (embedding, number))
    feed.refuse_faults()
    vectors, numbers = zip(*(known[key] for key in keys), strict=True)
    return Embeddings(keys, np.stack(vectors), np.array(numbers))


def network_of(module: torch.nn.Module, **takes: Any) -> Network:
    """A float32 copy of a user's module, which takes its input as ``ModelInput`` describes."""
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    given = ModelInput.check(takes, "embed")
    if given.lacking:
        raise InputError(f"a module does not say what input it takes: give {', '.join(given.lacking)}")
    # Dynamic quantisation takes its scale from the whole batch.
    quantised = any("quantized.dynamic" in type(layer).__module__ for layer in module.modules())
    return Network(copy.deepcopy(module).float(), Preprocessing(given), (), "", {}, mixes_batch=quantised)


class _WithoutScores(torch.nn.Module):
    """A module whose output is itself the embedding."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, None]:
        embeddings = self.module(pixels)
        if not torch.is_tensor(embeddings):
            raise InputError(f"the module must return one tensor, not a {type(embeddings).__name__}")
        return embeddings, None


def gives_scores(module: torch.nn.Module, width: int) -> bool:
    """Whether the output is as wide as the last linear layer, and that is a likely number of classes."""
    widths = [layer.out_features for layer in module.modules() if isinstance(layer, torch.nn.Linear)]
    return widths[-1:] == [width] and (width <= MAX_GROUPS or width == getattr(module, "num_classes", 1000))
