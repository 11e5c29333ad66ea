"""Many cheap models from one encoder: its early stages run once, and only its last ones are trained."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from fairfer_lib.core.feed import Feed, in_groups
from fairfer_lib.core.network import Network, seeded
from fairfer_lib.core.pictures import Picture
from fairfer_lib.models.loaders.kinds import load_network
from fairfer_lib.models.spec import ModelSpec

LEARNING_RATE = 1e-3
AT_ONCE = 64


def outputs(spec: ModelSpec, pictures: Sequence[Picture]) -> tuple[np.ndarray, np.ndarray]:
    """Each picture's embedding, and the log of each class's probability, from a network as it is."""
    network = load_network(spec)
    embeddings, scores = map(
        torch.cat, zip(*_each_batch(network.module.eval(), network, pictures), strict=True)
    )
    if (scores >= 0).all() and torch.allclose(scores.sum(dim=1), torch.ones(1)):  # It ends in a softmax.
        scores = scores.clamp(min=1e-30).log()
    return embeddings.numpy(), scores.log_softmax(dim=1).numpy()


@torch.no_grad()
def _each_batch(module: torch.nn.Module, network: Network, pictures: Sequence[Picture]) -> list[Any]:
    feed = Feed(pictures, network.preprocessing, torch.device("cpu"))
    batches = feed.batches(in_groups(range(len(pictures)), AT_ONCE))
    results = [module(network.preprocessing.normalise(each.pixels)) for each in batches if each.rows]
    feed.refuse_faults()
    return results


class FineTuner:
    """A timm or a residual Keras network, and what all but its last ``stages`` make of ``pictures``."""

    def __init__(self, spec: ModelSpec, pictures: Sequence[Picture], stages: int) -> None:
        network = load_network(spec)
        early, self.late = (_keras_parts if spec.keras else _timm_parts)(network.unwrapped.eval(), stages)
        self.start = copy.deepcopy(self.late.state_dict())
        self.features = torch.cat(_each_batch(early, network, pictures))

    def fit(
        self, batches: np.ndarray, targets: np.ndarray, wanted: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Train afresh with a new head, then give what ``outputs`` does for the rows ``wanted``.

        ``batches`` holds row numbers, and ``targets`` their classes: one line of each for a step.
        """
        self.late.load_state_dict(self.start)
        with seeded(seed):
            head = torch.nn.Linear(self._embed(wanted[:1]).shape[1], int(targets.max()) + 1)
            weights = [each for each in (*self.late.parameters(), *head.parameters()) if each.requires_grad]
            optimiser = torch.optim.AdamW(weights, LEARNING_RATE, fused=True)
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, len(batches))
            self.late.train()
            for rows, classes in zip(batches, torch.as_tensor(targets, dtype=torch.long), strict=True):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(head(self.late(self.features[rows])), classes).backward()
                optimiser.step()
                schedule.step()
        embeddings = self._embed(wanted)
        return embeddings.numpy(), head(embeddings).log_softmax(dim=1).detach().numpy()

    @torch.no_grad()
    def _embed(self, rows: np.ndarray) -> torch.Tensor:
        self.late.eval()
        return torch.cat([self.late(part) for part in self.features[rows].split(AT_ONCE)])


class _Through(torch.nn.Module):
    """A model's weights, with another way through them."""

    def __init__(self, model: Any, function: Any) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return self.function(values)


def _timm_parts(module: Any, trained: int) -> tuple[torch.nn.Module, torch.nn.Module]:
    """A transformer is not a chain of stages, so none of it is frozen."""
    model, early = module.model, torch.nn.Sequential()
    stages = getattr(model, "feature_info", [])
    if len(stages) > trained and stages[0]["reduction"] < stages[-1]["reduction"]:
        last = stages[-trained - 1]["module"]
        # The frozen layers are that stage and all before it, but not the containers that hold it.
        for name, layer in list(model.named_modules())[1:]:
            if last.startswith(f"{name}.") or layer in early.modules():
                continue
            early.append(layer)
            model.set_submodule(name, torch.nn.Identity())
            if name == last:
                break
    return early, _Through(model, lambda x: model.forward_head(model.forward_features(x), pre_logits=True))


def _keras_parts(module: Any, trained: int) -> tuple[torch.nn.Module, torch.nn.Module]:
    """A stage ends in a residual sum. Keras's running statistics move slowly, so they stay as they are."""
    import keras

    model = module.build("cpu")
    sums = [layer.output for layer in model.layers if isinstance(layer, keras.layers.Add)]
    cut = sums[-trained - 1]
    early, late = keras.Model(model.inputs[0], cut), keras.Model(cut, sums[-1])
    return (
        _Through(early, lambda pixels: early(pixels.permute(0, 2, 3, 1), training=False)),
        _Through(late, lambda features: late(features, training=False).mean((1, 2))),
    )
