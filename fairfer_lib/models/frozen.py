"""A network's frozen stages, computed once for each image and shared by every model that has them."""

import hashlib
import math
import os
import shutil
import threading
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import timm
import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import atomic_path, cache_root, fingerprint
from fairfer_lib.core.folding import fold_batch_norm
from fairfer_lib.core.inference import PIXELS_PER_CORE
from fairfer_lib.core.network import Network, weights_fingerprint
from fairfer_lib.core.preprocessing import Preprocessing
from fairfer_lib.models.record import training_record
from fairfer_lib.models.spec import ModelSpec
from fairfer_lib.models.stages import after, timm_model_in, up_to

VERSION = 1
DEFAULT_GB = 20
# The store is measured again after this share of its bound has been written, since others may write too.
MEASURED_EVERY = 0.02


def sharing_frozen_stages(network: Network, spec: ModelSpec) -> Network:
    """The same network. If its training froze some stages, their outputs go through the store."""
    if not (name := training_record(spec.weights).get("frozen_up_to")) or not spec.architecture:
        return network
    model = timm_model_in(network.module)
    stage = model.get_submodule(name)
    frozen = FrozenStages(up_to(model, stage), network.preprocessing)
    return replace(network, module=torch.nn.Sequential(frozen, fold_batch_norm(after(network.module, stage))))


class FrozenStages(torch.nn.Module):
    """Normalised pixels to the output of ``stages``, from the store if it is there.

    An output is found by the stages' weights, the precision and the picture as the network sees it, so the
    store knows nothing of files, seeds or recipes. Only the current batch is held in memory.
    """

    def __init__(self, stages: torch.nn.Module, preprocessing: Preprocessing, *, store: bool = True) -> None:
        super().__init__()
        stages.requires_grad_(False).eval()
        self.scale, self.offset = (
            255 * torch.tensor(each) for each in (preprocessing.std, preprocessing.mean)
        )
        scaling = preprocessing.mean, preprocessing.std
        versions = str(torch.__version__), timm.__version__
        self.identity = fingerprint(str(stages), weights_fingerprint(stages), scaling, versions)
        self.stages, self.store = fold_batch_norm(stages), OutputStore() if store else None

    def train(self, mode: bool = True) -> Self:
        """Batch norm's statistics are frozen too, and nothing is dropped at random."""
        self.training = mode
        return self

    @torch.no_grad()
    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        if self.store is None:
            return self.stages(pixels)
        kind = pixels.device.type
        precision = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else pixels.dtype
        # With the layout, so that a trial of which layouts work is not answered for one by the other.
        form = fingerprint(str(precision), list(pixels.shape[1:]), pixels.is_contiguous())
        keys = [f"{form}-{name}" for name in self._names(pixels)]
        outputs = [self.store.read(self.identity, key, precision) for key in keys]
        missing = [row for row, output in enumerate(outputs) if output is None]
        on_cpu = math.ceil(torch.get_num_threads() * PIXELS_PER_CORE / pixels[0, 0].numel())
        at_once = on_cpu if kind == "cpu" else len(pixels)
        for rows in (missing[start : start + at_once] for start in range(0, len(missing), at_once)):
            for row, output in zip(rows, self.stages(pixels[rows]).to("cpu", precision), strict=True):
                outputs[row] = output
                self.store.write(self.identity, keys[row], output)
        return torch.stack([output.contiguous() for output in outputs if output is not None]).to(
            pixels.device
        )

    def _names(self, pixels: torch.Tensor) -> list[str]:
        """Pictures are named by their bytes, since the last bit of a normalised value can vary."""
        levels = pixels.permute(0, 2, 3, 1) * self.scale.to(pixels.device) + self.offset.to(pixels.device)
        pictures = levels.round_().to(torch.uint8).contiguous().cpu().numpy()
        return [hashlib.sha256(picture).hexdigest()[:20] for picture in pictures]


class OutputStore:
    """One file for each output, and one folder for each network, within ``$FAIRFER_FROZEN_GB`` in all.

    To make room, other networks' folders go, the least recently used first. Once one network fills the
    store, or half of the disk's free space, its further outputs are computed whenever they are needed.

    With one stage left to train, an output in half precision takes 100 kB for ResNet-18, 150 kB for Swin-T
    or ViT-S, 300 kB for ViT-B and 400 kB for ResNet-50, and twice that in full.
    """

    def __init__(self) -> None:
        self.root = cache_root() / "frozen" / f"v{VERSION}"
        self.bound = _bound_in_bytes()
        self.room = 0.0  # The bytes that may be written before the store is measured again.
        self.full = False
        self.lock = threading.Lock()

    def read(self, folder: str, key: str, precision: torch.dtype) -> torch.Tensor | None:
        path = self.root / folder / f"{key}.npz"
        # A file that is absent or damaged is computed again.
        with (
            suppress(OSError, ValueError, EOFError, zipfile.BadZipFile),
            path.open("rb") as stream,
            np.load(stream) as stored,
        ):
            os.utime(path.parent)
            return torch.from_numpy(stored["bytes"]).view(precision)
        return None

    def write(self, folder: str, key: str, output: torch.Tensor) -> None:
        content = output.contiguous().view(torch.uint8).numpy()  # NumPy has no bfloat16.
        size = content.nbytes + 512  # With the file's own header.
        with self.lock:
            if self.room < size and not self.full:
                self.room = self._make_room(max(size, MEASURED_EVERY * self.bound), self.root / folder)
                self.full = self.room < size
            if self.full:
                return
            self.room -= size
        with (
            suppress(FileNotFoundError),  # Another process removed the folder to make room.
            atomic_path(self.root / folder / f"{key}.npz") as partial,
            partial.open("wb") as stream,
        ):
            np.savez(stream, bytes=content)

    def _make_room(self, wanted: float, own: Path) -> float:
        """As many of the ``wanted`` bytes as can be had."""
        self.root.mkdir(parents=True, exist_ok=True)
        folders = sorted(_last_use_and_size(folder) for folder in self.root.iterdir())
        used = sum(size for _, size, _ in folders)
        bound = min(self.bound, (used + shutil.disk_usage(self.root).free) / 2)
        for _, size, folder in folders:
            if used + wanted > bound and folder != own:
                shutil.rmtree(folder, ignore_errors=True)
                used -= size
        return min(wanted, bound - used)


def _last_use_and_size(folder: Path) -> tuple[float, int, Path]:
    with suppress(OSError):  # Another process may be removing it.
        return folder.stat().st_mtime, sum(file.stat().st_size for file in folder.glob("*.npz")), folder
    return 0, 0, folder


def _bound_in_bytes() -> float:
    given = os.environ.get("FAIRFER_FROZEN_GB") or DEFAULT_GB
    with suppress(ValueError):
        if 0 <= float(given) < float("inf"):
            return float(given) * 1e9
    raise InputError(f"FAIRFER_FROZEN_GB must be a number of gigabytes, 0 or more, not {given!r}")
