"""A residual Keras network cut in two, on the CPU. A stage ends in a residual sum."""

from collections.abc import Callable
from typing import Any

import torch

from fairfer_lib.models.loaders.keras_models import TappedKeras, keras


def cut(module: torch.nn.Module, last_stages: int) -> tuple[torch.nn.Module, torch.nn.Module]:
    """From pixels to the input of the ``last_stages``, and from there to the mean of their feature map."""
    model = next(layer for layer in module.modules() if isinstance(layer, TappedKeras)).build("cpu")
    sums = [layer.output for layer in model.layers if isinstance(layer, keras.layers.Add)]
    last_frozen = sums[-last_stages - 1]
    with keras.device("cpu"):
        frozen, rest = keras.Model(model.inputs[0], last_frozen), keras.Model(last_frozen, sums[-1])
    return (
        _Part(frozen, before=lambda pixels: pixels.permute(0, 2, 3, 1)),
        _Part(rest, then=lambda features: features.mean((1, 2))),
    )


class _Part(torch.nn.Module):
    """Keras's running statistics move slowly, so they stay as they are even while the weights are trained."""

    def __init__(
        self,
        model: Any,
        before: Callable[[torch.Tensor], torch.Tensor] = lambda values: values,
        then: Callable[[torch.Tensor], torch.Tensor] = lambda values: values,
    ) -> None:
        super().__init__()
        self.model, self.before, self.then = model, before, then

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        with keras.device("cpu"):  # Otherwise Keras moves every tensor to MPS or CUDA, where there is one.
            return self.then(self.model(self.before(values), training=False))
