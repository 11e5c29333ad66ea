"""Batches through a network, on any device."""

import math
import statistics
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch

from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib.core.devices import Capacity, full_precision, out_of_memory, to_device, working_on
from fairfer_lib.core.feed import Batch, Feed, ahead, in_groups
from fairfer_lib.core.folding import fold_batch_norm
from fairfer_lib.core.network import Network

CPU_BATCH, GPU_BATCH = 64, 256
# Larger batches on the CPU spend their time on fresh memory pages, and smaller ones on rearranging weights.
PIXELS_PER_CORE = 400_000
PIXELS_PER_GPU = 2**25  # Bounds the pinned memory that large inputs take.
# Compiling takes up to about a minute and then saves about 40% of each forward pass.
COMPILE_SECONDS = 65
COMPILE_SAVING = 0.4
TIMED_BATCHES = 9

Embedded = tuple[list[int], np.ndarray, np.ndarray]  # Rows, their embeddings and their class numbers.
Pending = Callable[[], Embedded]  # Waits for work that has been started.


def can_be_half(network: Network, device: torch.device) -> bool:
    """ONNX Runtime and Keras choose their own number types."""
    return device.type == "cuda" and network.foreign_parameters is None


class Inference:
    """A network on a device. ``fast`` asks for half precision and, in a long job, compiling."""

    def __init__(self, network: Network, device: torch.device, batch_size: int | None, fast: bool) -> None:
        self.network, self.device, self.half = network, device, fast and can_be_half(network, device)
        self.batch_per_core = network.stateless and device.type == "cpu"
        self.batch_size = batch_size or self._usual_batch_size()
        self.capacity = Capacity(1 if network.mixes_batch else self.batch_size)
        self.module: Any = network.module.eval()
        self.compiled: Any = None

    def _usual_batch_size(self) -> int:
        area = math.prod(self.network.preprocessing.shape)
        if self.device.type != "cpu":
            return min(GPU_BATCH, math.ceil(PIXELS_PER_GPU / area))
        if self.network.foreign_parameters is not None:
            return CPU_BATCH  # A graph with a fixed batch size pads every smaller batch.
        cores = 1 if self.batch_per_core else torch.get_num_threads()
        return min(CPU_BATCH, math.ceil(cores * PIXELS_PER_CORE / area))

    def answers(self, feed: Feed, rows: list[int]) -> Generator[Embedded, None, None]:
        """Embed those of ``rows`` that the feed gives, in order."""
        groups = in_groups(rows, self.batch_size)
        batches = (batch for batch in feed.batches(groups, openmp=not self.batch_per_core) if batch.rows)
        with working_on(self.device), full_precision():
            module = fold_batch_norm(self.module) if self.network.stateless else self.module
            self.module = module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            yield from self._side_by_side(batches) if self.batch_per_core else self._in_turn(batches, rows)

    def _side_by_side(self, batches: Iterable[Batch]) -> Iterator[Embedded]:
        """Each core embeds batches of its own, so that none waits for another after every layer."""
        cores = torch.get_num_threads()
        pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
        try:
            for started in ahead((pool.submit(self._start, batch) for batch in batches), 2 * cores):
                yield started.result()()
        finally:
            try:
                pool.shutdown(cancel_futures=True)
            finally:  # Even on a second Ctrl-C: the workers' setting is now that of every later thread.
                torch.set_num_threads(cores)

    def _in_turn(self, batches: Iterable[Batch], rows: list[int]) -> Iterator[Embedded]:
        """Each batch is queued before the one before it is waited for, so that a GPU always has work."""
        seconds, since = [], time.perf_counter()
        for batch, pending in ahead(((batch, self._start(batch)) for batch in batches), 1):
            yield pending()
            seconds.append(time.perf_counter() - since)
            since += seconds[-1]
            if self.half and len(seconds) == TIMED_BATCHES:
                # The rows to come are taken to be as often in the cache as those so far.
                to_come = TIMED_BATCHES * (len(rows) / (rows.index(batch.rows[-1]) + 1) - 1)
                if statistics.median(seconds) * to_come * COMPILE_SAVING > COMPILE_SECONDS:
                    self._compile(batch)

    def _compile(self, batch: Batch) -> None:
        self.compiled = torch.compile(self.module, dynamic=False)
        try:
            self._start(batch)()  # The compiler runs, and so can fail, only on the first call.
        except (InputError, RuntimeError) as error:
            self.compiled = None
            cause = error.__cause__ or error
            warnings.warn(
                f"Compiling failed, so the job goes on without: {cause}", InputWarning, stacklevel=1
            )

    @torch.inference_mode()
    def _start(self, batch: Batch) -> Pending:
        """Queue the work on a batch and the copy back, without waiting for the device."""
        cuda = self.device.type == "cuda"

        def work(at_once: int) -> list[torch.Tensor]:
            pieces = map(self._forward, batch.pixels.split(at_once))
            return [torch.cat(parts).to("cpu", non_blocking=cuda) for parts in zip(*pieces, strict=True)]

        copies = self.capacity.run(work, len(batch.rows))
        return partial(
            self._finish, batch.rows, copies, torch.cuda.current_stream().record_event() if cuda else None
        )

    def _finish(self, rows: list[int], copies: list[torch.Tensor], arrival: Any) -> Embedded:
        if arrival:  # The copies hold nothing until the device has reached this point in its queue.
            arrival.synchronize()
        embeddings, predicted, finite = (tensor.numpy() for tensor in copies)
        if not finite.all():
            advice = "try without half precision" if self.half else "check its weights and its input"
            raise InputError(f"the model gives NaN or infinite embeddings: {advice}")
        return rows, embeddings, predicted

    def _forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        inputs = self.network.preprocessing.normalise(to_device(pixels, self.device))
        # A short batch would be compiled all over again.
        module = self.module if self.compiled is None or len(pixels) < self.capacity.images else self.compiled
        try:
            with torch.autocast(self.device.type, torch.float16, enabled=self.half):
                embeddings, scores = module(inputs)
        except (RuntimeError, ValueError, AssertionError) as error:
            if isinstance(error, InputError) or out_of_memory(error):
                raise
            height, width = pixels.shape[2:]
            raise InputError(f"the model fails on images of {height} × {width} px: {error}") from error
        embeddings = embeddings.flatten(1).float()
        finite = embeddings.sum(1).isfinite()  # One pass, where testing each value takes four.
        if not self.network.classes:
            return embeddings, torch.zeros_like(finite, dtype=torch.long), finite
        return embeddings, scores.flatten(1).argmax(1), finite
