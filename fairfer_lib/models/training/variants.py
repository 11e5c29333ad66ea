"""Many variants of one network, each with a new head and with its last stages trained on its own batches."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from fairfer_lib.core.devices import use_fastest_layout
from fairfer_lib.core.feed import Feed, in_groups
from fairfer_lib.core.network import Network, seeded
from fairfer_lib.core.pictures import Picture
from fairfer_lib.core.trial import made_up_batch
from fairfer_lib.models.loaders.kinds import load_network
from fairfer_lib.models.spec import ModelSpec
from fairfer_lib.models.stages import after, last_frozen_stage, timm_model_in, up_to
from fairfer_lib.models.training.learner import Learner

CPU = torch.device("cpu")
LEARNING_RATE, WEIGHT_DECAY = 1e-3, 0.01
AT_ONCE = 64


def outputs(spec: ModelSpec, pictures: Sequence[Picture]) -> tuple[np.ndarray, np.ndarray]:
    """Each picture's embedding, and the log of each class's probability, from a network as it is."""
    network = load_network(spec)
    batches = _each_batch(network.module.eval(), network, pictures)
    embeddings, scores = map(torch.cat, zip(*batches, strict=True))
    if (scores >= 0).all() and torch.allclose(scores.sum(dim=1), torch.ones(1)):  # It ends in a softmax.
        scores = scores.clamp(min=1e-30).log()
    return embeddings.numpy(), scores.log_softmax(dim=1).numpy()


class Variants:
    """A timm or a residual Keras network, with its frozen stages' output for ``pictures`` held in memory."""

    def __init__(self, spec: ModelSpec, pictures: Sequence[Picture], last_stages: int) -> None:
        network = load_network(spec)
        module = network.module.eval()
        if spec.keras:
            from fairfer_lib.models.keras_stages import cut

            frozen, self.encoder = cut(module, last_stages)
        else:
            model = timm_model_in(module)
            stage = model.get_submodule(last_frozen_stage(model, last_stages))
            frozen, self.encoder = up_to(module, stage), after(module, stage, output=0)
        self.start = copy.deepcopy(self.encoder.state_dict())
        self.features = torch.cat(_each_batch(frozen, network, pictures))

    def fit(
        self, batches: np.ndarray, targets: np.ndarray, wanted: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Train a variant, then give what ``outputs`` does for the rows ``wanted``.

        ``batches`` holds row numbers, and ``targets`` their classes: one line of each for a step.
        """
        self.encoder.load_state_dict(self.start)
        with seeded(seed):
            head = torch.nn.Linear(self.embed(wanted[:1]).shape[1], int(targets.max()) + 1)
            learner = Learner(
                torch.nn.Sequential(self.encoder, head),
                CPU,
                learning_rate=LEARNING_RATE,
                weight_decay=WEIGHT_DECAY,
                batch_size=batches.shape[1],
            )
            for step, classes in enumerate(torch.as_tensor(targets, dtype=torch.long)):
                learner.step(self.features[batches[step]], classes, (step + 0.5) / len(batches))
        embeddings = self.embed(wanted)
        return embeddings.numpy(), head(embeddings).log_softmax(dim=1).detach().numpy()

    @torch.no_grad()
    def embed(self, rows: np.ndarray) -> torch.Tensor:
        """These pictures' embeddings by the latest variant, or by the network itself before the first."""
        self.encoder.eval()
        return torch.cat([self.encoder(part) for part in self.features[rows].split(AT_ONCE)])


@torch.no_grad()
def _each_batch(module: torch.nn.Module, network: Network, pictures: Sequence[Picture]) -> list[Any]:
    layout = use_fastest_layout(module, made_up_batch(network.preprocessing)[:2])
    feed = Feed(pictures, network.preprocessing, CPU)
    batches = (each.pixels for each in feed.batches(in_groups(range(len(pictures)), AT_ONCE)) if each.rows)
    results = [module(network.preprocessing.normalise(pixels, layout)) for pixels in batches]
    feed.refuse_faults()
    return results
