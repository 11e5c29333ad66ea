"""What an audit found, frozen. Words, charts, tables and pages are made from this and nothing else."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import UnavailableError
from fairfer_lib.audit.conclusion import CONFIRMED, FAIL, NO_GAP, PASS, UNDECIDED, Conclusion, conclude
from fairfer_lib.audit.measures import cautions, gaps, groups
from fairfer_lib.audit.measures.accuracy import Accuracy
from fairfer_lib.audit.measures.differences import differences
from fairfer_lib.audit.measures.inputs import Inputs, ordered
from fairfer_lib.audit.measures.registry import MEASURES, every_row
from fairfer_lib.audit.measures.rows import stacked
from fairfer_lib.core.inputs import Options
from fairfer_lib.core.pictures import pictures_in
from fairfer_lib.data.manifest import EmbeddingTable, Manifest

GAP = ["attribute", "measure", "expression", "reference", "group"]
EXAMPLES = 16


class Invocation(NamedTuple):
    """For the command that the advice offers: the options that name the inputs, and the labels' folder."""

    arguments: str = "--test SET ..."
    labels: Path = Path("labels")


@dataclass(frozen=True)
class Errors:
    """Misread faces by ``group``, true ``expression``, ``prediction`` and the model's ``own`` class.

    ``counts`` has the labelled ``faces`` of each kind, and their weighted ``share`` of the group's faces of
    that expression. ``examples`` has the ``picture`` of a few, in random order, if the set gives paths.
    """

    counts: pd.DataFrame
    examples: pd.DataFrame

    @classmethod
    def of(cls, inputs: Inputs, attribute: str) -> Self:
        test, kind = inputs.test.table, ["group", "expression", "prediction", "own"]
        own, weights = inputs.unmapped.table["prediction"], groups.weights(inputs, attribute)
        faces = test[kind[1:3]].assign(group=test[attribute], own=own, weight=weights).dropna()
        counts = faces.groupby(kind)["weight"].agg(faces="size", share="sum").reset_index()
        counts["share"] /= counts.groupby(kind[:2])["share"].transform("sum")
        few = faces[:0].assign(picture=None)
        if "path" in test:
            wrong = faces[(faces["expression"] != faces["prediction"]) & test["path"].notna()[faces.index]]
            few = wrong.sample(frac=1, random_state=np.random.default_rng(inputs.options.seed))
            few = few.groupby(kind).head(EXAMPLES)
            few = few.assign(picture=pd.Series(pictures_in(test.loc[few.index]), few.index, object))
        return cls(counts[counts["expression"] != counts["prediction"]], few)

    def behind(self, gap: Any, *groups: str, examples: bool = False) -> pd.DataFrame:
        """Those of these groups that a gap is made of."""
        rows, column = self.examples if examples else self.counts, MEASURES[gap.measure].errors_by
        return rows[rows["group"].isin(groups) & (rows[column] == gap.expression if column else True)]


@dataclass(frozen=True)
class SetSummary:
    """``counts`` has a table for each attribute: images by group and by expression, where that is known.

    ``expressions_from`` is a key of ``PROBE_LABELS``, or empty.
    """

    name: str
    counts: dict[str, pd.DataFrame]
    provenance: dict[str, str]
    expressions_from: str = ""


@dataclass(frozen=True)
class ModelResult:
    """One model's part. ``rows`` is its long table, and ``notes`` pairs a set's name with a note on it.

    ``recalls``, ``errors`` and the labelled ``groups`` are by attribute.
    """

    name: str
    rows: pd.DataFrame
    conclusions: list[Conclusion]
    accuracy: Accuracy
    recalls: dict[str, pd.DataFrame]
    errors: dict[str, Errors]
    groups: dict[str, list[str]]
    has_group_model: bool
    totals: pd.DataFrame
    test: SetSummary
    probes: list[SetSummary]
    predictions: Mapping[str, str]
    warnings: list[str]
    not_run: list[str]
    notes: list[tuple[str, str]]

    @classmethod
    def of(cls, name: str, inputs: Inputs) -> Self:
        rows, test = every_row(inputs), inputs.test.table
        totals = test["expression"].value_counts().sort_index().to_frame("images")
        if "subject" in test:
            totals["named subjects"] = test.groupby("expression")["subject"].nunique()
        by_group = {each: _counts(test[each], test["expression"]) for each in inputs.labelled}
        found, labels = conclude(inputs), test.reindex(columns=inputs.attributes)[inputs.accuracy.scored]
        return cls(
            name,
            rows,
            found,
            inputs.accuracy,
            {each: groups.recalls(inputs, each) for each in gaps.measurable(inputs)},
            {each.attribute: Errors.of(inputs, each.attribute) for each in found if each.status == CONFIRMED},
            {each: list(column.dropna().unique()) for each, column in labels.items()},
            bool(inputs.group_encoder),
            totals,
            SetSummary(inputs.sets.test_name, by_group, _provenance(inputs.test), "data"),
            [_probe_summary(inputs, probe) for probe in inputs.probes],
            inputs.sets.predictions,
            cautions.warnings(inputs),
            cautions.not_run(inputs),
            cautions.left_out(inputs),
        )

    def conclusion(self, attribute: str) -> Conclusion:
        return next(each for each in self.conclusions if each.attribute == attribute)


@dataclass(frozen=True)
class Result:
    """One or more models on one test set.

    ``between`` has each model's paired differences from every earlier one. ``tolerance`` is in points.
    """

    models: list[ModelResult]
    between: pd.DataFrame
    options: Options
    tolerance: float | None
    invocation: Invocation

    @classmethod
    def of(cls, models: Mapping[str, Inputs], invocation: Invocation) -> Self:
        named, first = list(models.items()), next(iter(models.values()))
        parts = [ModelResult.of(name, inputs) for name, inputs in named]
        between = [differences(dict(named[start:])) for start in range(max(len(named) - 1, 1))]
        return cls(parts, pd.concat(between, ignore_index=True), first.options, first.tolerance, invocation)

    @property
    def table(self) -> pd.DataFrame:
        return stacked({model.name: model.rows for model in self.models})

    @property
    def conclusions(self) -> list[Conclusion]:
        return [each for model in self.models for each in model.conclusions]

    @property
    def records(self) -> list[dict[str, Any]]:
        return [each.record(model.name) for model in self.models for each in model.conclusions]

    @property
    def attributes(self) -> list[str]:
        return [each.attribute for each in self.models[0].conclusions]

    @property
    def decision(self) -> str | None:
        """The worst of the conclusions' decisions, or None without a tolerance."""
        made = {each.decision for each in self.conclusions}
        return next((decision for decision in (FAIL, UNDECIDED, PASS) if decision in made), None)

    @property
    def level(self) -> str:
        """Of the intervals, as in "95%"."""
        return f"{100 - 100 * self.options.alpha:g}%"

    def prefix(self, model: ModelResult) -> str:
        """What is put before a model's lines, to tell them from another's."""
        return f"{model.name}: " if self.models[1:] else ""

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Every conclusion's ``pairs``, with a column ``model``."""
        tables = [each.pairs.assign(model=model.name) for model in self.models for each in model.conclusions]
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """Each gap that any conclusion lists, in every model, with its ``status`` there.

        ``rank`` numbers the gaps: first those ``confirmed_in_any`` model, and the largest first in each kind.
        """
        listed = pd.concat([each.measured for each in self.conclusions], ignore_index=True)
        listed = listed.sort_values(["significant", "estimate"], ascending=False, kind="stable")
        # Models may rank two groups either way round, which is one comparison unless both are confirmed.
        both = [frozenset(pair) for pair in zip(listed["reference"], listed["group"], strict=True)]
        again = listed.assign(both=both).duplicated([*GAP[:3], "both"])
        listed = listed[listed["significant"] | listed["if_random"] | ~again].drop_duplicates(GAP)
        listed = listed[GAP].assign(rank=range(len(listed)), confirmed_in_any=listed["significant"])
        rows = listed.merge(self.pairs).sort_values("rank", kind="stable", ignore_index=True)
        statuses = {
            CONFIRMED: rows["significant"],
            "too few faces": ~rows["judged"],
            "confirmed in reverse": rows["simultaneous_high"] < 0,
        }
        return rows.assign(status=np.select(list(statuses.values()), list(statuses), NO_GAP))

    @property
    def differences(self) -> pd.DataFrame:
        """From the first model."""
        return self.between[self.between["baseline"] == self.models[0].name]

    def difference(self, gap: Sequence[str], model: str, other: str) -> pd.Series | None:
        """A confirmed gap in one model less the same in another, with its simultaneous interval."""
        rows = self.between[(self.between[GAP] == list(gap)).all(axis=1)].dropna(subset="simultaneous_low")
        rows, ends = rows.set_index(["model", "baseline"]), ["simultaneous_low", "simultaneous_high"]
        if (model, other) in rows.index:
            return rows.loc[(model, other), ["estimate", *ends]]
        if (other, model) in rows.index:
            return -rows.loc[(other, model), ["estimate", *ends[::-1]]].set_axis(["estimate", *ends])
        return None


def _counts(rows: pd.Series, columns: pd.Series) -> pd.DataFrame:
    table = (
        pd.DataFrame({"row": ordered(rows), "column": ordered(columns)}).value_counts(sort=False).unstack()
    )
    return pd.DataFrame(table.to_numpy(), list(map(str, table.index)), list(map(str, table.columns)))


def _probe_summary(inputs: Inputs, probe: str) -> SetSummary:
    images = inputs.embedded(probe)
    source, shown = "", pd.Series("all images", images.table.index)
    if inputs.controls:
        with suppress(UnavailableError):
            source, shown = inputs.probe_expressions(probe)
    counts = {each: _counts(images.table[each], shown) for each in inputs.compared(probe)}
    return SetSummary(probe, counts, _provenance(images), source)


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
