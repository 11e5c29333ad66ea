"""The loop that takes batches through a network, and saves results as it goes."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from fairfer_lib.errors import InputError
from fairfer_lib.models.batches import Decoder, in_groups
from fairfer_lib.models.devices import choose_device, halved
from fairfer_lib.models.network import Network
from fairfer_lib.models.pictures import Picture
from fairfer_lib.models.store import Results

# A killed run loses no more than this.
SHARD_IMAGES = 2048
SHARD_SECONDS = 20


class Inference:
    def __init__(self, network: Network, device: str | None, batch_size: int | None, fast_gpu: bool) -> None:
        self.network = network
        self.device = choose_device(device)
        self.fast = fast_gpu and self.device.type == "cuda"
        self.batch_size = batch_size or (64 if self.device.type == "cpu" else 256)
        self.module = network.module.eval().to(self.device, memory_format=torch.channels_last)

    def fill(self, results: Results, pictures: Sequence[Picture], folder: Path, label: str | None) -> None:
        """Embed the pictures that ``results`` lacks, keeping each finished stretch in ``folder``."""
        decoder = Decoder(pictures, self.network.preprocessing, self.device)
        missing = results.missing()
        unsaved: list[int] = []
        saved_at = time.monotonic()
        with tqdm(
            total=len(missing), desc=label, unit=" images", disable=label is None, mininterval=1
        ) as bar:
            try:
                for rows, pixels in decoder.batches(in_groups(missing, self.batch_size)):
                    if rows:
                        results.fill(rows, *self(pixels))
                    unsaved += rows
                    bar.update(len(rows))
                    if unsaved and (
                        len(unsaved) >= SHARD_IMAGES or time.monotonic() > saved_at + SHARD_SECONDS
                    ):
                        results.write(folder, unsaved)
                        unsaved, saved_at = [], time.monotonic()
            finally:
                if unsaved:
                    results.write(folder, unsaved)
        decoder.report_faults()

    @torch.inference_mode()
    def __call__(self, pixels: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The embedding and the number of the predicted class of each image."""
        while True:
            try:
                embeddings, predicted = zip(*map(self._forward, pixels.split(self.batch_size)), strict=True)
                return np.concatenate(embeddings), np.concatenate(predicted)
            except RuntimeError as error:
                self.batch_size = halved(min(self.batch_size, len(pixels)), error)

    def _forward(self, pixels: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        inputs = self.network.preprocessing.normalise(pixels.to(self.device))
        embeddings, scores = self.module(inputs)
        embeddings = embeddings.flatten(1).float().cpu().numpy()
        if not np.isfinite(embeddings).all():
            raise InputError("the model gives NaN or infinite embeddings: check its weights and its input")
        classes = self.network.classes
        if not classes:
            return embeddings, np.zeros(len(pixels), int)
        scores = scores.flatten(1)
        if scores.shape[1] != len(classes):
            raise InputError(f"the model has {scores.shape[1]} outputs, but {len(classes)} classes are named")
        return embeddings, scores.argmax(1).cpu().numpy()
