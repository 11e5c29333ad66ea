"""All that a measure may look at: one model on the sets, the networks that help, and the options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib._utils.wording import some_of
from fairfer_lib.audit.measures.attributes import with_two_groups
from fairfer_lib.audit.measures.family import Family
from fairfer_lib.audit.measures.model import AuditedModel
from fairfer_lib.audit.measures.options import PROBE_LABELS, AuditOptions
from fairfer_lib.audit.measures.sets import Sets
from fairfer_lib.audit.measures.views import View, Views, is_embedded, require_images, selected
from fairfer_lib.data.manifest import EmbeddingTable
from fairfer_lib.models.encoders import Encoder, training_images


@dataclass(frozen=True, eq=False)
class Inputs:
    """Copies with other options or other rows share the views, and so embed nothing again.

    Attributes
    ----------
    model : AuditedModel
    family : Family
        The models whose results are corrected together, this one among them.
    options : AuditOptions
    group_views : Views
        Every set as the group model sees it. Empty if there is none.
    second_opinions : Views
        The probes as another model of expressions sees them. Empty if there is none.
    pseudo_labels : function or None
        From a probe's name to the test faces' groups, by classifiers that were trained on it.
    """

    model: AuditedModel
    family: Family
    options: AuditOptions
    group_views: Views
    second_opinions: Views
    pseudo_labels: Callable[[str], pd.DataFrame] | None

    @classmethod
    def of(
        cls,
        sets: Sets,
        options: AuditOptions,
        encoder: Encoder | None = None,
        *,
        group_encoder: Encoder | None = None,
        second_opinion: Callable[[str], EmbeddingTable] | None = None,
        pseudo_labels: Callable[[str], pd.DataFrame] | None = None,
    ) -> Self:
        model = AuditedModel.of(sets, encoder)
        if sets.probes and not (model.views or group_encoder):
            raise InputError(
                f"A probe is compared with embeddings, and {sets.test_name} has only predictions. "
                "Leave out --probe, or give --model or --group-model."
            )
        opinions: Views = {
            name: View(partial(second_opinion, name)) for name in sets.probes if second_opinion
        }
        return cls(
            model, Family((model,)), options, _group_views(sets, group_encoder), opinions, pseudo_labels
        )

    @property
    def sets(self) -> Sets:
        return self.model.sets

    @property
    def attributes(self) -> list[str]:
        return list(self.sets.attributes)

    @cached_property
    def labelled(self) -> list[str]:
        """The attributes of which the test set has two labelled groups or more. Guesses are no labels."""
        return with_two_groups(
            self.sets.test.table, [name for name in self.attributes if name not in self.sets.guessed]
        )

    @cached_property
    def has_independent_guesses(self) -> bool:
        """Whether a group model guesses. Guesses from the audited encoder err with it, and invent gaps."""
        if not self.group_views:
            return False
        own = self.model.view(None).images.provenance.get("model") if self.model.views else None
        return own is None or own != self.group_views[None].images.provenance.get("model")

    def compared(self, probe: str) -> list[str]:
        """The attributes of which a probe has two groups or more."""
        if probe not in self.sets.probes:
            probes = some_of(self.sets.probes, 20) or "none"
            raise InputError(f"There is no probe {probe!r}. The probes are {probes}.")
        return with_two_groups(self.sets.probes[probe].table, self.attributes)

    def probe_expressions(self, probe: str) -> tuple[str, pd.Series]:
        """The best source of a probe's expressions, and its labels."""
        self.compared(probe)
        own, opinion, only = (
            self.model.view(probe).images,
            self.second_opinions.get(probe),
            self.options.probe_labels,
        )
        for source in [only] if only else PROBE_LABELS:
            images = opinion.images if opinion and source == "probe_model" else own
            # The audited model is no second opinion on itself, whatever its file is called.
            if source == "probe_model" and images.provenance.get("model") == own.provenance.get("model"):
                continue
            labels = images.table.get("expression" if source == "data" else "prediction")
            if labels is not None and labels.notna().all():
                return source, labels
        raise UnavailableError("it needs an expression for every probe image, from the data or --probe-model")

    def check_comparable(self, other: "Inputs") -> None:
        """Refuse another model's inputs, unless they differ in the model alone."""
        if (self.options, self.attributes) != (other.options, other.attributes):
            raise InputError("Audits that are compared must have the same attributes and options.")
        ours, theirs = self.sets.test.table, other.sets.test.table
        columns = ["expression", *self.labelled, *(["path"] if "path" in ours and "path" in theirs else [])]
        if not ours[columns].astype("string").equals(theirs.reindex(columns=columns).astype("string")):
            raise InputError("Audits that are compared must have the same test images and labels, in order.")

    def with_rows(self, test: Any, probes: Mapping[str, Any]) -> Self:
        for name in probes:
            self.compared(name)
        rows: dict[str | None, Any] = {name: np.asarray(each) for name, each in probes.items()}
        if test is not None:
            rows[None] = np.asarray(test)
        return self._with_other(self.model.with_rows(rows), rows)

    def with_model(self, encoder: Encoder, crop: float = 1.0) -> Self:
        probes = {name: images for name, images in self.sets.probes.items() if not is_embedded(images)}
        if is_embedded(self.sets.test) or (self.sets.probes and not probes):
            raise InputError(
                "Another model needs the test set and a probe as images, not as embedding tables."
            )
        model = AuditedModel.of(replace(self.sets, probes=probes), encoder, crop)
        return self._with_other(model, {}).unseen_by(encoder)

    def unseen_by(self, *encoders: Encoder | None) -> Self:
        """Without the test images that any of these models was trained on."""
        sets, model = self.sets.unseen_by(*encoders), self.model
        if sets is self.sets:
            return self
        kept = ~training_images(self.sets.test, encoders)
        return self._with_other(AuditedModel.of(sets, model.encoder, model.probe_crop), {None: kept})

    def _with_other(self, model: AuditedModel, rows: Mapping[str | None, Any]) -> Self:
        """Another model, alone in its family, which sees these rows of this one's sets."""

        def pseudo_labels(probe: str) -> pd.DataFrame:
            assert self.pseudo_labels
            return self.pseudo_labels(probe).iloc[rows[None]].reset_index(drop=True)

        return replace(
            self,
            model=model,
            family=Family((model,)),
            group_views=selected(self.group_views, rows),
            second_opinions=selected(self.second_opinions, rows),
            pseudo_labels=pseudo_labels if self.pseudo_labels and None in rows else self.pseudo_labels,
        )


def in_one_family(models: Mapping[str, Inputs]) -> dict[str, Inputs]:
    family = Family(tuple(each.model for each in models.values()))
    return {name: replace(each, family=family) for name, each in models.items()}


def _group_views(sets: Sets, encoder: Encoder | None) -> Views:
    if not encoder:
        return {}
    if not sets.probes:
        raise InputError("The group model learns the groups from a probe: give --probe.")
    require_images("The group model", {sets.test_name: sets.test, **sets.probes})
    probes: Views = {name: View(partial(encoder.embed, images)) for name, images in sets.probes.items()}
    return {None: View(partial(encoder.embed, sets.test)), **probes}
