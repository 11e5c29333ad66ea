"""Where a model runs, and what happens when that runs out of memory."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch

from fairfer_lib._utils.errors import InputError, InputWarning

Result = TypeVar("Result")

NVIDIA_DRIVER = Path("/dev/nvidiactl")


def choose_device(name: str | None = None) -> torch.device:
    """The device named, or in ``$FAIRFER_DEVICE``, or else the first that works of CUDA, MPS and the CPU."""
    name = name or os.environ.get("FAIRFER_DEVICE")
    if name == "cpu":
        return torch.device(name)
    numbered = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    # Plain "cuda" is the caller's current GPU.
    gpus = ["cuda", *numbered] if numbered else ["mps"] if torch.backends.mps.is_available() else []
    if name and name not in gpus:
        raise InputError(f"there is no device {name} here; choose from {', '.join([*gpus, 'cpu'])}")
    fault = ""
    if not gpus and NVIDIA_DRIVER.exists() and "CUDA_VISIBLE_DEVICES" not in os.environ:
        fault = f"PyTorch {torch.__version__} finds none, although there is a driver"
    for gpu in [name] if name else gpus:
        try:
            # A GPU can be listed and yet be full, taken, or too old or new for the driver or for PyTorch.
            trial = torch.ones(1, device=gpu)
            trial.add(1).item()
            return trial.device
        except Exception as error:  # CUDA's errors share no base class.
            fault = str(error).partition("\n")[0]
    if name:
        raise InputError(f"{name} cannot be used: {fault}. FAIRFER_DEVICE=cpu chooses the CPU")
    if fault:
        message = f"The model runs on the CPU, because no GPU can be used: {fault}"
        warnings.warn(f"{message}. FAIRFER_DEVICE=cpu says that you meant this.", InputWarning, stacklevel=1)
    return torch.device("cpu")


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Make a GPU this thread's current one, and say what to do if its memory runs out."""
    try:
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            yield
    except RuntimeError as error:
        if not out_of_memory(error):
            raise
        raise InputError(
            f"{device} has too little free memory for this model, even for one image at a time. Stop other "
            "programs that use it, or name another device with FAIRFER_DEVICE, such as cpu"
        ) from None


@contextmanager
def full_precision() -> Iterator[None]:
    """Keep float32 exact, where PyTorch would round convolutions (and, if asked, products) to TF32."""
    # Reading these fails once a program has changed their defaults through PyTorch's newer switches.
    convolutions, products = False, "high"
    with suppress(RuntimeError):
        convolutions = torch.backends.cudnn.allow_tf32
    with suppress(RuntimeError):
        products = torch.get_float32_matmul_precision()
    torch.backends.cudnn.allow_tf32 = False
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = convolutions
        torch.set_float32_matmul_precision(products)


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy that does not wait for the device's queue, where that is safe."""
    # On MPS such a copy can outlive its source and arrive corrupted (pytorch/pytorch 139550 and 189690).
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def out_of_memory(error: Exception) -> bool:
    # MPS, cuBLAS and cuDNN raise a plain RuntimeError.
    said = re.search("out of memory|ALLOC(ATION)?_FAILED", str(error))
    return isinstance(error, torch.OutOfMemoryError) or bool(said)


@dataclass
class Capacity:
    """How many images go to the device at once. It is halved whenever memory runs out."""

    images: int

    def run(self, work: Callable[[int], Result], count: int) -> Result:
        """Do ``work`` on a batch of ``count`` images, telling it how many to take at once."""
        while True:
            at_once = min(self.images, count)
            try:
                return work(at_once)
            except RuntimeError as error:
                if at_once == 1 or not out_of_memory(error):
                    raise
            self.images = at_once // 2
