"""The embedding cache: one folder for each model and setting, holding shards that are never edited."""

import threading
import time
import zipfile
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np

from fairfer_lib._utils.files import atomic_path, cache_root, fingerprint

VERSION = 1
# A shard is written after this many images or seconds, which bounds what a killed run loses.
SHARD_IMAGES = 2048
SHARD_SECONDS = 20
# What a shard raises if it was damaged since it was written. Its images are then embedded again.
DAMAGED = (zipfile.BadZipFile, ValueError, EOFError, FileNotFoundError)


def embeddings_root() -> Path:
    return cache_root() / "embeddings" / f"v{VERSION}"


def stored_keys(folders: Iterable[Path]) -> dict[Path, list[str]]:
    """The content keys in each shard of ``folders``."""
    found = {}
    for path in (path for folder in folders for path in sorted(folder.glob("*.npz"))):
        with suppress(*DAMAGED), path.open("rb") as stream, np.load(stream) as shard:
            found[path] = shard["keys"].astype(str).tolist()
    return found


class Results:
    """Embeddings and predicted class numbers of ``count`` rows, filled in any order and from any thread."""

    def __init__(self, count: int) -> None:
        self.keys: list[str] = []  # Of the rows that have been read so far.
        self.predicted = np.zeros(count, np.int32)
        self.embeddings = np.empty((count, 0), np.float32)
        self.lock = threading.Lock()

    def fill(self, rows: np.ndarray | list[int], embeddings: np.ndarray, predicted: np.ndarray) -> None:
        with self.lock:
            if not self.embeddings.size:
                self.embeddings = np.empty((len(self.predicted), embeddings.shape[1]), np.float32)
            self.embeddings[rows], self.predicted[rows] = embeddings, predicted

    def read(self, shards: dict[Path, list[str]], wanted: dict[str, int]) -> list[int]:
        """Fill the row of each ``wanted`` key from the first shard that has it. Returns the other rows."""
        wanted = dict(wanted)
        for path, keys in shards.items():
            places = {key: place for place, key in enumerate(keys) if key in wanted}
            if not places:
                continue
            with suppress(*DAMAGED), path.open("rb") as stream, np.load(stream) as shard:
                embeddings, predicted = (
                    shard[name][[*places.values()]] for name in ("embeddings", "predicted")
                )
                self.fill([wanted.pop(key) for key in places], embeddings, predicted)
        return list(wanted.values())

    def write(self, folder: Path, rows: list[int]) -> None:
        keys = [self.keys[row] for row in rows]
        # Rows mostly come in one run, and a slice spares a copy of them.
        run = range(rows[0], rows[0] + len(rows))
        picked = slice(run.start, run.stop) if rows == list(run) else rows
        with atomic_path(folder / f"{fingerprint(keys)}.npz") as partial, partial.open("wb") as stream:
            np.savez(
                stream,
                keys=np.array(keys, "S"),
                embeddings=self.embeddings[picked],
                predicted=self.predicted[picked],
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
