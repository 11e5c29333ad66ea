"""Variants of a trained timm network: its last stages trained on, under its own head, which stays fixed."""

import copy
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from fairfer_lib.core.devices import has_bfloat16, use_fastest_layout
from fairfer_lib.core.feed import Feed, in_groups
from fairfer_lib.core.network import seeded
from fairfer_lib.core.pictures import Picture
from fairfer_lib.core.trial import made_up_batch
from fairfer_lib.models.cache.embed import half_precision_asked
from fairfer_lib.models.frozen import FrozenStages
from fairfer_lib.models.loaders.kinds import load_network
from fairfer_lib.models.record import training_record
from fairfer_lib.models.spec import ModelSpec
from fairfer_lib.models.stages import after, last_frozen_stage, timm_model_in, up_to
from fairfer_lib.models.training.learner import Learner

CPU = torch.device("cpu")
LEARNING_RATE, WEIGHT_DECAY = 1e-3, 0.01
AT_ONCE = 16


@cache
def last_layer(spec: ModelSpec) -> tuple[np.ndarray, np.ndarray]:
    """The head's weights, with a column for each class, and its intercepts."""
    head = _head_of(load_network(spec).module)
    return head.weight.detach().numpy().T.copy(), head.bias.detach().numpy()


def _head_of(module: torch.nn.Module) -> torch.nn.Linear:
    return [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)][-1]


class _OneAgainstRest(torch.nn.Module):
    """A fixed head as two scores: of the classes that ``counts`` leaves out, and of those that it marks."""

    def __init__(self, head: torch.nn.Linear, counts: np.ndarray) -> None:
        super().__init__()
        self.head, self.counts = copy.deepcopy(head).requires_grad_(False), torch.tensor(counts)

    def forward(self, embeddings: torch.Tensor) -> torch.Tensor:
        scores = self.head(embeddings).float()
        return torch.stack([scores[:, each].logsumexp(1) for each in (~self.counts, self.counts)], 1)


class Variants:
    """The frozen stages' outputs for ``examples`` and ``wanted`` are held in memory.

    The stages that are trained on are those that the network's recipe trained, or else its ``last_stages``.
    """

    def __init__(
        self,
        spec: ModelSpec,
        examples: Sequence[Picture],
        wanted: Sequence[Picture],
        counts: np.ndarray,
        last_stages: int,
    ) -> None:
        self.network = load_network(spec)
        module, recorded = self.network.module.eval(), training_record(spec.weights).get("frozen_up_to")
        model = timm_model_in(module)
        stage = model.get_submodule(recorded or last_frozen_stage(model, last_stages))
        self.precision = torch.bfloat16 if half_precision_asked() and has_bfloat16(CPU) else None
        self.layout = use_fastest_layout(module, made_up_batch(self.network.preprocessing)[:2])
        frozen = FrozenStages(up_to(model, stage), self.network.preprocessing, store=bool(recorded))
        self.examples, self.wanted = (self._through(frozen, pictures) for pictures in (examples, wanted))
        self.encoder = after(module, stage, output=0).requires_grad_(True)
        self.head = _OneAgainstRest(_head_of(module), counts)
        self.start = copy.deepcopy(self.encoder.state_dict())

    def embeddings_after(self, batches: np.ndarray, shows: np.ndarray, seed: int) -> np.ndarray:
        """Of the wanted pictures, after a step on each line of ``batches``, which holds rows of examples."""
        self.encoder.load_state_dict(self.start)
        learner = Learner(
            torch.nn.Sequential(self.encoder, self.head),
            CPU,
            learning_rate=LEARNING_RATE,
            weight_decay=WEIGHT_DECAY,
            batch_size=batches.shape[1],
            precision=self.precision,
        )
        with seeded(seed):
            for step, labels in enumerate(torch.tensor(shows, dtype=torch.long)):
                learner.step(self.examples[batches[step]], labels, (step + 0.5) / len(batches))
        self.encoder.eval()
        with torch.no_grad(), self._autocast():
            return torch.cat([self.encoder(part).float() for part in self.wanted.split(AT_ONCE)]).numpy()

    def _autocast(self) -> torch.autocast:
        return torch.autocast("cpu", self.precision, enabled=self.precision is not None)

    def _through(self, frozen: FrozenStages, pictures: Sequence[Picture]) -> torch.Tensor:
        preprocessing = self.network.preprocessing
        feed = Feed(pictures, preprocessing, CPU)
        batches = (
            each.pixels for each in feed.batches(in_groups(range(len(pictures)), AT_ONCE)) if each.rows
        )
        with self._autocast():
            outputs = [frozen(preprocessing.normalise(pixels, self.layout)) for pixels in batches]
        feed.refuse_faults()
        return torch.cat(outputs)
