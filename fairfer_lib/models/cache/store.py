"""The embedding cache: one folder for each model and setting, holding shards that are never edited."""

import time
import zipfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from fairfer_lib._utils.files import atomic_path, cache_root, fingerprint

VERSION = 2
# A shard is written after this many images or seconds, which bounds what a killed run loses.
SHARD_IMAGES = 2048
SHARD_SECONDS = 20
# What a shard raises if it was damaged since it was written. Its images are then embedded again.
DAMAGED = (zipfile.BadZipFile, ValueError, EOFError, FileNotFoundError)


def embeddings_root() -> Path:
    return cache_root() / "embeddings" / f"v{VERSION}"


class Store:
    """The embeddings and class numbers of a job's rows: from the shards in ``folders``, or newly made.

    ``keys`` names each row's content. The caller fills it in as files are read.
    """

    def __init__(self, folders: Iterable[Path], keys: list[str]) -> None:
        self.keys = keys
        self.shards: dict[Path, list[str]] = {}
        for path in (path for folder in folders for path in sorted(folder.glob("*.npz"))):
            with suppress(*DAMAGED), path.open("rb") as stream, np.load(stream) as shard:
                self.shards[path] = shard["keys"].astype(str).tolist()
        self.stored: set[str] = set().union(*self.shards.values())
        self.row_of: dict[str, int] = {}  # For each key, the one row that has been filled.
        self.folders_used: set[Path] = set()  # Those that a row was read from, or made for.
        self.embeddings = np.empty((len(keys), 0), np.float32)
        self.predicted = np.zeros(len(keys), np.int32)

    def read(self) -> list[int]:
        """Fill what the shards hold. Returns a row for each key that none could supply."""
        wanted = {key: row for row, key in enumerate(self.keys) if key not in self.row_of}
        for path, keys in self.shards.items():
            if found := [position for position, key in enumerate(keys) if key in wanted]:
                with suppress(*DAMAGED), path.open("rb") as stream, np.load(stream) as shard:
                    embeddings, predicted = shard["embeddings"][found], shard["predicted"][found]
                    self._fill([wanted.pop(keys[position]) for position in found], embeddings, predicted)
                    self.folders_used.add(path.parent)
        self.stored -= wanted.keys()
        return list(wanted.values())

    def add(self, answers: Iterable[tuple[list[int], np.ndarray, np.ndarray]], folder: Path) -> None:
        """Take rows as they are made, and save them in the background: a GPU never waits for the disk."""
        unsaved: list[int] = []
        with ThreadPoolExecutor(1) as disk:
            writing, saved_at = disk.submit(self._write, folder, []), time.monotonic()
            try:
                for answer in answers:
                    unsaved += self._fill(*answer)
                    self.folders_used.add(folder)
                    if len(unsaved) >= SHARD_IMAGES or time.monotonic() > saved_at + SHARD_SECONDS:
                        writing.result()  # Raises if the disk was full.
                        writing = disk.submit(self._write, folder, unsaved)
                        unsaved, saved_at = [], time.monotonic()
            finally:
                writing.result()
                self._write(folder, unsaved)

    def results(self) -> tuple[np.ndarray, np.ndarray]:
        """Every row's embedding and class number. Copies of one picture get the very same."""
        source = np.array([self.row_of[key] for key in self.keys])
        copies = np.flatnonzero(source != np.arange(len(source)))
        self.embeddings[copies] = self.embeddings[source[copies]]
        return self.embeddings, self.predicted[source]

    def _fill(self, rows: Sequence[int], embeddings: np.ndarray, predicted: np.ndarray) -> list[int]:
        """Returns those of ``rows`` that are the first with their key."""
        if not self.embeddings.size:
            self.embeddings = np.empty((len(self.keys), embeddings.shape[1]), np.float32)
        self.embeddings[rows], self.predicted[rows] = embeddings, predicted
        return [row for row in rows if self.row_of.setdefault(self.keys[row], row) == row]

    def _write(self, folder: Path, rows: list[int]) -> None:
        if keys := [self.keys[row] for row in rows]:
            embeddings, predicted = self.embeddings[rows], self.predicted[rows]
            with atomic_path(folder / f"{fingerprint(keys)}.npz") as partial, partial.open("wb") as stream:
                np.savez(stream, keys=np.array(keys, "S"), embeddings=embeddings, predicted=predicted)
