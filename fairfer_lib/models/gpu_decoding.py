"""JPEG decoding and resizing on the device, to within a level or so of what Pillow gives."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import torch
from torch.nn import functional

from fairfer_lib.models.batches import Batch, Decoder
from fairfer_lib.models.jpeg_headers import Window, plain_window
from fairfer_lib.models.pictures import File, Picture, read_files
from fairfer_lib.models.preprocessing import Preprocessing
from fairfer_lib.models.threads import on_own_thread

LUMA = (0.299, 0.587, 0.114)


class Parcel(NamedTuple):
    """One batch's files: the plain JPEGs, by row and as nvJPEG takes them, and the rows of the others."""

    windows: dict[int, Window]
    encoded: list[torch.Tensor]
    others: list[int]


def decoder_for(
    pictures: Sequence[Picture], preprocessing: Preprocessing, device: torch.device, fast: bool
) -> Decoder:
    if fast and preprocessing.resizes_on_device():
        try:
            return DeviceDecoder(pictures, preprocessing, device)
        except ImportError:
            warnings.warn("this torchvision cannot decode JPEGs, so Pillow does it on the CPU", stacklevel=1)
    return Decoder(pictures, preprocessing, device)


class DeviceDecoder(Decoder):
    """Decodes plain JPEGs with torchvision (nvJPEG, under CUDA), and leaves all else to the image loader.

    One thread reads and sorts the files, a second feeds the decoder, and the caller's runs the model.
    """

    def __init__(
        self, pictures: Sequence[Picture], preprocessing: Preprocessing, device: torch.device
    ) -> None:
        # Deprecated since torchvision 0.29, so nothing else may depend on it.
        from torchvision.io import ImageReadMode, decode_jpeg

        super().__init__(pictures, preprocessing, device)
        self.decode_jpegs = lambda encoded: decode_jpeg(encoded, ImageReadMode.RGB, self.device)
        # Work on a stream of its own overlaps the forward pass.
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def batches(self, groups: Iterable[Sequence[int]]) -> Iterator[Batch]:
        return self._decoded(self._parcel(read_files(self.pictures, map(int, rows))) for rows in groups)

    def batches_of(self, files: Iterator[File], size: int) -> Iterator[Batch]:
        return self._decoded(iter(lambda: self._parcel(islice(files, size)), Parcel({}, [], [])))

    def _decoded(self, parcels: Iterator[Parcel]) -> Iterator[Batch]:
        with ThreadPoolExecutor(self.threads) as pool:
            yield from on_own_thread(self._unpack(parcel, pool) for parcel in on_own_thread(parcels))

    def _parcel(self, files: Iterable[File]) -> Parcel:
        windows, contents, others = {}, [], []
        for row, content in files:
            window = plain_window(self.pictures[row], content)
            if window is None:
                others.append(row)
            else:
                windows[row] = window
                contents.append(content)
        if not contents:
            return Parcel({}, [], others)
        joined = torch.frombuffer(bytearray().join(contents), dtype=torch.uint8)
        return Parcel(windows, list(joined.split_with_sizes(list(map(len, contents)))), others)

    def _unpack(self, parcel: Parcel, pool: ThreadPoolExecutor) -> Batch:
        with torch.cuda.stream(self.stream):
            try:
                parts, rest = self._decode_plain(parcel) if parcel.windows else [], parcel.others
            except RuntimeError:  # A damaged file, or too little memory. The loader can tell which file.
                parts, rest = [], [*parcel.windows, *parcel.others]
            if rest and (others := self.decode(rest, pool)).rows:
                parts.append(others)
            if not parts:
                return Batch([], torch.empty(0))
            pixels = torch.cat([part.pixels.to(self.device) for part in parts])
        if self.stream:
            self.stream.synchronize()
            pixels.record_stream(torch.cuda.default_stream(self.device))
        return Batch([row for part in parts for row in part.rows], pixels)

    def _decode_plain(self, parcel: Parcel) -> list[Batch]:
        # Images of one size are resized in one call.
        by_size: defaultdict[torch.Size, dict[int, torch.Tensor]] = defaultdict(dict)
        for (row, window), image in zip(
            parcel.windows.items(), self.decode_jpegs(parcel.encoded), strict=True
        ):
            kept = image[:, *window] if window else image
            by_size[kept.shape][row] = kept
        return [
            Batch(list(alike), self._resize(torch.stack([*alike.values()]))) for alike in by_size.values()
        ]

    def _resize(self, images: torch.Tensor) -> torch.Tensor:
        assert isinstance(self.preprocessing.geometry, tuple)
        height, width = self.preprocessing.geometry
        pixels = images.float()
        if self.preprocessing.greyscale:
            pixels = (pixels * pixels.new_tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True).round()
        # Pillow resizes the rows, rounds to bytes, and then resizes the columns.
        for size in ((pixels.shape[2], width), (height, width)):
            pixels = functional.interpolate(
                pixels, size, mode=self.preprocessing.interpolation, antialias=True
            )
            pixels = pixels.add_(0.5).floor_().clamp_(0, 255)
        return pixels.to(torch.uint8)
