"""``fairfer_lib.embed``: a set of images and a model of either kind in, an embedding table out."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairfer_lib._utils.containers import as_sequence
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import listed
from fairfer_lib.core.pictures import table_of
from fairfer_lib.data.embedding_table import table_output, write_embedding_table
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.models.cache.embed import embed as embed_cached
from fairfer_lib.models.encoders import ModuleEncoder
from fairfer_lib.models.spec import read_model_file
from fairfer_lib.models.training.seen import with_training_marked

if TYPE_CHECKING:
    import torch


def embed(
    images: str | Path | Sequence[str | Path] | Manifest,
    module: "torch.nn.Module | str | Path",
    *,
    size: int | tuple[int, int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    greyscale: bool | None = None,
    classes: Sequence[str] | Mapping[Any, Any] | None = None,
    classifier: str | None = None,
    output: str | int | Mapping[str, Any] | None = None,
    split: str | None = None,
    device: str | None = None,
    out: str | Path | None = None,
    crop: float = 1.0,
) -> EmbeddingTable:
    """Embed a set of images with a model file, or with a PyTorch module, which is left as it was.

    Parameters
    ----------
    images
        A data set's folder, a label table, or a list of image files.
    module
        The path of a model file, which then says all that ``size`` to ``output`` would. Or a module that
        takes a float32 batch of shape (n, 3, height, width). Given ``classes`` or ``classifier``, it returns
        class scores, and the embedding is its classifier's input. Given neither, it returns the embeddings.
        Only a model file's embeddings are cached.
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
    >>> import tempfile, PIL.Image, torch, fairfer_lib
    >>> layers = torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, 5), torch.nn.Linear(5, 2)
    >>> options = dict(size=8, mean=0.5, std=0.5, classes={"sad": 1, "happy": 0})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     PIL.Image.new("RGB", (48, 48), "grey").save(f"{folder}/face.png")
    ...     result = fairfer_lib.embed([f"{folder}/face.png"], torch.nn.Sequential(*layers), **options)
    >>> result.embeddings.shape, result.provenance["classes"]
    ((1, 5), ['happiness', 'sadness'])
    """
    takes = {"size": size, "mean": mean, "std": std, "greyscale": greyscale}
    gives = {"classes": classes, "classifier": classifier, "output": output}
    options = {name: value for name, value in (takes | gives).items() if value is not None}
    with nullcontext() if out is None else table_output(Path(out).expanduser()) as path:
        manifest = _manifest(images, split)
        if not isinstance(module, str | os.PathLike):
            table = ModuleEncoder(module, options | {"device": device}).embed(manifest, crop)
        elif options:
            raise InputError(
                f"A model file says what its model takes and gives: leave out {listed(options)}."
            )
        else:
            spec = read_model_file(Path(module).expanduser())
            table = with_training_marked(embed_cached(manifest, spec, crop=crop, device=device), spec)
        if path:
            write_embedding_table(table, path)
    return table


def _manifest(images: str | Path | Sequence[str | Path] | Manifest, split: str | None) -> Manifest:
    if isinstance(images, str | os.PathLike):
        return read_dataset(images, split=split)
    if split is not None:
        raise InputError("split goes with a data set's folder or a label table")
    if isinstance(images, Manifest):
        return images
    return Manifest(table_of(as_sequence(images, "images", ordered=False)))
