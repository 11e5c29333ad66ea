"""Wrappers that give a model's class scores together with the embedding that its classifier reads."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import torch

from fairfer_lib._utils.errors import InputError


class Reading(NamedTuple):
    """Where an output's embedding comes from, and the output's threshold if it is a single number."""

    source: str | None
    threshold: float | None


class Branching(torch.nn.Module):
    """A model that may have several outputs. It gives (embeddings, scores) once one has been chosen."""

    notes: tuple[str, ...] = ()  # What only running it shows.

    def outputs(self, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
        raise NotImplementedError

    def choose(self, name: str, columns: list[int], pixels: torch.Tensor) -> Reading:
        raise NotImplementedError


class Tapped(Branching):
    """Gives a model's output with the input of a layer: the one named, or else its classifier."""

    lacking = "the model runs no linear layer that could be its classifier: name one with 'classifier'"

    def __init__(self, model: Any, layer: str | None = None) -> None:
        super().__init__()
        self.model, self.named, self.layer, self.output = model, layer, layer, ""
        self.seen: dict[str, tuple[torch.Tensor, Any]] = {}  # Layers' inputs and outputs, in running order.
        self.forced: dict[str, float] = {}
        self.classifiers: set[str] = set()

    def watch(self, layers: Iterable[tuple[str, Any]], is_classifier: Callable[[Any], bool]) -> Self:
        for name, layer in layers:
            if is_classifier(layer):
                self.classifiers.add(name)
            if name in self.classifiers or name == self.named:
                layer.register_forward_hook(partial(self._remember, name))
        return self

    def _remember(self, name: str, layer: Any, inputs: tuple[torch.Tensor, ...], output: Any) -> Any:
        if not self.output or name == self.layer:
            self.seen.pop(name, None)
            self.seen[name] = inputs[0], output
        if name in self.forced:  # A Keras layer includes its activation.
            return (getattr(layer, "activation", None) or torch.clone)(
                torch.full_like(output, self.forced[name])
            )
        return None

    def outputs(self, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
        return dict(named_tensors(self.model(pixels)))

    def choose(self, name: str, columns: list[int], pixels: torch.Tensor) -> Reading:
        def scores_with(layer: str, value: float) -> torch.Tensor:
            self.forced = {layer: value}
            scores = self.outputs(pixels)[name].reshape(len(pixels), -1)[:, columns]
            self.forced = {}
            return scores

        # The classifier is the last layer whose NaN would reach the scores.
        self.output = ""
        earlier = [layer for layer in reversed(self.seen) if layer in self.classifiers]
        last = next((layer for layer in earlier if scores_with(layer, math.nan).isnan().any()), None)
        threshold = None
        if (
            last and len(columns) == 1
        ):  # Driven to its ends, a probability stays in [0, 1] and a logit does not.
            low, high = sorted(scores_with(last, end).mean().item() for end in (-1e4, 1e4))
            threshold = 0.5 if 0 <= low < 0.5 < high <= 1 else 0.0 if low < 0 < high else None
        self.layer, self.output = self.named or last or next(iter(earlier), None), name
        return Reading(self.layer, threshold)

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        self.seen = {}
        scores = self.outputs(pixels)[self.output]
        if self.layer not in self.seen:
            raise InputError(f"the model runs no layer named {self.named}" if self.named else self.lacking)
        return self.embeddings(*self.seen[self.layer]), scores

    def embeddings(self, entering: torch.Tensor, leaving: torch.Tensor) -> torch.Tensor:
        return entering


def tapped(model: torch.nn.Module, layer: str | None = None) -> Tapped:
    return Tapped(model, layer).watch(model.named_modules(), lambda each: isinstance(each, torch.nn.Linear))


def named_tensors(value: Any, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """The tensors in whatever a model returns, by key, field or position."""
    if torch.is_tensor(value):
        yield name or "0", value
        return
    fields = value._asdict() if hasattr(value, "_asdict") else value
    if not isinstance(fields, Mapping):
        fields = dict(enumerate(value)) if isinstance(value, list | tuple) else getattr(value, "__dict__", {})
    for key, part in fields.items():
        yield from named_tensors(part, f"{name}.{key}" if name else str(key))


class ClassScores(torch.nn.Module):
    """Keeps the columns that are classes, and makes two classes of a single column."""

    def __init__(self, inner: torch.nn.Module, columns: list[int], threshold: float | None) -> None:
        super().__init__()
        self.inner, self.columns, self.threshold = inner, columns, threshold

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        embeddings, scores = self.inner(pixels)
        scores = scores.reshape(embeddings.shape[0], -1)[:, self.columns]
        if self.threshold is not None:
            scores = torch.cat([torch.full_like(scores, self.threshold), scores], 1)
        return embeddings, scores


class Headless(torch.nn.Module):
    """Takes the last layer, named ``layer``, out of a model, and gives that layer's input and output."""

    def __init__(self, model: torch.nn.Module, layer: str) -> None:
        super().__init__()
        self.model, self.classifier = model, model.get_submodule(layer)
        model.set_submodule(layer, torch.nn.Flatten())

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        embeddings = self.model(pixels)
        return embeddings, self.classifier(embeddings)
