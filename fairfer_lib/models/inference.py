"""The loop that takes batches through a network, and saves results as it goes."""

import math
import statistics
import time
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.batches import Batch, Decoder, in_groups
from fairfer_lib.models.devices import choose_device, halved, out_of_memory, to_device
from fairfer_lib.models.folding import fold_batch_norm
from fairfer_lib.models.gpu_decoding import decoder_for
from fairfer_lib.models.network import Network
from fairfer_lib.models.pictures import File, Picture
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


class Pending:
    """A batch's embeddings, class numbers and finite rows, on their way back from the device."""

    def __init__(self, parts: list[tuple[torch.Tensor, ...]], device: torch.device, half: bool) -> None:
        cuda, self.half = device.type == "cuda", half
        joined = parts[0] if len(parts) == 1 else map(torch.cat, zip(*parts, strict=True))
        self.tensors = [tensor.to("cpu", non_blocking=cuda) for tensor in joined]
        # The copies hold nothing until the device has reached this point in its queue.
        self.arrived = torch.cuda.current_stream(device).record_event() if cuda else None

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """The embedding and the number of the predicted class of each image."""
        if self.arrived:
            self.arrived.synchronize()
        embeddings, predicted, finite = (tensor.numpy() for tensor in self.tensors)
        if not finite.all():
            advice = "try without half precision" if self.half else "check its weights and its input"
            raise InputError(f"the model gives NaN or infinite embeddings: {advice}")
        return embeddings, predicted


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

    def fill(
        self,
        results: Results,
        pictures: Sequence[Picture],
        files: Iterator[File],
        folder: Path,
        label: str | None,
    ) -> None:
        """Embed ``files``, which are some of the pictures, keeping each finished stretch in ``folder``."""
        decoder = decoder_for(pictures, self.network.preprocessing, self.device, self.fast)
        # A GPU starts on the first files while the rest are read. A CPU has no idle cores to gain by that.
        streaming = self.fast or self.device.type != "cpu"
        if streaming:
            total, answers = (
                len(pictures),
                self._in_turn(decoder.batches_of(files, self.batch_size), len(pictures)),
            )
        else:
            missing = [row for row, _ in files]
            total, groups = len(missing), in_groups(missing, self.batch_size)
            answers = (
                self._side_by_side(decoder, groups)
                if self.batch_per_core
                else self._in_turn(decoder.batches(groups), total)
            )
        with (
            tqdm(total=total, desc=label, unit=" images", disable=label is None, mininterval=1) as bar,
            ShardWriter(results, folder) as shards,
            closing(answers),
        ):
            for rows, embeddings, predicted in answers:
                results.fill(rows, embeddings, predicted)
                shards.add(rows)
                bar.update(max(rows[-1] + 1 - bar.n, 0) if streaming else len(rows))
            bar.update(total - bar.n)
        decoder.report_faults()

    def _side_by_side(self, decoder: Decoder, groups: list[Sequence[int]]) -> Generator[Answers, None, None]:
        """Each core reads and embeds batches of its own, so none waits for another after every layer."""

        def answer(group: Sequence[int]) -> Answers | None:
            rows, pixels = decoder.decode_here(group)
            return (rows, *self(pixels).result()) if rows else None

        ahead = 2 * torch.get_num_threads()
        with one_core_each() as pool:
            yield from filter(None, map_ahead(pool, answer, groups, ahead))

    def _in_turn(self, batches: Iterator[Batch], row_count: int) -> Generator[Answers, None, None]:
        """Each batch is queued before the one before it is waited for, so a GPU always has work."""
        seconds: list[float] = []
        queued: deque[tuple[list[int], Pending]] = deque()
        for rows, pixels in batches:
            if not rows:
                continue
            started = time.perf_counter()
            queued.append((rows, self(pixels)))
            if len(queued) > 1:
                earlier, pending = queued.popleft()
                yield earlier, *pending.result()
            seconds.append(time.perf_counter() - started)
            # The rows that are still to be read are taken to be as often in the cache as those so far.
            expected = len(seconds) * row_count / (max(rows) + 1)
            if self.fast and len(seconds) == TIMED_BATCHES and compiling_repays(seconds, expected):
                self._compile(pixels)
        for rows, pending in queued:
            yield rows, *pending.result()

    def _compile(self, pixels: torch.Tensor) -> None:
        self.compiled = torch.compile(self.module, dynamic=False)
        try:
            self(pixels).result()  # The compiler runs, and so can fail, only on the first call.
        except InputError as error:
            self.compiled = None
            warnings.warn(
                f"compiling failed, so the job goes on without: {error.__cause__ or error}", stacklevel=1
            )

    @torch.inference_mode()
    def __call__(self, pixels: torch.Tensor) -> Pending:
        """Queue the work on a batch, without waiting for the device."""
        while True:
            try:
                return Pending(
                    list(map(self._forward, pixels.split(self.batch_size))), self.device, self.fast
                )
            except InputError:
                raise
            except (RuntimeError, ValueError, AssertionError) as error:
                if not out_of_memory(error):
                    height, width = pixels.shape[2:]
                    raise InputError(
                        f"the model fails on images of {height} × {width} px: {error}"
                    ) from error
                self.batch_size = halved(min(self.batch_size, len(pixels)))

    def _forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        inputs = self.network.preprocessing.normalise(to_device(pixels, self.device))
        # A short batch would be compiled all over again.
        module = self.module if self.compiled is None or len(pixels) < self.batch_size else self.compiled
        with torch.autocast(self.device.type, torch.float16, enabled=self.fast):
            embeddings, scores = module(inputs)
        classes = self.network.classes
        if not torch.is_tensor(embeddings) or (classes and not torch.is_tensor(scores)):
            raise InputError("the model must return one tensor, with a row for each image")
        embeddings = embeddings.flatten(1).float()
        finite = embeddings.sum(1).isfinite()  # One pass, where testing each value takes four.
        if not classes:
            return embeddings, torch.zeros_like(finite, dtype=torch.long), finite
        scores = scores.flatten(1)
        if scores.shape[1] != len(classes):
            raise InputError(f"the model has {scores.shape[1]} outputs, but {len(classes)} classes are named")
        return embeddings, scores.argmax(1), finite


def compiling_repays(seconds: Sequence[float], batches: float) -> bool:
    """Whether the rest of ``batches`` is long enough, judged by the median so far: the first are slow."""
    return statistics.median(seconds) * (batches - len(seconds)) * COMPILE_SAVING > COMPILE_SECONDS
