"""Which images a model was trained on, as far as its weights, or a table that it made, record."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from fairfer_lib import __version__
from fairfer_lib._utils.files import atomic_path, cache_root, file_fingerprint, fingerprint
from fairfer_lib.core.pictures import Picture, pictures_in
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.models.record import training_record
from fairfer_lib.models.spec import ModelSpec
from fairfer_lib.models.training.copies import SAME_PICTURE, agreement, perceptual_hashes


def record_of(pictures: Sequence[Picture]) -> dict[str, Any]:
    """What trained weights keep of their pictures."""
    files = tuple(file_fingerprint(picture.path) for picture in pictures)
    return {"images": sorted(set(files)), "perceptual_hashes": _hashes(tuple(pictures), files)}


@lru_cache(maxsize=4)
def _hashes(pictures: tuple[Picture, ...], files: tuple[str, ...]) -> str:
    """A study trains many models on one set. ``files`` are the fingerprints, which tell a changed set."""
    return perceptual_hashes(pictures)


def was_trained_on(images: Manifest, spec: ModelSpec | None) -> np.ndarray:
    """Which images trained or validated the model, or are copies of one that did."""
    if isinstance(images, EmbeddingTable):
        if marked := set(images.provenance.get("trained_on", ())):
            return np.array([name in marked for name in _embedding_fingerprints(images)], bool)
        return np.zeros(len(images), bool)
    record = training_record(spec.weights if spec else None)
    if "images" not in record or "path" not in images.table:
        return np.zeros(len(images), bool)
    pictures, learnt = pictures_in(images.table), set(record["images"])
    # A file that cannot be read is left for the embedding loop to report.
    files = [file_fingerprint(each.path) if Path(each.path).is_file() else "" for each in pictures]
    same_file = np.array([file in learnt for file in files], bool)
    if "perceptual_hashes" not in record:  # Weights from release 0.1.0 list only their files.
        return same_file
    return same_file | _copies(pictures, files, record["perceptual_hashes"])


def with_training_marked(table: EmbeddingTable, spec: ModelSpec) -> EmbeddingTable:
    """A table travels without its images or model, so it names such images by their embeddings."""
    learnt = table.select(was_trained_on(Manifest(table.table), spec))
    marks = {"trained_on": sorted(set(_embedding_fingerprints(learnt)))} if len(learnt) else {}
    return replace(table, provenance=table.provenance | marks)


def _copies(pictures: Sequence[Picture], files: list[str], hashes: str) -> np.ndarray:
    """The answer is cached, so that a repeated audit decodes no picture."""
    key = fingerprint(files, [picture[1:] for picture in pictures], hashes, __version__)
    path = cache_root() / "copies" / f"{key}.npy"
    with suppress(FileNotFoundError, ValueError, EOFError):
        return np.load(path)
    copies = agreement(pictures, hashes) >= SAME_PICTURE
    with atomic_path(path) as partial, partial.open("wb") as stream:
        np.save(stream, copies)
    return copies


def _embedding_fingerprints(table: EmbeddingTable) -> Iterator[str]:
    return (hashlib.sha256(row.tobytes()).hexdigest()[:20] for row in table.embeddings)
