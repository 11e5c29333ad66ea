"""Where a model runs, and what to do when that runs out of memory."""

import os

import torch

from fairfer_lib._utils.errors import InputError


def choose_device(name: str | None = None) -> torch.device:
    """The device named, or in ``$FAIRFER_DEVICE``, or else the first available of CUDA, MPS and the CPU."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    available = [kind for kind, count in counts.items() if count]
    numbered = [f"cuda:{index}" for index in range(counts["cuda"])]
    name = name or os.environ.get("FAIRFER_DEVICE") or available[0]
    if name not in available + numbered:
        raise InputError(f"there is no device {name} here; choose from {', '.join(available + numbered)}")
    return torch.device(name)


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy that does not wait for the device's queue, where that is safe."""
    # On MPS such a copy can outlive its source and arrive corrupted (pytorch/pytorch 139550 and 189690).
    if device.type != "cuda" or tensor.is_cuda:
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


def out_of_memory(error: Exception) -> bool:
    # MPS raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def halved(batch_size: int) -> int:
    if batch_size == 1:
        raise InputError("the GPU has too little free memory for even one image; use the CPU") from None
    return batch_size // 2
