"""Batches through a network, on any device."""

import math
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch

from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib._utils.progress import progress
from fairfer_lib.core.devices import (
    Capacity,
    full_precision,
    has_bfloat16,
    to_device,
    use_fastest_layout,
    weights_cast_to,
    working_on,
)
from fairfer_lib.core.feed import Batch, Feed, ahead, in_groups
from fairfer_lib.core.folding import fold_batch_norm, send_to_onednn
from fairfer_lib.core.network import Network, explaining_failure
from fairfer_lib.core.trial import made_up_batch

CPU_BATCH, GPU_BATCH = 64, 256
# Larger batches on the CPU spend their time on fresh memory pages, and smaller ones on rearranging weights.
PIXELS_PER_CORE = 400_000
PIXELS_PER_GPU = 2**25  # Bounds the pinned memory that large inputs take.

Embedded = tuple[list[int], np.ndarray, np.ndarray]  # Rows, their embeddings and their class numbers.
Pending = Callable[[], Embedded]  # Waits for work that has been started.


def half_precision(network: Network, device: torch.device) -> torch.dtype | None:
    """The type for half precision; or None, with a warning, where it would gain nothing."""
    if network.foreign_parameters is not None:
        cause = "ONNX Runtime and Keras choose their own number types"
    elif device.type == "cuda":
        return torch.float16  # It keeps three more bits than bfloat16, and every GPU has it.
    elif has_bfloat16(device):
        return torch.bfloat16
    elif device.type == "cpu":
        cause = "this processor lacks AVX-512 bfloat16, and to emulate it would be slower"
    else:
        cause = f"half precision is not offered on {device.type}"
    warnings.warn(f"The model runs in full precision: {cause}.", InputWarning, stacklevel=1)
    return None


class Inference:
    """A network on a device. ``half`` asks for half precision, and then says whether it is in use."""

    def __init__(self, network: Network, device: torch.device, batch_size: int | None, half: bool) -> None:
        self.network, self.device = network, device
        self.half_type = half_precision(network, device) if half else None
        self.half = self.half_type is not None
        self.batch_per_core = network.stateless and device.type == "cpu"
        self.batch_size = batch_size or self._usual_batch_size()
        self.capacity = Capacity(1 if network.mixes_batch else self.batch_size)
        self.module = network.module.eval()
        self.layout = torch.channels_last

    def _usual_batch_size(self) -> int:
        area = math.prod(self.network.preprocessing.shape)
        if self.device.type != "cpu":
            return min(GPU_BATCH, math.ceil(PIXELS_PER_GPU / area))
        if self.network.foreign_parameters is not None:
            return CPU_BATCH  # A graph with a fixed batch size pads every smaller batch.
        cores = 1 if self.batch_per_core else torch.get_num_threads()
        return min(CPU_BATCH, math.ceil(cores * PIXELS_PER_CORE / area))

    def answers(
        self, feed: Feed, rows: list[int], label: str | None = None
    ) -> Generator[Embedded, None, None]:
        """Embed those of ``rows`` that the feed gives, in order. With a ``label``, a bar shows progress."""
        groups = in_groups(rows, self.batch_size)
        batches = (batch for batch in feed.batches(groups, openmp=not self.batch_per_core) if batch.rows)
        run = self._side_by_side if self.batch_per_core else self._in_turn
        done = {row: count for count, row in enumerate(rows, 1)}
        with (
            working_on(self.device),
            full_precision(),
            progress(total=len(rows), desc=label, unit=" images", disable=label is None) as bar,
            self._prepared(),
            closing(run(batches)) as answers,
        ):
            for answer in answers:
                bar.update(done[answer[0][-1]] - bar.n)
                yield answer
            bar.update(len(rows) - bar.n)

    @contextmanager
    def _prepared(self) -> Iterator[None]:
        """Put the module on the device, in its quickest form."""
        if self.network.stateless:
            self.module = fold_batch_norm(self.module)
        if self.batch_per_core and not self.half:
            send_to_onednn(self.module)
        self.module.to(self.device)
        if self.network.foreign_parameters is None:
            inputs = made_up_batch(self.network.preprocessing)[:2].to(self.device)
            with explaining_failure(inputs):
                self.layout = use_fastest_layout(self.module, inputs)
        # A core's batch is so small that casting the weights would be a tenth of each pass.
        half_type = self.half_type if self.batch_per_core else None
        with weights_cast_to(self.module, half_type) if half_type else nullcontext():
            yield

    def _side_by_side(self, batches: Iterable[Batch]) -> Generator[Embedded, None, None]:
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

    def _in_turn(self, batches: Iterable[Batch]) -> Generator[Embedded, None, None]:
        """Each batch is queued before the one before it is waited for, so that a GPU always has work."""
        for pending in ahead(map(self._start, batches), 1):
            yield pending()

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
        embeddings, predicted, total, best_score = (tensor.numpy() for tensor in copies)
        for name, values in ("embeddings", total), ("class scores", best_score):
            if not np.isfinite(values).all():
                advice = "try without half precision" if self.half else "check its weights and its input"
                raise InputError(f"the model gives NaN or infinite {name}: {advice}")
        return rows, embeddings, predicted

    def _forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """For each image: its embedding and class, and then their sum and score, to be checked."""
        inputs = self.network.preprocessing.normalise(to_device(pixels, self.device), self.layout)
        with explaining_failure(inputs), torch.autocast(self.device.type, self.half_type, enabled=self.half):
            embeddings, scores = self.module(inputs)
        embeddings = embeddings.flatten(1).float()
        scores = scores.flatten(1).float() if self.network.classes else embeddings.new_zeros(len(pixels), 1)
        # One NaN among the values makes their sum NaN, and their maximum too.
        best_score, predicted = scores.max(1)
        return embeddings, predicted, embeddings.sum(1), best_score
