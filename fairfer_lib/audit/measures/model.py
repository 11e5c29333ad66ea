"""One audited model on the sets: its embeddings, its predictions and its hits. No option changes them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib.audit.measures.accuracy import Accuracy, measure_accuracy
from fairfer_lib.audit.measures.sets import Sets
from fairfer_lib.audit.measures.views import View, Views, is_embedded, selected, with_copies_joined
from fairfer_lib.data.embedding_table import check_comparable
from fairfer_lib.data.labels import canonical_expression, map_classes, map_predictions
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.models.encoders import Encoder


@dataclass(frozen=True, eq=False)
class AuditedModel:
    """A table of predictions has no ``views``: it has all that the conclusion needs, and gives no DiA."""

    sets: Sets
    encoder: Encoder | None
    views: Views
    probe_crop: float

    @classmethod
    def of(cls, sets: Sets, encoder: Encoder | None, probe_crop: float = 1.0) -> Self:
        _check(sets, encoder)

        def embed(images: Manifest, crop: float) -> EmbeddingTable:
            if isinstance(images, EmbeddingTable):
                return images
            assert encoder
            return encoder.embed(images, crop)

        def embed_probe(images: Manifest) -> EmbeddingTable:
            probe = embed(images, probe_crop)
            check_comparable(test.images, probe)
            return with_copies_joined(probe)

        test = View(lambda: with_copies_joined(embed(sets.test, 1.0)))
        probes: Views = {name: View(partial(embed_probe, images)) for name, images in sets.probes.items()}
        return cls(
            sets, encoder, {None: test, **probes} if encoder or is_embedded(sets.test) else {}, probe_crop
        )

    def view(self, probe: str | None) -> View:
        """A probe, or the test set."""
        if not self.views:
            raise UnavailableError("it needs embeddings, and a table of predictions has none")
        return self.views[probe]

    @property
    def probes(self) -> dict[str, EmbeddingTable]:
        """The probes that the model can embed."""
        return {name: view.images for name, view in self.views.items() if name is not None}

    @property
    def unmapped(self) -> Manifest:
        """The test set, with predictions in the model's own classes."""
        return self.view(None).images if self.views else self.sets.test

    @cached_property
    def test(self) -> Any:
        """The test set, with predictions as the expressions that they count as."""
        return map_predictions(self.unmapped, self.sets.predictions)

    @cached_property
    def accuracy(self) -> Accuracy:
        return measure_accuracy(self.unmapped, self.sets.predictions, from_table=not self.views)

    @cached_property
    def hits(self) -> np.ndarray:
        """Whether each test image's prediction is right."""
        table = self.test.table
        if "prediction" not in table:
            return np.zeros(len(table), bool)
        return table["prediction"].eq(table["expression"]).fillna(False).to_numpy(bool)

    @cached_property
    def blanks(self) -> np.ndarray:
        """Whether each test image lacks a prediction."""
        return self.test.table.reindex(columns=["prediction"])["prediction"].isna().to_numpy()

    def with_rows(self, rows: Mapping[str | None, Any]) -> Self:
        sets = self.sets.with_rows(
            rows.get(None), {name: each for name, each in rows.items() if name is not None}
        )
        return replace(self, sets=sets, views=selected(self.views, rows))


def _check(sets: Sets, encoder: Encoder | None) -> None:
    if encoder and not is_embedded(sets.test):
        if "path" not in sets.test.table:
            raise InputError(f"The model needs images, and {sets.test_name} gives no paths to them.")
        if encoder.classes:
            map_classes([canonical_expression(name) for name in encoder.classes], sets.predictions)
    elif not encoder:
        all_embedded = all(map(is_embedded, sets.probes.values()))
        if not (all_embedded if is_embedded(sets.test) else "prediction" in sets.test.table):
            raise InputError(
                "Images need a model to embed them: give --model, or give only embedding tables, "
                "or a test table with a column 'prediction'."
            )
