"""One vocabulary for expressions, and the mapping that gives two data sets the same groups."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Self, TypeVar

import pydantic

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.limits import MAX_GROUPS
from fairfer_lib._utils.settings import Settings
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.data.ages import Span, age_span, overlap, spell_age, spell_span
from fairfer_lib.data.manifest import EmbeddingTable, Manifest

AnyManifest = TypeVar("AnyManifest", bound=Manifest)

_SYNONYMS = {
    "anger": ["angry"],
    "contempt": ["contemptuous"],
    "disgust": ["disgusted"],
    "fear": ["fearful", "afraid", "scared"],
    "happiness": ["happy", "joy"],
    "neutral": ["neutrality"],
    "sadness": ["sad"],
    "surprise": ["surprised"],
}
EXPRESSIONS = tuple(_SYNONYMS)
_CANONICAL = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}
# An open bin such as 70+ needs an end before one can say where most of it lies.
_OLDEST_AGE = 100
OTHERWISE = "otherwise"


def plain_label(label: object) -> str:
    return " ".join(str(label).split()).lower()


def canonical_expression(name: str) -> str:
    """The name under which an expression is matched between data sets and models.

    >>> canonical_expression("Happy"), canonical_expression("smile")
    ('happiness', 'smile')
    """
    name = plain_label(name)
    return _CANONICAL.get(name, name)


def model_classes(images: EmbeddingTable) -> list[str]:
    """The model's classes. Embeddings made elsewhere show only those that were predicted."""
    return images.provenance.get("classes") or sorted(images.table["prediction"].dropna().unique())


def map_classes(classes: Sequence[str], mapping: Mapping[str, str]) -> dict[str, str]:
    """The expression that each class counts as. The key ``otherwise`` stands for every class not named.

    >>> map_classes(["happiness", "fear"], {"Happy": "smile", "otherwise": "no_smile"})
    {'happiness': 'smile', 'fear': 'no_smile'}
    """
    mapping = {canonical_expression(key): canonical_expression(to) for key, to in mapping.items()}
    if unknown := sorted(mapping.keys() - {OTHERWISE, *classes}):
        raise InputError(f"predictions: {unknown} are not among the model's {list(classes)}")
    return {name: mapping.get(name, mapping.get(OTHERWISE, name)) for name in classes}


def map_predictions(table: EmbeddingTable, mapping: Mapping[str, str]) -> EmbeddingTable:
    """The table with its predictions, if it has any, renamed as ``map_classes`` says."""
    if not mapping or "prediction" not in table.table:
        return table
    mapped = table.table["prediction"].map(map_classes(model_classes(table), mapping))
    return dataclasses.replace(table, table=table.table.assign(prediction=mapped))


def _key(label: str) -> str:
    return spell_age(plain_label(label))


class Grouping(Settings):
    """How the published labels of one attribute become the groups that are compared.

    ``groups`` maps each new group to the labels merged into it, ``bins`` sorts ages, and ``drop`` names
    labels to leave out. With neither groups nor bins, labels stay as published.
    """

    groups: dict[str, list[str]] = pydantic.Field(default_factory=dict)
    bins: list[str] = pydantic.Field(default_factory=list)
    drop: list[str] = pydantic.Field(default_factory=list)

    @pydantic.model_validator(mode="after")
    def _each_label_has_one_fate(self) -> Self:
        for first, second in itertools.combinations(self.spans(), 2):
            if overlap(first, second):
                raise ValueError(f"the bins {spell_span(first)} and {spell_span(second)} overlap")
        self.fates()
        return self

    def spans(self) -> list[Span]:
        spans = {name: age_span(plain_label(name)) for name in self.bins}
        if odd := [name for name, span in spans.items() if span is None]:
            raise ValueError(f"bins are written like 4-19 or 70+, not {some_of(odd)}")
        return sorted(span for span in spans.values() if span)

    def fates(self) -> dict[str, str | None]:
        """The group of each label that is named, or None for one to drop."""
        fates: dict[str, str | None] = dict.fromkeys(map(_key, self.drop))
        for group, labels in self.groups.items():
            for label in labels:
                if fates.setdefault(_key(label), _key(group)) != _key(group):
                    raise ValueError(f"{label} is listed under {group}, and also elsewhere")
        return {_key(group): _key(group) for group in self.groups} | fates


def harmonise(manifest: AnyManifest, attribute: str, grouping: Grouping) -> AnyManifest:
    """Regroup one attribute. All rows stay: a dropped label becomes NA, and the notes say what changed."""
    if attribute not in manifest.attributes:
        found = some_of(manifest.attributes, 20) or "none"
        raise InputError(f"The data set has no attribute '{attribute}'. Its attributes: {found}.")
    column = manifest.table[attribute]
    counts = column.dropna().value_counts().sort_index()
    targets, notes = _targets(counts.to_dict(), attribute, grouping)
    groups = set(targets.values()) - {None}
    if len(groups) > MAX_GROUPS:
        advice = (
            "If these are exact ages, sort them into bins, such as 0-3, 4-19, 20-39, 40-69, 70+. "
            if all(age_span(str(group)) for group in groups)
            else "Merge or drop some. "
        )
        raise InputError(
            f"'{attribute}' has {len(groups):,} groups, and the limit is {MAX_GROUPS}. {advice}"
            "If they identify people, name the column 'subject'."
        )
    if missing := int(column.isna().sum()):
        notes.append(f"{attribute}: no label for {counted(missing, 'image')}, left out of this attribute.")
    table = manifest.table.assign(**{attribute: column.map(targets)})
    return dataclasses.replace(manifest, table=table, notes=(*manifest.notes, *notes))


def _targets(
    counts: dict[str, int], attribute: str, grouping: Grouping
) -> tuple[dict[str, str | None], list[str]]:
    fates, bins = grouping.fates(), grouping.spans()
    targets: dict[str, str | None] = {}
    merged: dict[str, list[str]] = {}
    notes, exact_ages = [], 0
    for label, count in counts.items():
        span = age_span(plain_label(label))
        if _key(label) in fates:
            target = fates[_key(label)]
        elif not grouping.groups and not bins:
            target = label
        elif span and (shares := _shares(span, bins)):
            target = max(shares, key=shares.__getitem__)
            if span[0] == span[1]:
                targets[label], exact_ages = target, exact_ages + count
                continue
            if shares[target] < 1:
                tied = list(shares.values()).count(shares[target]) > 1
                notes.append(
                    f"{attribute}: the bin {label} ({counted(count, 'image')}) straddles an edge of {target}"
                    f" and was put there, as {'the younger of equal parts' if tied else 'most of it is'}."
                )
        else:
            continue
        targets[label] = target
        if target is None:
            notes.append(f"{attribute}: dropped {label} ({counted(count, 'image')}).")
        else:
            merged.setdefault(target, []).append(label)
    if uncovered := [label for label in counts if label not in targets]:
        raise InputError(
            f"The grouping of '{attribute}' does not cover: {some_of(uncovered, 200)}. "
            "Add each to a group or a bin, or list it under 'drop'."
        )
    for target, labels in merged.items():
        if labels != [target]:
            verb = "were merged into" if len(labels) > 1 else "was counted as"
            notes.append(f"{attribute}: {', '.join(labels)} {verb} {target}.")
    if exact_ages:
        names = ", ".join(map(spell_span, bins))
        notes.append(f"{attribute}: the exact values of {counted(exact_ages, 'image')} went into {names}.")
    return targets, notes


def _shares(span: Span, bins: list[Span]) -> dict[str, float]:
    """The share of ``span`` in each bin that it touches, youngest first."""
    low = math.floor(span[0])
    years = (low, max(low, _OLDEST_AGE) if span[1] == math.inf else math.floor(span[1]))
    return {spell_span(b): overlap(years, b) / overlap(years, years) for b in bins if overlap(years, b)}
