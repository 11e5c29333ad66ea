"""DiA, DEO and their controls over whole embedding tables. The book and the report both go through here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from fairfer_lib.data.ages import age_span
from fairfer_lib.data.embedding_table import check_comparable
from fairfer_lib.data.manifest import EmbeddingTable
from fairfer_lib.stats import controls
from fairfer_lib.stats.association import Sample, associations, compare
from fairfer_lib.stats.inputs import Labels, Options, subject_codes
from fairfer_lib.stats.opportunity import deo
from fairfer_lib.stats.table import join
from fairfer_lib.stats.vectors import Vectors

NEUTRAL = "neutral"
# How many sets of random weights the untrained-encoder control tries.
UNTRAINED_SEEDS = 3


def in_order(column: pd.Series) -> list[str]:
    """The distinct labels: age bins from young to old, and others alphabetically."""
    return sorted(column.dropna().unique(), key=lambda label: (age_span(label) or (np.inf,), label))


def with_two_groups(table: pd.DataFrame, attributes: Iterable[str]) -> list[str]:
    return [name for name in attributes if name in table and table[name].nunique() > 1]


def labels_of(column: pd.Series) -> Labels:
    names = pd.Index(in_order(column))
    return Labels(names.get_indexer(column), names)


def sample_of(images: EmbeddingTable, column: str) -> Sample:
    """The images' unit vectors, sorted into classes by one label column."""
    subjects = subject_codes(images.table.get("subject"), "subject", len(images))
    return Sample(Vectors.unit(images.embeddings), labels_of(images.table[column]), subjects)


@dataclass(frozen=True)
class Audit:
    """One model's embeddings of a test set and of named probe sets, with harmonised attribute columns."""

    test: EmbeddingTable
    probes: Mapping[str, EmbeddingTable]
    attributes: Sequence[str]
    options: Options = field(default_factory=Options)

    def __post_init__(self) -> None:
        for probe in self.probes.values():
            check_comparable(self.test, probe)

    def comparable(self, images: EmbeddingTable) -> list[str]:
        """The attributes of which a set has at least two groups."""
        return with_two_groups(images.table, self.attributes)

    @property
    def labelled(self) -> list[str]:
        return self.comparable(self.test)

    def with_rows(
        self, *, test: np.ndarray | None = None, probes: Mapping[str, np.ndarray] | None = None
    ) -> "Audit":
        """The audit of a subset, or of a resample, of the test set and of some probes."""
        return replace(
            self,
            test=self.test if test is None else self.test.select(test),
            probes={
                **self.probes,
                **{name: self.probes[name].select(rows) for name, rows in (probes or {}).items()},
            },
        )

    def with_options(self, **changes: Any) -> "Audit":
        return replace(self, options=replace(self.options, **changes))

    def associations(self, probe: str, attribute: str) -> pd.DataFrame:
        return associations(sample_of(self.test, "expression"), sample_of(self.probes[probe], attribute))

    def dia(
        self,
        *probes: str,
        balanced: bool = False,
        centred: bool = False,
        probe_mix: Literal["common", "neutral"] | None = None,
        probe_labels: str = "prediction",
        pairs_of: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """DiA for every attribute with the named probes (by default all), corrected as one family.

        ``balanced`` gives each group of the test set an equal weight within each expression. ``centred``
        removes what a group's associations have in common across expressions. ``probe_mix`` reweights the
        probe's groups to one mix of expressions, or keeps its neutral faces, reading the expressions from
        the column ``probe_labels``. What a control cannot do with the data is not estimable.

        ``pairs_of`` keeps the reference groups of an earlier table, so that its findings are the ones
        tested again. A gap that has turned round is then negative, and never significant.
        """
        names, tables = probes or tuple(self.probes), {}
        as_given = sample_of(self.test, "expression")
        for name in names:
            images = self.probes[name]
            for attribute in self.comparable(images):
                if balanced and attribute not in self.labelled:
                    continue
                test, probe = as_given, sample_of(images, attribute)
                if balanced:
                    groups = labels_of(self.test.table[attribute])
                    test = controls.reweighted(
                        test, groups, controls.equal_mix(controls.cell_counts(test, groups))
                    )
                if probe_mix:
                    shown = labels_of(images.table[probe_labels])
                    counts = controls.cell_counts(probe, shown)
                    if probe_mix == "neutral":
                        counts = counts * (counts.columns == NEUTRAL)
                    probe = controls.reweighted(probe, shown, controls.common_mix(counts), pool=True)
                tables[name, attribute] = compare(
                    test,
                    probe,
                    self.options,
                    centred=centred,
                    references=_references(pairs_of, name, attribute),
                )
        family = f"DiA: all expressions and groups of {_listed(tables)}, with {' and '.join(names)}"
        return join(tables, ["probe", "attribute"], family, self.options)

    def deo(self, guessed: Mapping[str, pd.Series] | None = None) -> pd.DataFrame:
        """DEO for every labelled attribute, or for ``guessed`` group labels, corrected as one family."""
        rows, tables = self.test.table, {}
        columns = {name: pd.Categorical(rows[name], in_order(rows[name])) for name in self.labelled}
        for attribute, groups in (columns if guessed is None else guessed).items():
            known = rows.assign(group=groups).dropna(subset=["expression", "group"])
            tables[attribute,] = deo(
                pd.Categorical(known["expression"], in_order(rows["expression"])),
                known["prediction"],
                known["group"],
                subjects=known.get("subject"),
                **asdict(self.options),
            )
        return join(
            tables, ["attribute"], f"DEO: all expressions and groups of {_listed(tables)}", self.options
        )

    def split(self, table: pd.DataFrame) -> pd.DataFrame:
        """The DiA rows of labelled attributes, each with a ``balanced`` and a ``composition`` part.

        The parts add up to DiA over the test images whose group is known.
        """
        test, parts = sample_of(self.test, "expression"), []
        table = table[table["attribute"].isin(self.labelled)].dropna(subset="estimate")
        for (probe, attribute), rows in table.groupby(["probe", "attribute"], sort=False):
            groups = labels_of(self.test.table[attribute])
            balanced, composition = controls.composition_split(
                test, groups, sample_of(self.probes[probe], attribute)
            )
            parts.append(rows.assign(balanced=gaps(balanced, rows), composition=gaps(composition, rows)))
        return pd.concat(parts) if parts else table.assign(balanced=np.nan, composition=np.nan)


def gaps(levels: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    """Reference minus group for each row, from a table of expressions by groups; NaN where it lacks one."""
    stacked = levels.stack()
    top, other = (
        stacked.reindex(pd.MultiIndex.from_frame(rows[["expression", side]]))
        for side in ("reference", "group")
    )
    return top.to_numpy(float) - other.to_numpy(float)


def _references(table: pd.DataFrame | None, probe: str, attribute: str) -> dict[str, str]:
    if table is None:
        return {}
    rows = table[(table["probe"] == probe) & (table["attribute"] == attribute)].dropna(subset="estimate")
    return dict(zip(rows["expression"], rows["reference"], strict=True))


def _listed(keys: Iterable[tuple[str, ...]]) -> str:
    return ", ".join(dict.fromkeys(key[-1] for key in keys))
