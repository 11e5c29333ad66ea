"""Batches of pixels from image files, for embedding and for training."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib.data.images import refuse_damaged
from fairfer_lib.models.pictures import File, Picture
from fairfer_lib.models.preprocessing import Preprocessing
from fairfer_lib.models.threads import on_own_thread


class Batch(NamedTuple):
    """The rows that could be read, and their uint8 pixels, of shape (n, 1 or 3, height, width)."""

    rows: list[int]
    pixels: torch.Tensor


class Decoder:
    """Reads pictures with Pillow. Those that fail are left out of their batch and gathered in ``faults``."""

    def __init__(
        self, pictures: Sequence[Picture], preprocessing: Preprocessing, device: torch.device
    ) -> None:
        self.pictures = pictures
        self.preprocessing = preprocessing
        self.device = device
        self.faults: list[str] = []
        self.threads = torch.get_num_threads()

    def batches(self, groups: Iterable[Sequence[int]]) -> Iterator[Batch]:
        """One batch for each group of rows."""
        with ThreadPoolExecutor(self.threads) as pool:
            batches = (self.decode(rows, pool) for rows in groups)
            # On the CPU, decoding beside the model would take its cores, and OpenMP crawls if it must share.
            yield from batches if self.device.type == "cpu" else on_own_thread(batches)

    def batches_of(self, files: Iterator[File], size: int) -> Iterator[Batch]:
        """Batches of files that are still being found."""
        return self.batches(iter(lambda: [row for row, _ in islice(files, size)], []))

    def decode(self, rows: Sequence[int], pool: ThreadPoolExecutor) -> Batch:
        shares = pool.map(self._read, np.array_split(np.asarray(rows, int), self.threads))
        return _stacked([pair for share in shares for pair in share])

    def decode_here(self, rows: Sequence[int]) -> Batch:
        """A batch read on the caller's thread alone."""
        return _stacked(self._read(np.asarray(rows, int)))

    def report_faults(self) -> None:
        refuse_damaged(sorted(set(self.faults)))

    def _read(self, rows: np.ndarray) -> list[tuple[int, np.ndarray]]:
        read = []
        for row in rows.tolist():
            try:
                read.append((row, self.preprocessing.resize(self.pictures[row].load())))
            except InputError as fault:
                self.faults.append(str(fault))
        return read


def _stacked(read: list[tuple[int, np.ndarray]]) -> Batch:
    if not read:
        return Batch([], torch.empty(0))
    pixels = torch.from_numpy(np.stack([pixels for _, pixels in read])).permute(0, 3, 1, 2)
    return Batch([row for row, _ in read], pixels)


def in_groups(rows: Sequence[int], size: int) -> list[Sequence[int]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
