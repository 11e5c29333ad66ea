"""Where a model runs, in which precision and layout, and what happens when memory runs out."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

import torch
from torch.nn.utils import convert_conv2d_weight_memory_format

from fairfer_lib._utils.errors import InputError, InputWarning

Result = TypeVar("Result")

NVIDIA_DRIVER = Path("/dev/nvidiactl")
# What has an ``fp32_precision``, from PyTorch 2.9 on.
PRECISION_SWITCHES = (
    *("backends", "backends.cudnn", "backends.cudnn.conv", "backends.cudnn.rnn", "backends.cuda.matmul"),
    *("backends.mkldnn.conv", "backends.mkldnn.rnn", "backends.mkldnn.matmul"),
)
LAYOUT_ROUNDING = 1e-3  # The share of an answer by which another layout's order of sums may move it.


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
    """Keep float32 exact for a block, where PyTorch would round it to TF32 or bfloat16."""
    backends = torch.backends
    with ExitStack() as restore:
        # PyTorch's older switches, which cannot be read once a program has overruled them with the newer.
        with suppress(RuntimeError):
            if backends.cudnn.allow_tf32:
                restore.callback(setattr, backends.cudnn, "allow_tf32", True)
                backends.cudnn.allow_tf32 = False
        with suppress(RuntimeError):
            if (products := torch.get_float32_matmul_precision()) != "highest":
                restore.callback(torch.set_float32_matmul_precision, products)
                torch.set_float32_matmul_precision("highest")
        # From the general to the particular, so that a switch that only inherits its value is left alone.
        for switch in attrgetter(*PRECISION_SWITCHES)(torch) if hasattr(backends, "fp32_precision") else ():
            if switch.fp32_precision != "ieee":
                restore.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
                switch.fp32_precision = "ieee"
        yield


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 itself. To emulate it is slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@torch.no_grad()
def use_fastest_layout(module: torch.nn.Module, inputs: torch.Tensor) -> torch.memory_format:
    """Lay out the weights of a module in eval mode, and say how to lay out its inputs.

    Convolutions are fastest with the channels last. Code that views a tensor's memory, as
    ``x.view(len(x), -1)`` does, may then fail or go wrong, so both layouts are tried on ``inputs``: a batch
    of two or more on the module's device. The module returns a tensor, or a tuple that starts with one.
    """

    def answer(layout: torch.memory_format) -> torch.Tensor:
        result = module(inputs.clone(memory_format=layout))
        return result if torch.is_tensor(result) else result[0]

    # On MPS, batch norm's gradients are wrong with the channels last (pytorch/pytorch 175189 and 181411).
    if inputs.device.type == "mps":
        return torch.contiguous_format
    as_they_were = {weights: weights.data for weights in module.parameters()}
    with full_precision():
        expected = answer(torch.contiguous_format)
        with suppress(RuntimeError):
            convert_conv2d_weight_memory_format(module, torch.channels_last)
            if (answer(torch.channels_last) - expected).norm() <= LAYOUT_ROUNDING * expected.norm():
                return torch.channels_last
    for weights, data in as_they_were.items():
        weights.data = data
    return torch.contiguous_format


@contextmanager
def weights_cast_to(module: torch.nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """Cast once, for a block, the weights that autocast would cast again in every pass."""
    layers = [layer for layer in module.modules() if type(layer) in (torch.nn.Conv2d, torch.nn.Linear)]
    as_they_were = {weights: weights.data for layer in layers for weights in layer.parameters()}
    try:
        for weights, data in as_they_were.items():
            weights.data = data.to(dtype)
        yield
    finally:
        for weights, data in as_they_were.items():
            weights.data = data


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
