"""Embedding with any ``torch.nn.Module``, from Python."""

import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from fairfer_lib._utils.containers import as_sequence
from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib._utils.files import fingerprint
from fairfer_lib._utils.limits import MAX_GROUPS
from fairfer_lib.core.devices import choose_device
from fairfer_lib.core.network import Network, Tapped, tapped, weights_fingerprint
from fairfer_lib.core.preprocessing import Preprocessing
from fairfer_lib.core.trial import tried
from fairfer_lib.data.embedding_table import table_output, write_embedding_table
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.models.cache.embed import embed_network
from fairfer_lib.models.spec import Input, Output, class_names

SCORES = (
    "The module's outputs look like class scores (logits), not embeddings. Give 'classes' or 'classifier' to "
    "take the input of its last layer."
)


def embed_module(
    images: str | Path | Sequence[str | Path] | Manifest,
    module: torch.nn.Module,
    *,
    size: int | tuple[int, int],
    mean: float | Sequence[float],
    std: float | Sequence[float],
    greyscale: bool = False,
    classes: Sequence[str] | Mapping[Any, Any] | None = None,
    classifier: str | None = None,
    output: str | int | Mapping[str, Any] | None = None,
    split: str | None = None,
    device: str | None = None,
    out: str | Path | None = None,
    crop: float = 1.0,
) -> EmbeddingTable:
    """Embed images with a PyTorch module, which is left as it was.

    Parameters
    ----------
    images
        A data set's folder, a label table, or a list of image files.
    module
        Takes a float32 batch of shape (n, 3, height, width). Given ``classes`` or ``classifier``, it returns
        class scores, and the embedding is its classifier's input. Given neither, it returns the embeddings.
    size
        One side, or (height, width). The whole picture is resized to it with Pillow's bilinear filter.
    mean, std
        One number, or one for each of red, green and blue, applied to values scaled to [0, 1].
    greyscale
        Convert to grey first, and repeat that to three channels.
    classes
        The expressions that the module's outputs stand for: a list, or a mapping such as ``class_to_idx``.
    classifier
        The classifier's name in ``module.named_modules()``. By default, the last linear layer behind
        the scores.
    output
        Which of several outputs is meant, by key or position; or a dict, as in a model file.
    split
        Use only this split of a data set: ``"train"``, ``"valid"`` or ``"test"``.
    device
        ``"cuda"``, ``"cuda:N"``, ``"mps"`` or ``"cpu"``. By default, the first that is available.
    out
        A ``.parquet`` file to write the result to, for ``fairfer audit``.
    crop
        Keep this central fraction of each side of every picture.

    Returns
    -------
    EmbeddingTable
        ``.embeddings`` is a float32 array with one row per image. ``.table`` is a DataFrame of the same rows:
        ``path``, the labels and, given ``classes``, ``prediction``. ``.notes`` says what was left out.

    Examples
    --------
    >>> import tempfile, PIL.Image, fairfer_lib
    >>> layers = torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, 5), torch.nn.Linear(5, 2)
    >>> options = dict(size=8, mean=0.5, std=0.5, classes={"sad": 1, "happy": 0})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     PIL.Image.new("RGB", (48, 48), "grey").save(f"{folder}/face.png")
    ...     result = fairfer_lib.embed([f"{folder}/face.png"], torch.nn.Sequential(*layers), **options)
    >>> result.embeddings.shape, result.provenance["classes"]
    ((1, 5), ['happiness', 'sadness'])
    """
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    given = Input.check({"size": size, "mean": mean, "std": std, "greyscale": greyscale}, "embed")
    if given.lacking:
        raise InputError(f"a module does not say what input it takes: give {', '.join(given.lacking)}")
    names, own = class_names(classes), copy.deepcopy(module).float()
    network = Network(
        tapped(own, classifier) if names or classifier else _Embeddings(own),
        Preprocessing(given),
        names,
        fingerprint(weights_fingerprint(own), bool(names), classifier),
        {},
        # Dynamic quantisation takes its scale from the whole batch.
        mixes_batch=any("quantized.dynamic" in type(layer).__module__ for layer in own.modules()),
    )
    network = tried(network, Output.check(output, "output"), choose_device(device))
    description = f"PyTorch module {type(module).__name__}"
    with nullcontext() if out is None else table_output(Path(out)) as path:
        table = embed_network(_manifest(images, split), network, description, crop=crop, device=device)
        if not (names or classifier) and _gives_scores(own, table.embeddings.shape[1]):
            warnings.warn(SCORES, InputWarning, stacklevel=2)
            table = replace(table, notes=(*table.notes, SCORES))
        if path:
            write_embedding_table(table, path)
    return table


class _Embeddings(Tapped):
    """A module whose output is itself the embedding."""

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.outputs(pixels)[self.output], None


def _gives_scores(module: torch.nn.Module, width: int) -> bool:
    """Whether the output is as wide as the last linear layer, and that is a likely number of classes."""
    widths = [layer.out_features for layer in module.modules() if isinstance(layer, torch.nn.Linear)]
    return widths[-1:] == [width] and (width <= MAX_GROUPS or width == getattr(module, "num_classes", 1000))


def _manifest(images: str | Path | Sequence[str | Path] | Manifest, split: str | None) -> Manifest:
    if isinstance(images, str | os.PathLike):
        return read_dataset(images, split=split)
    if split is not None:
        raise InputError("split goes with a data set's folder or a label table")
    if isinstance(images, Manifest):
        return images
    paths = as_sequence(images, "images", ordered=False)
    return Manifest(pd.DataFrame({"path": [str(Path(path).absolute()) for path in paths]}))
