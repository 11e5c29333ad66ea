"""Image files to batches of bytes, for embedding and for training, on any device."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

import torch
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib.core.images import refuse_damaged
from fairfer_lib.core.pictures import Picture
from fairfer_lib.core.preprocessing import Preprocessing

Item = TypeVar("Item")

MAX_THREADS = 16  # More would only queue for Python's lock.


class Batch(NamedTuple):
    """The rows that were read, and their bytes, of shape (n, 1 or 4, height, width).

    Colour has Pillow's own layout, in which each pixel ends in an unused fourth byte.
    """

    rows: list[int]
    pixels: torch.Tensor


class Feed:
    """Decodes and resizes pictures with Pillow, on several threads.

    A picture is left out of its batch if it cannot be read, or if ``wanted`` says so of its row and file.
    """

    def __init__(
        self,
        pictures: Sequence[Picture],
        preprocessing: Preprocessing,
        device: torch.device,
        wanted: Callable[[int, bytes], bool] = lambda row, content: True,
    ) -> None:
        self.pictures, self.preprocessing, self.device, self.wanted = pictures, preprocessing, device, wanted
        self.threads = min(torch.get_num_threads(), MAX_THREADS)
        self.faults: list[str] = []

    def batches(
        self, groups: Iterable[Sequence[int]], *, openmp: bool = True
    ) -> Generator[Batch, None, None]:
        """One batch for each group of rows, in order and ahead of need.

        ``openmp`` says that, on the CPU, the caller spreads each batch over the cores. OpenMP crawls if it
        must share them, so the feed then waits its turn.
        """
        lead = 0 if openmp and self.device.type == "cpu" else 3
        with ThreadPoolExecutor(self.threads) as pool:
            for rows, pixels, shares in ahead((self._start(rows, pool) for rows in groups), lead):
                read = list(chain(*shares))
                pixels = pixels if len(read) == len(rows) else pixels[read]
                yield Batch([rows[position] for position in read], pixels.permute(0, 3, 1, 2))

    def refuse_faults(self) -> None:
        """Raise one error that lists every picture so far that could not be read."""
        refuse_damaged(sorted(set(self.faults)))

    def _start(
        self, rows: Sequence[int], pool: ThreadPoolExecutor
    ) -> tuple[Sequence[int], torch.Tensor, Iterator[list[int]]]:
        height, width = self.preprocessing.shape
        mode = "L" if self.preprocessing.greyscale else "RGBX"
        shape = len(rows), height, width, len(mode)
        pixels = torch.empty(shape, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        strip = Image.frombuffer(mode, (width, len(rows) * height), pixels.numpy(), "raw", mode, 0, 1)
        shares = in_groups(range(len(rows)), math.ceil(len(rows) / self.threads))
        return rows, pixels, pool.map(partial(self._fill, strip, rows), shares)

    def _fill(self, strip: Image.Image, rows: Sequence[int], positions: Sequence[int]) -> list[int]:
        """Draw pictures into the batch's memory, seen as one tall image. Returns those that were drawn."""
        height, width = self.preprocessing.shape
        drawn = []
        for position in positions:
            picture = self.pictures[rows[position]]
            try:
                content = picture.read()
                if not self.wanted(rows[position], content):
                    continue
                image = self.preprocessing.resize(picture.load(content))
            except InputError as fault:
                self.faults.append(str(fault))
                continue
            if image.size != (width, height):
                raise InputError(
                    "the model's own resizing gives images of several sizes: give 'input' a size"
                )
            # Image.paste would copy the strip first, and np.asarray would hold Python's lock while it works.
            strip.im.paste(image.im, (0, position * height, width, (position + 1) * height))
            drawn.append(position)
        return drawn


def ahead(items: Iterable[Item], lead: int) -> Iterator[Item]:
    """The same items, each handed over once ``lead`` more have been started."""
    started: deque[Item] = deque()
    for item in items:
        started.append(item)
        if len(started) > lead:
            yield started.popleft()
    while started:
        yield started.popleft()


def in_groups(rows: Sequence[int], size: int) -> list[Sequence[int]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
