"""The loop that takes batches through a network, and saves results as it goes."""

import math
import time
import warnings
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.batches import Decoder, in_groups
from fairfer_lib.models.devices import choose_device, halved, out_of_memory
from fairfer_lib.models.folding import fold_batch_norm
from fairfer_lib.models.gpu_decoding import DeviceDecoder
from fairfer_lib.models.network import Network
from fairfer_lib.models.pictures import Picture
from fairfer_lib.models.store import Results, ShardWriter
from fairfer_lib.models.threads import map_ahead, one_core_each

CPU_BATCH, GPU_BATCH = 64, 256
# Larger batches on the CPU spend their time on fresh memory pages, and smaller ones on rearranging weights.
PIXELS_PER_CORE = 400_000
# Compiling takes up to about a minute and then saves about 40% of each forward pass.
COMPILE_SECONDS = 65
COMPILE_SAVING = 0.4
TIMED_BATCHES = 5

Answers = tuple[list[int], np.ndarray, np.ndarray]  # Rows, their embeddings and their class numbers.


class Inference:
    """A network on a device. ``fast`` is half precision, decoding on the device, and compilation."""

    def __init__(self, network: Network, device: str | None, batch_size: int | None, fast_gpu: bool) -> None:
        self.network = network
        self.device = choose_device(device)
        self.fast = fast_gpu and self.device.type == "cuda" and network.foreign_parameters is None
        self.batch_per_core = network.stateless and self.device.type == "cpu"
        self.batch_size = batch_size or self._usual_batch_size()
        module = fold_batch_norm(network.module.eval()) if self.batch_per_core else network.module.eval()
        self.module = module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.compiled: Any = None

    def _usual_batch_size(self) -> int:
        if self.device.type != "cpu":
            return GPU_BATCH
        if self.network.foreign_parameters is not None:
            return CPU_BATCH  # A graph with a fixed batch size pads every smaller batch.
        cores = 1 if self.batch_per_core else torch.get_num_threads()
        return min(CPU_BATCH, math.ceil(cores * PIXELS_PER_CORE / self.network.preprocessing.area()))

    def fill(self, results: Results, pictures: Sequence[Picture], folder: Path, label: str | None) -> None:
        """Embed the pictures that ``results`` lacks, keeping each finished stretch in ``folder``."""
        decoder = (DeviceDecoder if self.fast else Decoder)(pictures, self.network.preprocessing, self.device)
        missing = results.missing()
        schedule = self._side_by_side if self.batch_per_core else self._in_turn
        with (
            tqdm(total=len(missing), desc=label, unit=" images", disable=label is None, mininterval=1) as bar,
            ShardWriter(results, folder) as shards,
            closing(schedule(decoder, in_groups(missing, self.batch_size))) as answers,
        ):
            for rows, embeddings, predicted in answers:
                results.fill(rows, embeddings, predicted)
                shards.add(rows)
                bar.update(len(rows))
        decoder.report_faults()

    def _side_by_side(self, decoder: Decoder, groups: list[Sequence[int]]) -> Generator[Answers, None, None]:
        """Each core reads and embeds batches of its own, so none waits for another after every layer."""

        def answer(group: Sequence[int]) -> Answers | None:
            rows, pixels = decoder.decode_here(group)
            return (rows, *self(pixels)) if rows else None

        ahead = 2 * torch.get_num_threads()
        with one_core_each() as pool:
            yield from filter(None, map_ahead(pool, answer, groups, ahead))

    def _in_turn(self, decoder: Decoder, groups: list[Sequence[int]]) -> Generator[Answers, None, None]:
        seconds: list[float] = []
        for rows, pixels in decoder.batches(groups):
            if not rows:
                continue
            started = time.perf_counter()
            embeddings, predicted = self(pixels)
            seconds.append(time.perf_counter() - started)
            yield rows, embeddings, predicted
            if self.fast and len(seconds) == TIMED_BATCHES and compiling_repays(seconds, len(groups)):
                self._compile(pixels)

    def _compile(self, pixels: torch.Tensor) -> None:
        self.compiled = torch.compile(self.module, dynamic=False)
        try:
            self(pixels)  # The compiler runs, and so can fail, only on the first call.
        except InputError as error:
            self.compiled = None
            warnings.warn(
                f"compiling failed, so the job goes on without: {error.__cause__ or error}", stacklevel=1
            )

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
        module = self.module if self.compiled is None or len(pixels) < self.batch_size else self.compiled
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
