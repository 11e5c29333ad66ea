"""Checkpoints as people save them, loaded whole or not at all."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from fairfer_lib._utils.errors import InputError

WRAPPERS = ("state_dict", "model_state_dict", "model")
PREFIXES = re.compile(r"^(module\.|_orig_mod\.)+")


def read_checkpoint(path: Path) -> dict[str, torch.Tensor]:
    """The named tensors in a safetensors or PyTorch file. No code in the file is ever run."""
    content: Any
    try:
        if path.suffix == ".safetensors":
            content = safetensors.torch.load_file(path)
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} holds something other than tensors, such as pickled Python objects, which are not "
            "loaded because that can run any code. Save the weights alone: "
            "torch.save(model.state_dict(), path)"
        ) from None
    except Exception as error:  # A damaged file can fail in any way inside the readers.
        raise InputError(f"{path} is not a readable checkpoint: {error}") from None
    if isinstance(content, Mapping):
        content = next((content[key] for key in WRAPPERS if isinstance(content.get(key), Mapping)), content)
    if not isinstance(content, Mapping) or not all(map(torch.is_tensor, content.values())):
        raise InputError(f"{path} has no state dict, at its top level or under {', '.join(WRAPPERS)}")
    return {PREFIXES.sub("", str(name)): tensor for name, tensor in content.items()}


def load_strictly(module: torch.nn.Module, weights: dict[str, torch.Tensor], mismatch: str) -> None:
    """Load every tensor, or raise ``mismatch`` with the names that do not fit."""
    own = module.state_dict()
    faults = {
        # Batch norm's step counter plays no part in inference, and older checkpoints lack it.
        "missing": [name for name in own if name not in weights and "num_batches_tracked" not in name],
        "unexpected": [name for name in weights if name not in own],
        "of another shape": [
            name for name in weights if name in own and weights[name].shape != own[name].shape
        ],
    }
    refuse_faults(faults, mismatch)
    module.load_state_dict(own | weights)


def refuse_faults(faults: dict[str, list[str]], mismatch: str) -> None:
    lines = [
        f"  - {len(names)} {fault}: {', '.join(names[:4])}{', ...' if len(names) > 4 else ''}"
        for fault, names in faults.items()
        if names
    ]
    if lines:
        raise InputError("\n".join([f"{mismatch}. Tensors:", *lines]))
