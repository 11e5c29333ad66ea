"""What an audit found. Each part is computed once, and words, charts and tables are made from these alone."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import UnavailableError
from fairfer_lib.audit.conclusion import CONFIRMED, FAIL, NO_GAP, PASS, UNCONFIRMED, UNDECIDED, Conclusion
from fairfer_lib.audit.decide import conclude
from fairfer_lib.audit.measures import cautions
from fairfer_lib.audit.measures.accuracy import Accuracy
from fairfer_lib.audit.measures.differences import differences
from fairfer_lib.audit.measures.errors import Errors
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.measures.options import AuditOptions
from fairfer_lib.audit.measures.registry import Measures
from fairfer_lib.audit.measures.rows import stacked
from fairfer_lib.audit.measures.views import ordered, require_images
from fairfer_lib.data.manifest import EmbeddingTable, Manifest

GAP = ["attribute", "measure", "expression", "read_as", "reference", "group"]
TOO_FEW = "too few faces"
_TURNED = {"reference": "group", "group": "reference"}


class Invocation(NamedTuple):
    """For the command that the advice offers: the audit's options as typed, and the labels' folder."""

    arguments: str | None = None
    labels: Path = Path("labels")


@dataclass(frozen=True)
class SetSummary:
    """``counts`` has a table for each attribute: images by group and by expression, where that is known.

    ``subjects`` counts an image that names none as one. ``expressions_from`` is a key of ``PROBE_LABELS``, or
    empty.
    """

    name: str
    images: int
    subjects: int
    counts: dict[str, pd.DataFrame]
    provenance: dict[str, str]
    expressions_from: str = ""


class ModelResult:
    """One model's part."""

    def __init__(self, name: str, inputs: Inputs) -> None:
        self.name, self.inputs, self.measures = name, inputs, Measures(inputs)

    @cached_property
    def conclusions(self) -> list[Conclusion]:
        return conclude(self.measures)

    def conclusion(self, attribute: str) -> Conclusion:
        return next(each for each in self.conclusions if each.attribute == attribute)

    @property
    def decision(self) -> str | None:
        return _worst(self.conclusions)

    @property
    def records(self) -> list[dict[str, Any]]:
        """Its entries in ``conclusion.json``."""
        return [
            {"model": self.name, **each.record(), "warnings": list(self.warnings)}
            for each in self.conclusions
        ]

    @property
    def rows(self) -> pd.DataFrame:
        """Its long table."""
        return self.measures.table

    @property
    def accuracy(self) -> Accuracy:
        return self.inputs.model.accuracy

    @property
    def predictions(self) -> Mapping[str, str]:
        """The expression that each of the model's classes counts as, where the user said."""
        return self.inputs.sets.predictions

    @property
    def has_group_model(self) -> bool:
        return self.inputs.has_independent_guesses

    @cached_property
    def recalls(self) -> dict[str, pd.DataFrame]:
        gaps = self.measures.gaps
        return {attribute: gaps[attribute].groups.recalls for attribute in gaps.measurable}

    def is_weighted(self, attribute: str) -> bool:
        """Whether labels stand for other faces too, so that their counts do not give the rates."""
        gaps = self.measures.gaps
        return attribute in gaps.measurable and gaps[attribute].groups.sample.at_random.is_sample

    @cached_property
    def errors(self) -> dict[str, Errors]:
        """For each attribute with a confirmed gap."""
        confirmed = [each.attribute for each in self.conclusions if each.status == CONFIRMED]
        return {attribute: Errors.of(self.measures.gaps[attribute].groups) for attribute in confirmed}

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Each attribute's groups among the labelled faces."""
        labels = self.inputs.sets.test.table.reindex(columns=self.inputs.attributes)
        return {attribute: list(column.dropna().unique()) for attribute, column in labels.items()}

    @cached_property
    def totals(self) -> pd.DataFrame:
        """The images and subjects of each expression."""
        test = self.inputs.model.test.table
        totals = test["expression"].value_counts().sort_index().to_frame("images")
        if "subject" in test:
            totals["named subjects"] = test.groupby("expression")["subject"].nunique()
        return totals

    @cached_property
    def test(self) -> SetSummary:
        test = self.inputs.model.test
        by_group = {
            each: _counts(test.table[each], test.table["expression"]) for each in self.inputs.labelled
        }
        return SetSummary(self.inputs.sets.test_name, *_size(test), by_group, _provenance(test), "data")

    @cached_property
    def probes(self) -> list[SetSummary]:
        return [_probe_summary(self.inputs, probe) for probe in self.inputs.model.probes]

    @cached_property
    def warnings(self) -> list[str]:
        return cautions.warnings(self.inputs)

    @cached_property
    def not_run(self) -> list[str]:
        return cautions.not_run(self.measures)

    @cached_property
    def notes(self) -> list[tuple[str, str]]:
        """A set's name, and a note on it."""
        return cautions.left_out(self.measures)


@dataclass(frozen=True, eq=False)
class Result:
    """One or more models on one test set."""

    models: list[ModelResult]
    invocation: Invocation = field(default_factory=Invocation)

    @classmethod
    def of(cls, models: Mapping[str, Inputs]) -> Self:
        return cls([ModelResult(name, inputs) for name, inputs in models.items()])

    @property
    def options(self) -> AuditOptions:
        return self.models[0].inputs.options

    @property
    def tolerance(self) -> float | None:
        """In points."""
        return self.options.tolerance

    @property
    def table(self) -> pd.DataFrame:
        return stacked({model.name: model.rows for model in self.models})

    @property
    def conclusions(self) -> list[Conclusion]:
        return [each for model in self.models for each in model.conclusions]

    @property
    def records(self) -> list[dict[str, Any]]:
        return [record for model in self.models for record in model.records]

    @property
    def attributes(self) -> list[str]:
        return [each.attribute for each in self.models[0].conclusions]

    @property
    def decision(self) -> str | None:
        """The worst of the conclusions' decisions, or None without a tolerance."""
        return _worst(self.conclusions)

    @property
    def level(self) -> str:
        """Of the intervals, as in "95%"."""
        return f"{100 - 100 * self.options.alpha:g}%"

    def require_pictures(self) -> None:
        sets = self.models[0].inputs.sets
        require_images("A gallery of faces", {sets.test_name: sets.test})

    def prefix(self, model: ModelResult) -> str:
        """What is put before a model's lines, to tell them from another's."""
        return f"{model.name}: " if self.models[1:] else ""

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Every conclusion's ``pairs``, with a column ``model``."""
        tables = [each.pairs.assign(model=model.name) for model in self.models for each in model.conclusions]
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def stratified(self) -> pd.DataFrame:
        """Every conclusion's ``stratified`` gaps, with ``model`` and ``status``, each pair one way round."""
        tables = [
            each.stratified.assign(model=model.name) for model in self.models for each in model.conclusions
        ]
        rows = pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
        # That is the way in which the plain gap is positive, unless only the other is confirmed.
        ahead = rows["overall"].replace(0, np.nan).fillna(rows["estimate"])
        forward = (ahead > 0) | ((ahead == 0) & (rows["reference"] < rows["group"]))
        shown = rows["significant"] | rows["deciding"]
        rows = rows[(forward & (rows["simultaneous_high"] >= 0)) | shown].reset_index(drop=True)
        too_few = (rows["simultaneous_low"] > 0) & ~rows["significant"]
        status = np.select(
            [rows["significant"], rows["if_random"], too_few], [CONFIRMED, UNCONFIRMED, TOO_FEW], NO_GAP
        )
        return rows.assign(status=status, too_few_to_confirm=too_few)

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """Each gap that any conclusion lists, in every model, with its ``status`` there.

        ``rank`` numbers the gaps: first those ``confirmed_in_any`` model, and the largest first in each kind.
        ``too_few_to_confirm`` marks an interval that excludes zero, and confirms nothing either way round.
        """
        listed = pd.concat([each.measured for each in self.conclusions], ignore_index=True)
        listed = listed.sort_values(["significant", "estimate"], ascending=False, kind="stable")
        # Models may rank two groups either way round, which is one comparison unless both are confirmed.
        both = [frozenset(pair) for pair in zip(listed["reference"], listed["group"], strict=True)]
        again = listed.assign(both=both).duplicated([*GAP[:-2], "both"])
        listed = listed[
            listed[["significant", "if_random", "secondary", "deciding"]].any(axis=1) | ~again
        ].drop_duplicates(GAP)
        listed = listed[GAP].assign(rank=range(len(listed)), confirmed_in_any=listed["significant"])
        rows = listed.merge(self.pairs).sort_values("rank", kind="stable", ignore_index=True)
        turned = self.pairs[self.pairs["significant"]].rename(columns=_TURNED)[["model", *GAP]]
        in_reverse = rows[["model", *GAP]].merge(turned, "left", indicator=True)["_merge"] == "both"
        excludes_zero = (rows["simultaneous_low"] > 0) | (rows["simultaneous_high"] < 0)
        too_few = excludes_zero & ~rows["significant"] & ~in_reverse & rows["decides"]
        statuses = {
            CONFIRMED: rows["significant"],
            "confirmed in reverse": in_reverse,
            UNCONFIRMED: rows["if_random"] | rows["secondary"],
            TOO_FEW: too_few | ~rows["judged"],
        }
        status = np.select(list(statuses.values()), list(statuses), NO_GAP)
        return rows.assign(status=status, too_few_to_confirm=too_few)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each later model's from the first."""
        return differences({model.name: model.measures.gaps for model in self.models})

    @property
    def confirmed_differences(self) -> pd.DataFrame:
        """Those in a gap that is confirmed in any model, with its ``rank``."""
        ranks = self.gaps.loc[self.gaps["confirmed_in_any"], [*GAP, "rank"]].drop_duplicates()
        return ranks.merge(
            self.differences.dropna(subset="simultaneous_low").astype(dict.fromkeys(GAP, object))
        )


def _worst(conclusions: list[Conclusion]) -> str | None:
    made = {each.decision for each in conclusions}
    return next((decision for decision in (FAIL, UNDECIDED, PASS) if decision in made), None)


def _counts(rows: pd.Series, columns: pd.Series) -> pd.DataFrame:
    table = (
        pd.DataFrame({"row": ordered(rows), "column": ordered(columns)}).value_counts(sort=False).unstack()
    )
    return pd.DataFrame(table.to_numpy(), list(map(str, table.index)), list(map(str, table.columns)))


def _size(images: Manifest) -> tuple[int, int]:
    subjects = images.table.get("subject", pd.Series())
    return len(images), len(images) - int(subjects.count()) + subjects.nunique()


def _probe_summary(inputs: Inputs, probe: str) -> SetSummary:
    images = inputs.model.view(probe).images
    source, shown = "", pd.Series("all images", images.table.index)
    if inputs.options.controls:
        with suppress(UnavailableError):
            source, shown = inputs.probe_expressions(probe)
    counts = {each: _counts(images.table[each], shown) for each in inputs.compared(probe)}
    return SetSummary(probe, *_size(images), counts, _provenance(images), source)


def _provenance(images: Manifest) -> dict[str, str]:
    if not isinstance(images, EmbeddingTable):
        return {"Predictions": f"{len(images):,}, from a table"}
    about = images.provenance
    facts = {
        "Embeddings": f"{len(images):,}, of width {images.embeddings.shape[1]:,}",
        "Model": about.get("description", "not recorded"),
        "Model fingerprint": about.get("model"),
        "Images fingerprint": about.get("images"),
        "Embedded with": ", ".join(f"{name} {number}" for name, number in about.get("versions", {}).items()),
    }
    return {name: fact for name, fact in facts.items() if fact}
