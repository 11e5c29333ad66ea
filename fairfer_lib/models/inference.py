"""The loop that takes batches through a network, and saves results as it goes."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from fairfer_lib.errors import InputError
from fairfer_lib.models.batches import Decoder, in_groups
from fairfer_lib.models.devices import choose_device, halved, out_of_memory
from fairfer_lib.models.gpu_decoding import DeviceDecoder
from fairfer_lib.models.network import Network
from fairfer_lib.models.pictures import Picture
from fairfer_lib.models.store import Results, ShardWriter

# Compiling takes up to about a minute and then saves about 40% of each forward pass.
COMPILE_SECONDS = 65
COMPILE_SAVING = 0.4
TIMED_BATCHES = 5


class Inference:
    """A network on a device. ``fast`` is half precision, decoding on the device, and compilation."""

    def __init__(self, network: Network, device: str | None, batch_size: int | None, fast_gpu: bool) -> None:
        self.network = network
        self.device = choose_device(device)
        self.fast = fast_gpu and self.device.type == "cuda" and network.foreign_parameters is None
        self.batch_size = batch_size or (64 if self.device.type == "cpu" else 256)
        self.module = network.module.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.compiled: Any = None

    def fill(self, results: Results, pictures: Sequence[Picture], folder: Path, label: str | None) -> None:
        """Embed the pictures that ``results`` lacks, keeping each finished stretch in ``folder``."""
        decoder = (DeviceDecoder if self.fast else Decoder)(pictures, self.network.preprocessing, self.device)
        missing = results.missing()
        groups = in_groups(missing, self.batch_size)
        seconds: list[float] = []
        with (
            tqdm(total=len(missing), desc=label, unit=" images", disable=label is None, mininterval=1) as bar,
            ShardWriter(results, folder) as shards,
        ):
            for rows, pixels in decoder.batches(groups):
                if not rows:
                    continue
                started = time.perf_counter()
                results.fill(rows, *self(pixels))
                seconds.append(time.perf_counter() - started)
                shards.add(rows)
                bar.update(len(rows))
                if self.fast and len(seconds) == TIMED_BATCHES and compiling_repays(seconds, len(groups)):
                    self.compiled = torch.compile(self.module, dynamic=False)
        decoder.report_faults()

    @torch.inference_mode()
    def __call__(self, pixels: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The embedding and the number of the predicted class of each image."""
        while True:
            try:
                embeddings, predicted = zip(*map(self._forward, pixels.split(self.batch_size)), strict=True)
                return np.concatenate(embeddings), np.concatenate(predicted)
            except InputError:
                raise
            except (RuntimeError, ValueError, AssertionError) as error:
                if not out_of_memory(error):
                    height, width = pixels.shape[2:]
                    raise InputError(
                        f"the model fails on images of {height} × {width} px: {error}"
                    ) from error
                self.batch_size = halved(min(self.batch_size, len(pixels)))

    def _forward(self, pixels: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        inputs = self.network.preprocessing.normalise(pixels.to(self.device))
        # A short batch would be compiled all over again.
        module = self.compiled if self.compiled and len(pixels) == self.batch_size else self.module
        with torch.autocast(self.device.type, torch.float16, enabled=self.fast):
            embeddings, scores = module(inputs)
        classes = self.network.classes
        if not torch.is_tensor(embeddings) or (classes and not torch.is_tensor(scores)):
            raise InputError("the model must return one tensor, with a row for each image")
        embeddings = embeddings.flatten(1).float().cpu().numpy()
        if not np.isfinite(embeddings).all():
            advice = "try without half precision" if self.fast else "check its weights and its input"
            raise InputError(f"the model gives NaN or infinite embeddings: {advice}")
        if not classes:
            return embeddings, np.zeros(len(pixels), int)
        scores = scores.flatten(1)
        if scores.shape[1] != len(classes):
            raise InputError(f"the model has {scores.shape[1]} outputs, but {len(classes)} classes are named")
        return embeddings, scores.argmax(1).cpu().numpy()


def compiling_repays(seconds: Sequence[float], batches: int) -> bool:
    """Whether the rest of ``batches`` is long enough, judged by the quickest so far: the first are slow."""
    return min(seconds) * (batches - len(seconds)) * COMPILE_SAVING > COMPILE_SECONDS
