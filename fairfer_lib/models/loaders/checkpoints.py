"""Checkpoints as trainers save them, loaded whole or not at all."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import some_of
from fairfer_lib.models.loaders.recorded import settings_in
from fairfer_lib.models.loaders.unpickling import read_contents
from fairfer_lib.models.spec import ModelSpec

Tensors = dict[str, torch.Tensor]

# In order of preference. Averaged weights come first, as in timm's own loader.
WRAPPERS = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model")
PREFIXES = re.compile(r"^(module\.|_orig_mod\.)+")
TRAINING_ONLY = re.compile(r"n_averaged$|\w*(criterion|loss|metric)\w*\.")
DEEPEST = 4  # Levels of dicts that are searched for weights.
PYTHON_ROUTE = "build the model in Python and give it to fairfer_lib.embed"


class Checkpoint(NamedTuple):
    """The weights, the trainer's settings, and the choices that were made in finding the weights."""

    tensors: Tensors
    settings: dict[str, Any]
    notes: tuple[str, ...]


def read_checkpoint(spec: ModelSpec, landmarks: Sequence[str]) -> Checkpoint:
    """The state dict under ``checkpoint_key``, or else the usual one.

    A prefix that all its names share is removed if that brings one of the names in ``landmarks`` to light.
    """
    path, key = spec.checkpoint, spec.checkpoint_key
    assert path is not None
    content = read_contents(path)
    found = dict(_state_dicts(content))
    if not found:
        raise InputError(
            f"{path} has no state dict. Whole models are pickled Python objects, which are not loaded "
            "because that can run any code. Save the weights alone: torch.save(model.state_dict(), path)"
        )
    keys = ", ".join(at or "the top level" for at in found)
    notes = []
    if key:
        named = {_joined(at, name): tensor for at in found for name, tensor in found[at].items()}
        if not (tensors := _under(named, key)):
            raise InputError(f"{path} has no tensors under {key}. It has some under: {keys}")
    else:
        usual = [at for at in (*WRAPPERS, "") if at in found] or list(found)
        if len(usual) > 1 and usual[0] not in WRAPPERS:
            raise InputError(f"{path} has weights under {keys}: choose with 'checkpoint_key'")
        tensors = found[usual[0]]
        if len(found) > 1:
            notes.append(
                f"{path.name} has weights under {keys}. Those under {usual[0] or 'the top level'} were "
                "used; 'checkpoint_key' chooses others."
            )
    tensors = {PREFIXES.sub("", name): tensor for name, tensor in tensors.items()}
    if unused := [name for name in tensors if TRAINING_ONLY.match(name)]:
        notes.append(f"Tensors that only training uses were left out of {path.name}: {some_of(unused)}.")
    tensors = {name: tensor for name, tensor in tensors.items() if not TRAINING_ONLY.match(name)}
    settings = {} if spec.ignore_recorded else settings_in(content)
    return Checkpoint(_without_prefix(tensors, landmarks) or tensors, settings, tuple(notes))


def _state_dicts(content: object, at: str = "", depth: int = 0) -> Iterator[tuple[str, Tensors]]:
    """Each dict that holds layers' tensors, by its dotted key. An optimiser's state is not one."""
    if not isinstance(content, Mapping) or "param_groups" in content or depth > DEEPEST:
        return
    tensors = {str(name): value for name, value in content.items() if torch.is_tensor(value)}
    if any("." in name for name in tensors):
        yield at, tensors
    for name, value in content.items():
        yield from _state_dicts(value, _joined(at, name), depth + 1)


def _joined(at: str, name: object) -> str:
    return f"{at}.{name}" if at else str(name)


def _under(tensors: Tensors, prefix: str) -> Tensors:
    return {name[len(prefix) + 1 :]: one for name, one in tensors.items() if name.startswith(f"{prefix}.")}


def _without_prefix(tensors: Tensors, landmarks: Sequence[str]) -> Tensors | None:
    while tensors and not any(name in tensors for name in landmarks):
        inner = _under(tensors, next(iter(tensors)).partition(".")[0])
        if len(inner) < len(tensors):
            return None
        tensors = inner
    return tensors


def as_one_layer(tensors: Tensors, at: str) -> Tensors | None:
    """The tensors with the layer ``at`` as a bare linear layer, if that is all that it holds weights for.

    So ``Sequential(Dropout, Linear)`` counts as its linear layer. What lies between two layers is not saved.
    """
    inside = _under(tensors, at)
    own = {name.rpartition(".")[2]: tensor for name, tensor in inside.items()}
    layers = {name.rpartition(".")[0] for name in inside}
    if len(layers) != 1 or "weight" not in own or own["weight"].ndim != 2:
        return None
    outside = {name: tensor for name, tensor in tensors.items() if not name.startswith(f"{at}.")}
    return outside | {f"{at}.{name}": tensor for name, tensor in own.items()}


def load_strictly(module: torch.nn.Module, weights: Tensors, mismatch: str) -> None:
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
    lines = [f"  - {len(names)} {fault}: {some_of(names, 4)}" for fault, names in faults.items() if names]
    if lines:
        advice = f"If its layers differ from the published architecture's, {PYTHON_ROUTE}."
        raise InputError("\n".join([f"{mismatch}. Tensors:", *lines, advice]))
