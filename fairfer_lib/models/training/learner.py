"""The one way in which weights are trained: AdamW, with a short warm-up and a cosine decay."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from fairfer_lib.core.devices import Capacity, to_device

WARM_UP = 0.1


class Learner:
    """Trains those weights of ``module`` that require gradients. The module gives class scores.

    ``prepare`` turns a piece of a batch, on the device, into the module's input. ``precision`` is the type
    for mixed precision, if any.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        device: torch.device,
        *,
        learning_rate: float,
        weight_decay: float,
        batch_size: int,
        prepare: Callable[[torch.Tensor], torch.Tensor] = lambda inputs: inputs,
        class_weights: torch.Tensor | None = None,
        precision: torch.dtype | None = None,
    ) -> None:
        self.module, self.device, self.prepare, self.precision = module, device, prepare, precision
        self.learning_rate, self.capacity = learning_rate, Capacity(batch_size)
        self.class_weights = None if class_weights is None else class_weights.to(device)
        weights = [each for each in module.parameters() if each.requires_grad]
        # Biases and normalisation scales are not decayed.
        groups: list[dict[str, Any]] = [
            {"params": [each for each in weights if each.ndim > 1]},
            {"params": [each for each in weights if each.ndim <= 1], "weight_decay": 0},
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=weight_decay, fused=True)
        self.scaler = torch.amp.GradScaler(device.type, enabled=precision == torch.float16)

    def step(self, inputs: torch.Tensor, labels: torch.Tensor, done: float) -> torch.Tensor:
        """Learn from a batch, when the share ``done`` of training has passed. Returns the batch's loss."""

        def gradients(at_once: int) -> torch.Tensor:
            self.optimiser.zero_grad()
            count = math.ceil(len(labels) / at_once)
            pieces = zip(inputs.tensor_split(count), labels.tensor_split(count), strict=True)
            return torch.stack([self._backward(*piece, batch_size=len(labels)) for piece in pieces]).sum()

        self.module.train()
        for group in self.optimiser.param_groups:
            group["lr"] = self.learning_rate * _schedule(done)
        loss = self.capacity.run(gradients, len(labels))
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return loss

    @torch.no_grad()
    def predict(self, inputs: torch.Tensor) -> torch.Tensor:
        """The number of each input's class."""

        def classes(at_once: int) -> torch.Tensor:
            return torch.cat([self._scores(piece).argmax(1) for piece in inputs.split(at_once)])

        self.module.eval()
        return self.capacity.run(classes, len(inputs))

    def state(self) -> dict[str, Any]:
        """All that ``resume`` needs."""
        return {
            "model": self.module.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "scaler": self.scaler.state_dict(),
        }

    def resume(self, state: dict[str, Any]) -> None:
        """Go on from a ``state``, which may be from another kind of device."""
        self.module.load_state_dict(state["model"])
        self.optimiser.load_state_dict(state["optimiser"])
        # Moments keep the layout that they were saved in, and fused AdamW reads them in the weights' layout.
        for weights, moments in self.optimiser.state.items():
            for name in "exp_avg", "exp_avg_sq":
                moments[name] = torch.empty_like(weights).copy_(moments[name])
        if state["scaler"]:  # Only float16 has a scaler.
            self.scaler.load_state_dict(state["scaler"])

    def _backward(self, inputs: torch.Tensor, labels: torch.Tensor, batch_size: int) -> torch.Tensor:
        scores, labels = self._scores(inputs), to_device(labels, self.device)
        loss = functional.cross_entropy(scores, labels, self.class_weights, reduction="sum") / batch_size
        self.scaler.scale(loss).backward()
        return loss.detach()

    def _scores(self, inputs: torch.Tensor) -> torch.Tensor:
        inputs = self.prepare(to_device(inputs, self.device))
        with torch.autocast(self.device.type, self.precision, enabled=self.precision is not None):
            return self.module(inputs).float()


def _schedule(done: float) -> float:
    """The share of the peak learning rate to use when the share ``done`` of training has passed."""
    if done < WARM_UP:
        return done / WARM_UP
    return (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
