"""The embedding cache: one folder for each model and setting, holding shards that are never edited."""

import time
import zipfile
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

import numpy as np

from fairfer_lib._utils.files import atomic_path, cache_root, fingerprint

VERSION = 1
# A shard is written after this many images or seconds, which bounds what a killed run loses.
SHARD_IMAGES = 2048
SHARD_SECONDS = 20


def embeddings_root() -> Path:
    return cache_root() / "embeddings" / f"v{VERSION}"


class Results:
    """Embeddings and predicted class numbers for a list of distinct content keys, filled in any order."""

    def __init__(self, keys: list[str]) -> None:
        self.keys = keys
        self.done = np.zeros(len(keys), bool)
        self.predicted = np.zeros(len(keys), np.int32)
        self.embeddings = np.empty((len(keys), 0), np.float32)

    def missing(self) -> list[int]:
        return np.flatnonzero(~self.done).tolist()

    def fill(self, rows: np.ndarray | list[int], embeddings: np.ndarray, predicted: np.ndarray) -> None:
        if not self.done.any():
            self.embeddings = np.empty((len(self.keys), embeddings.shape[1]), np.float32)
        self.embeddings[rows], self.predicted[rows], self.done[rows] = embeddings, predicted, True

    def read(self, folders: Iterable[Path]) -> None:
        """Take whatever is still missing from the shards in ``folders``."""
        row_of = {key.encode(): row for row, key in enumerate(self.keys)}
        for path in (path for folder in folders for path in sorted(folder.glob("*.npz"))):
            if self.done.all():
                return
            try:
                with path.open("rb") as stream, np.load(stream) as shard:
                    rows = np.array([row_of.get(key, -1) for key in shard["keys"].tolist()])
                    wanted = (rows >= 0) & ~self.done[rows]
                    if wanted.any():
                        self.fill(rows[wanted], shard["embeddings"][wanted], shard["predicted"][wanted])
            except (zipfile.BadZipFile, ValueError, EOFError, FileNotFoundError):
                continue  # Damaged since it was written: its images are embedded again.

    def write(self, folder: Path, rows: list[int]) -> None:
        keys = [self.keys[row] for row in rows]
        with atomic_path(folder / f"{fingerprint(keys)}.npz") as partial, partial.open("wb") as stream:
            np.savez(
                stream,
                keys=np.array(keys, "S"),
                embeddings=self.embeddings[rows],
                predicted=self.predicted[rows],
            )


class ShardWriter:
    """Saves finished rows in the background, so that a GPU never waits for the disk."""

    def __init__(self, results: Results, folder: Path) -> None:
        self.results, self.folder = results, folder
        self.rows: list[int] = []
        self.saved_at = time.monotonic()
        self.thread = ThreadPoolExecutor(1)
        self.writing: Future[None] | None = None

    def add(self, rows: list[int]) -> None:
        self.rows += rows
        if len(self.rows) >= SHARD_IMAGES or time.monotonic() > self.saved_at + SHARD_SECONDS:
            self._save()

    def _save(self) -> None:
        if self.writing:
            self.writing.result()  # Raises if the disk was full.
        self.writing = self.thread.submit(self.results.write, self.folder, self.rows) if self.rows else None
        self.rows, self.saved_at = [], time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.thread:
            self._save()
            if self.writing:
                self.writing.result()
