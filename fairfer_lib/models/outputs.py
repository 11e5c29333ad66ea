"""Which of a model's numbers are its class scores: as the model file says, or the only ones that can be."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib._utils.wording import listed
from fairfer_lib.core.network import Network
from fairfer_lib.core.trial import CPU, on_trial, tried
from fairfer_lib.models.heads import Branching, ClassScores
from fairfer_lib.models.spec import AFFECT_DIMENSIONS, Output, without_dimensions

SQUASHES = (torch.sigmoid, partial(torch.softmax, dim=1), partial(torch.log_softmax, dim=1))


def ready(network: Network, wanted: Output, device: torch.device = CPU) -> Network:
    """The network with one score for each class, if it is a fixed function of one picture."""
    with on_trial(network, device) as pixels:
        scored = _with_class_scores(network, wanted, pixels[:2])
    scored = tried(scored, device)
    return replace(scored, notes=(*scored.notes, *getattr(network.module, "notes", ())))


def _with_class_scores(network: Network, wanted: Output, pixels: torch.Tensor) -> Network:
    """The network with one score for each class. ``pixels`` is a batch to run it on."""
    module, names = network.module, network.classes
    if not (names or isinstance(module, Branching)):
        return network
    returned = module.outputs(pixels) if isinstance(module, Branching) else {"0": module(pixels)[1]}
    outputs = {
        name: values.reshape(len(pixels), -1).float()
        for name, values in returned.items()
        if values.is_floating_point() and values.shape[:1] == pixels.shape[:1]
    }
    if not outputs:
        raise InputError("the model must return scores or embeddings: a tensor with a row for each image")
    choices = ", ".join(f"{name} ({values.shape[1]} wide)" for name, values in outputs.items())
    positions = {str(position): name for position, name in enumerate(returned)} | {
        name: name for name in outputs
    }
    asked = [positions.get(wanted.name, wanted.name)] if wanted.name else None
    name, *others = asked or _candidates(module, outputs, len(names or wanted.columns), pixels) or outputs
    if others:
        raise InputError(f"the model has several outputs: {choices}. Say which is meant, as 'output: NAME'")
    if name not in outputs:
        raise InputError(f"the model has no output named {name}. It has: {choices}")
    if wanted.name:
        network = replace(network, identity=fingerprint(network.identity, name))
    elif len(outputs) > 1:
        network = replace(network, notes=(*network.notes, f"Of the outputs {choices}, {name} was used."))

    every = list(range(outputs[name].shape[1]))
    columns, classes = _columns(wanted, every, names), without_dimensions(names)
    threshold = module.choose(name, columns, pixels).threshold if isinstance(module, Branching) else 0.0
    if names and len(columns) == 1:
        if (threshold := threshold if wanted.threshold is None else wanted.threshold) is None:
            raise InputError(
                f"the model has one output. Say above which value it means {classes[1]}: "
                "'output: {threshold: 0.5}' for a probability, or 0 for a logit"
            )
        note = f"The model's one output is read as {classes[1]} over {threshold:g}, and else as {classes[0]}."
    elif names and wanted.threshold is not None:
        raise InputError(f"'threshold' goes with a single output, and the model has {len(columns)}")
    elif columns == every or not names:
        return network
    else:
        threshold, note = None, f"Of the model's {len(every)} outputs, the classes are {columns}, from 0."
    return replace(
        network,
        module=ClassScores(module, columns, threshold).eval(),
        classes=classes,
        identity=fingerprint(network.identity, columns, threshold),
        notes=(*network.notes, note),
    )


def _candidates(module: Any, outputs: dict[str, torch.Tensor], count: int, pixels: torch.Tensor) -> list[str]:
    """The outputs that could be meant. Probabilities beside their own logits are no further choice."""
    squashed = [(name, squash(values)) for name, values in outputs.items() for squash in SQUASHES]
    names = [
        name
        for name, values in outputs.items()
        if not any(
            other != name and each.shape == values.shape and torch.allclose(values, each, 0.002, 1e-20)
            for other, each in squashed
        )
    ]
    if count:
        widths = {*range(count, count + len(AFFECT_DIMENSIONS) + 1), 1 if count == 2 else count}
        return [name for name in names if outputs[name].shape[1] in widths]
    if len(names) > 1:  # Heads on one embedding need no choice.
        sources = {module.choose(name, [0, -1], pixels).source: name for name in names}
        return [name for source, name in sources.items() if source]
    return names


def _columns(wanted: Output, every: list[int], names: tuple[str, ...]) -> list[int]:
    columns, classes = list(wanted.columns) or every, without_dimensions(names)
    if not names:  # The columns then only lead to the embedding.
        return [column for column in columns if column in every] or every
    if len(set(columns) & set(every)) < len(columns):
        raise InputError(f"'columns' must be different numbers from 0 to {every[-1]}, not {columns}")
    if len(columns) == len(names):
        return [column for column, name in zip(columns, names, strict=True) if name in classes]
    if (len(columns), len(names)) == (1, 2):
        return columns
    advice = (
        f" Say which are the classes, counting from 0, as in 'output: {{columns: {every[: len(names)]}}}'. "
        f"Or name them all: {listed(AFFECT_DIMENSIONS)} are passed over."
    )
    fault = f"the model has {len(columns)} outputs, but {len(names)} classes are named."
    raise InputError(fault + advice if len(columns) > len(names) else fault)
