"""All that a measure may look at: the sets, one model, and the options."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import wraps
from numbers import Real
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.audit.measures.accuracy import Accuracy, measure_accuracy
from fairfer_lib.audit.measures.attributes import with_two_groups
from fairfer_lib.audit.measures.sets import Sets
from fairfer_lib.core.inputs import Labels, Options, subject_codes
from fairfer_lib.core.sample import Sample
from fairfer_lib.core.subjects import join_copies
from fairfer_lib.core.vectors import Vectors
from fairfer_lib.data.embedding_table import check_comparable
from fairfer_lib.data.labels import canonical_expression, in_order, map_classes, map_predictions
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.models.encoders import Encoder

Function = TypeVar("Function", bound=Callable[..., Any])

# Where a probe's expressions can come from, best first.
PROBE_LABELS = {
    "data": "the labels that came with it",
    "probe_model": "model-labelled, by another model",
    "own": "model-labelled, by the audited model itself",
}


def remembered(function: Function) -> Function:
    """Compute ``function(inputs, *arguments)`` once. Inputs are frozen, so the value cannot go stale."""

    @wraps(function)
    def once(inputs: "Inputs", *arguments: Hashable) -> Any:
        if (key := (function, *arguments)) not in inputs.memory:
            inputs.memory[key] = function(inputs, *arguments)
        return inputs.memory[key]

    return cast(Function, once)


@dataclass(frozen=True, eq=False)
class Inputs:
    """Images are embedded when they are first asked for.

    ``second_opinion`` and ``pseudo_labels`` take a probe's name, and give its faces as another model of
    expressions sees them, and the test faces' groups by classifiers trained on it. ``tolerance`` is in
    points. ``rivals`` are the models whose results make one family, this one among them.
    """

    sets: Sets
    options: Options
    encoder: Encoder | None = None
    group_encoder: Encoder | None = None
    second_opinion: Callable[[str], EmbeddingTable] | None = None
    pseudo_labels: Callable[[str], pd.DataFrame] | None = None
    tolerance: float | None = None
    random_labels: bool = False
    controls: bool = True
    imagenet: bool = False
    probe_crop: float = 1.0
    probe_labels: tuple[str, ...] = tuple(PROBE_LABELS)
    rivals: tuple["Inputs", ...] = ()
    # Copies share these, so that other options or a resample embed nothing again. None is the test set.
    embeddings: dict[str | None, EmbeddingTable] = field(default_factory=dict, repr=False)
    memory: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        tolerance, sets = self.tolerance, self.sets
        if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < 100):
            raise InputError(f"tolerance must be a number of points between 0 and 100, not {tolerance!r}")
        if not self.encoder:
            self._check_without_model()
        if self.encoder and not is_embedded(sets.test):
            if "path" not in sets.test.table:
                raise InputError(f"The model needs images, and {sets.test_name} gives no paths to them.")
            if self.encoder.classes:
                map_classes([canonical_expression(name) for name in self.encoder.classes], sets.predictions)
        if self.group_encoder:
            if not sets.probes:
                raise InputError("The group model learns the groups from a probe: give --probe.")
            require_images("The group model", {sets.test_name: sets.test, **sets.probes})

    def _check_without_model(self) -> None:
        sets = self.sets
        if self.has_embeddings and all(map(is_embedded, sets.probes.values())):
            return
        if self.has_embeddings or "prediction" not in sets.test.table:
            raise InputError(
                "Images need a model to embed them: give --model, or give only embedding tables, "
                "or a test table with a column 'prediction'."
            )
        if sets.probes and not self.group_encoder:
            raise InputError(
                f"A probe is compared with embeddings, and {sets.test_name} has only predictions. "
                "Leave out --probe, or give --model or --group-model."
            )

    @property
    def has_embeddings(self) -> bool:
        """False for a table of predictions, which has all that the conclusion needs, and gives no DiA."""
        return bool(self.encoder) or is_embedded(self.sets.test)

    @property
    @remembered
    def unmapped(self) -> Manifest:
        """The test set, with predictions in the model's own classes."""
        return self.embedded(None) if self.has_embeddings else self.sets.test

    @property
    @remembered
    def test(self) -> Any:
        """The test set, with predictions as the expressions that they count as."""
        return map_predictions(self.unmapped, self.sets.predictions)

    @property
    def probes(self) -> dict[str, EmbeddingTable]:
        """The probes that the model can embed."""
        return {name: self.embedded(name) for name in self.sets.probes if self.has_embeddings}

    @property
    @remembered
    def accuracy(self) -> Accuracy:
        return measure_accuracy(self.unmapped, self.sets.predictions)

    @property
    def attributes(self) -> list[str]:
        return list(self.sets.attributes)

    @property
    @remembered
    def labelled(self) -> list[str]:
        """The attributes of which the test set has two labelled groups or more."""
        return with_two_groups(self.sets.test.table, self.attributes)

    @property
    def compared_with(self) -> tuple["Inputs", ...]:
        return self.rivals or (self,)

    @remembered
    def compared(self, probe: str) -> list[str]:
        """The attributes of which a probe has two groups or more."""
        if probe not in self.sets.probes:
            probes = some_of(self.sets.probes, 20) or "none"
            raise InputError(f"There is no probe {probe!r}. The probes are {probes}.")
        return with_two_groups(self.sets.probes[probe].table, self.attributes)

    def embedded(self, probe: str | None) -> EmbeddingTable:
        """A probe, or the test set, as the model sees it."""
        if not self.has_embeddings:
            raise UnavailableError("it needs embeddings, and a table of predictions has none")
        if probe not in self.embeddings:
            images = self.sets.test if probe is None else self.sets.probes[probe]
            if not isinstance(images, EmbeddingTable):
                assert self.encoder
                images = self.encoder.embed(images, 1.0 if probe is None else self.probe_crop)
            if probe is not None:
                check_comparable(self.embedded(None), images)
            self.embeddings[probe] = _with_copies_joined(images)
        return self.embeddings[probe]

    @remembered
    def sample(self, probe: str | None, column: str) -> Sample:
        """A set's unit embeddings, sorted by the labels in a column."""
        table = self.embedded(probe).table
        return Sample(self._vectors(probe), labels_of(table[column]), subjects_of(table))

    @remembered
    def _vectors(self, probe: str | None) -> Vectors:
        return Vectors.unit(self.embedded(probe).embeddings)

    def probe_expressions(self, probe: str) -> tuple[str, pd.Series]:
        """The best source of a probe's expressions, and its labels."""
        own, opinion = self.embedded(probe), self.second_opinion
        for source in self.probe_labels:
            images = opinion(probe) if opinion and source == "probe_model" else own
            # The audited model is no second opinion on itself, whatever its file is called.
            if source == "probe_model" and images.provenance.get("model") == own.provenance.get("model"):
                continue
            labels = images.table.get("expression" if source == "data" else "prediction")
            if labels is not None and labels.notna().all():
                return source, labels
        raise UnavailableError("it needs an expression for every probe image, from the data or --probe-model")

    def check_comparable(self, other: "Inputs") -> None:
        """Refuse another model's inputs, unless they differ in the model alone."""
        if any(
            getattr(self, name) != getattr(other, name)
            for name in ("options", "attributes", "tolerance", "random_labels")
        ):
            raise InputError("Audits that are compared must have the same attributes and options.")
        ours, theirs = self.sets.test.table, other.sets.test.table
        columns = ["expression", *self.labelled, *(["path"] if "path" in ours and "path" in theirs else [])]
        if not ours[columns].astype("string").equals(theirs.reindex(columns=columns).astype("string")):
            raise InputError("Audits that are compared must have the same test images and labels, in order.")

    def with_rows(self, test: Any, probes: Mapping[str, Any]) -> Self:
        """Rows are taken from the whole sets' embeddings, which are made once for all resamples."""
        for name in probes:
            self.compared(name)
        rows: dict[Any, Any] = dict(probes) if test is None else {None: test, **probes}
        chosen = {
            name: self.embedded(name).select(each) for name, each in rows.items() if self.has_embeddings
        }

        def second_opinion(name: str) -> EmbeddingTable:
            assert self.second_opinion
            return self.second_opinion(name).select(probes.get(name, np.arange(len(self.sets.probes[name]))))

        def pseudo_labels(name: str) -> pd.DataFrame:
            assert self.pseudo_labels
            labels = self.pseudo_labels(name)
            return labels if test is None else labels.iloc[np.asarray(test)].reset_index(drop=True)

        return replace(
            self,
            sets=self.sets.with_rows(test, probes),
            second_opinion=second_opinion if self.second_opinion else None,
            pseudo_labels=pseudo_labels if self.pseudo_labels else None,
            embeddings=self.embeddings | chosen,
            rivals=(),
        )

    def with_model(self, encoder: Encoder, crop: float = 1.0) -> Self:
        probes = {name: images for name, images in self.sets.probes.items() if not is_embedded(images)}
        if is_embedded(self.sets.test) or (self.sets.probes and not probes):
            raise InputError(
                "Another model needs the test set and a probe as images, not as embedding tables."
            )
        sets = replace(self.sets, probes=probes)
        other = replace(self, sets=sets, encoder=encoder, probe_crop=crop, embeddings={}, rivals=())
        return other.unseen_by(encoder)

    def unseen_by(self, *encoders: Encoder | None) -> Self:
        sets = self.sets.unseen_by(*encoders)
        return self if sets is self.sets else replace(self, sets=sets, embeddings={}, pseudo_labels=None)


def is_embedded(images: Manifest) -> bool:
    return isinstance(images, EmbeddingTable)


def require_images(user: str, sets: Mapping[str, Manifest]) -> None:
    if pathless := [name for name, each in sets.items() if "path" not in each.table]:
        raise InputError(f"{user} needs images, and {some_of(pathless)} gives no paths to them.")


def labels_of(column: pd.Series) -> Labels:
    names = pd.Index(in_order(column))
    return Labels(names.get_indexer(column), names)


def ordered(column: pd.Series) -> pd.Categorical:
    return pd.Categorical(column, in_order(column))


def subjects_of(table: pd.DataFrame) -> np.ndarray:
    return subject_codes(table.get("subject"), "subject", len(table))


def _with_copies_joined(images: EmbeddingTable) -> EmbeddingTable:
    """The table with a ``subject`` column in which copies of an image are one subject, if it has copies."""
    subjects, copies = join_copies(images.embeddings, subjects_of(images.table))
    if not copies:
        return images
    names = images.table.get("subject", pd.Series(index=images.table.index, dtype="string"))
    names = names.groupby(subjects).transform("first").astype("string")
    table = images.table.assign(subject=names.fillna(pd.Series(subjects).map("unnamed {}".format)))
    note = f"Exact copies count as the same subject: found {counted(copies, 'repeated image')}."
    return replace(images, table=table).noted(note)
