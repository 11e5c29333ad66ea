"""What networks make of faces, kept in the cache under the weights, the faces and the training draws."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairfer_lib._utils.files import atomic_path, cache_root, file_fingerprint, fingerprint
from fairfer_lib.core.pictures import pictures_in
from fairfer_lib.models.spec import ModelSpec

VERSION = 3


@dataclass(frozen=True)
class TunableNetwork:
    """A network, how many of its last stages are fine-tuned, and for how many steps.

    One that is ``costly`` is fine-tuned in the first split only.
    """

    spec: ModelSpec
    stages: int = 2
    steps: int = 100
    costly: bool = False


class Outputs(NamedTuple):
    """A row for each face: its embedding, and the log of each class's probability."""

    embeddings: np.ndarray
    scores: np.ndarray

    def at(self, rows: Any) -> "Outputs":
        return Outputs(self.embeddings[rows], self.scores[rows])


class Networks:
    """Runs networks on the faces of some tables. A face is named by its number among them all."""

    def __init__(self, tables: Iterable[pd.DataFrame]) -> None:
        self.pictures = [picture for table in tables for picture in pictures_in(table)]
        self._numbers = {picture: number for number, picture in enumerate(self.pictures)}
        self._contents = np.array([file_fingerprint(picture.path) for picture in self.pictures])
        self._variants: dict[tuple[ModelSpec, int], Any] = {}
        self._published: dict[ModelSpec, Outputs] = {}

    def numbers(self, faces: pd.DataFrame) -> np.ndarray:
        return np.array([self._numbers[picture] for picture in pictures_in(faces)])

    def published(self, spec: ModelSpec, wanted: np.ndarray) -> Outputs:
        """Through the network as it is."""

        def compute() -> tuple[np.ndarray, np.ndarray]:
            from fairfer_lib.models.training.variants import outputs

            return outputs(spec, self.pictures)

        if spec not in self._published:
            self._published[spec] = _stored(compute, _source(spec), self._contents.tolist())
        return self._published[spec].at(wanted)

    def fine_tuned(
        self, encoder: TunableNetwork, batches: np.ndarray, targets: np.ndarray, wanted: np.ndarray, seed: int
    ) -> Outputs:
        """Through the encoder and a new head, once both are trained on ``batches`` to give ``targets``."""

        def compute() -> tuple[np.ndarray, np.ndarray]:
            from fairfer_lib.models.training.variants import Variants

            if (key := (encoder.spec, encoder.stages)) not in self._variants:
                self._variants[key] = Variants(encoder.spec, self.pictures, encoder.stages)
            return self._variants[key].fit(batches, targets, wanted, seed)

        faces = [self._contents[numbers].tolist() for numbers in (batches, wanted)]
        return _stored(compute, _source(encoder.spec), encoder.stages, faces, targets.tolist(), seed)


def _source(spec: ModelSpec) -> list[Any]:
    weights = spec.checkpoint or spec.keras
    reading = spec.input.model_dump(exclude_defaults=True)
    return [file_fingerprint(weights) if weights else spec.describe(), reading]


def _stored(compute: Callable[[], tuple[np.ndarray, np.ndarray]], *key: Any) -> Outputs:
    path = cache_root() / "planted" / f"v{VERSION}" / f"{fingerprint(*key)}.npz"
    if not path.exists():
        embeddings, scores = compute()
        with atomic_path(path) as partial, partial.open("wb") as stream:
            np.savez(stream, embeddings=embeddings.astype(np.float16), scores=scores)
    with np.load(path) as stored:
        return Outputs(stored["embeddings"].astype(np.float32), stored["scores"])
