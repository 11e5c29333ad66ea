"""Ways to hold a set's mix fixed, so that DiA cannot respond to it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fairfer_lib.stats.association import Sample
from fairfer_lib.stats.inputs import MIN_SUBJECTS, Labels, subject_codes
from fairfer_lib.stats.vectors import Vectors


def cell_counts(sample: Sample, strata: Labels) -> pd.DataFrame:
    """Images by class (rows) and stratum (columns)."""
    known = (sample.labels.codes >= 0) & (strata.codes >= 0)
    counts = np.zeros((len(sample.labels), len(strata)), int)
    np.add.at(counts, (sample.labels.codes[known], strata.codes[known]), 1)
    return pd.DataFrame(counts, sample.labels.names, strata.names)


def shares(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.div(counts.sum(axis=1), axis=0).fillna(0)


def equal_mix(counts: pd.DataFrame) -> pd.DataFrame:
    """In each class, an equal share for every stratum that is present."""
    return shares(counts > 0)


def common_mix(counts: pd.DataFrame) -> pd.DataFrame:
    """For every class the pooled mix, over the strata of which all classes have images.

    A class that is too small to take part has no say, and gets a row of zeros.
    """
    takes_part = (counts >= MIN_SUBJECTS).any(axis=1)
    pooled = counts[takes_part].sum() * (counts[takes_part] >= MIN_SUBJECTS).all()
    return shares(pd.DataFrame(np.outer(takes_part, pooled), counts.index, counts.columns))


def mix_with(counts: pd.DataFrame, stratum: object, share: Mapping[object, float]) -> pd.DataFrame:
    """The observed mix, except that ``stratum`` has the given share of the named classes."""
    mix = shares(counts)
    for name, value in share.items():
        mix.loc[name] = shares(counts.drop(columns=stratum)).loc[name] * (1 - value)
        mix.loc[name, stratum] = value
    return mix


def reweighted(sample: Sample, strata: Labels, mix: pd.DataFrame, *, pool: bool = False) -> Sample:
    """The sample as if each class were made of strata in the shares of ``mix`` (classes by strata).

    A class that lacks a stratum it needs becomes empty. Each vector z is replaced by
    ``sum(share * centre) + weight * (z - its stratum's centre)``. The plain mean of these is the
    reweighted mean and their spread is its sampling error, so tests and intervals apply unchanged.
    Centres are those of the class's own strata; ``pool`` shares them between classes, which is steadier
    where a class has very few images of a stratum.
    """
    counts, target = cell_counts(sample, strata).to_numpy(), mix.to_numpy(float)
    possible = ((counts > 0) | (target == 0)).all(axis=1)
    classes, layers = sample.labels.codes, strata.codes
    kept = (classes >= 0) & (layers >= 0) & possible[classes] & (target[classes, layers] > 0)
    weights = target * (counts * (target > 0)).sum(axis=1, keepdims=True) / np.maximum(counts, 1)

    cells = np.where(kept, layers if pool else classes * len(strata) + layers, -1)
    centres = sample.vectors.means(cells, len(strata) if pool else counts.size)
    centres = np.broadcast_to(
        centres.reshape(-1, len(strata), centres.shape[1]), (*counts.shape, centres.shape[1])
    )
    values = sample.vectors.array()
    values -= centres[classes, layers]
    values *= weights[classes, layers, None]
    values += np.einsum("cs,csw->cw", target, centres)[classes]
    return Sample(
        Vectors(values, np.ones(len(values))),
        Labels(np.where(kept, classes, -1), sample.labels.names),
        sample.subjects,
    )


def composition_split(test: Sample, groups: Labels, probe: Sample) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Associations as ``balanced + composition``, over the test images whose group is known.

    An expression's mean is a weighted sum of its groups' means. The balanced part gives those equal
    weights; the composition part is what the departure from equal weights adds.
    """
    counts = cell_counts(test, groups)
    known = (test.labels.codes >= 0) & (groups.codes >= 0)
    cells = np.where(known, test.labels.codes * len(groups) + groups.codes, -1)
    by_cell = (test.vectors.means(cells, counts.size) @ probe.means.T).reshape(*counts.shape, -1)

    def weighted(mix: pd.DataFrame) -> pd.DataFrame:
        values = pd.DataFrame(np.einsum("eg,egs->es", mix, by_cell), test.labels.names, probe.labels.names)
        return values.where(counts.any(axis=1), axis=0)

    return 1 + weighted(equal_mix(counts)), weighted(shares(counts) - equal_mix(counts))


def balanced_rows(expressions: pd.Series, groups: pd.Series, rng: np.random.Generator) -> np.ndarray:
    """Positions of a random subset in which each expression's groups are as small as its smallest."""
    cells = pd.DataFrame({"expression": expressions.to_numpy(), "group": groups.to_numpy()}).dropna()
    cells = cells.sample(frac=1, random_state=rng)
    by_cell = cells.groupby(["expression", "group"])["group"]
    smallest = by_cell.transform("size").groupby(cells["expression"]).transform("min")
    return np.sort(cells.index[by_cell.cumcount() < smallest])


def bootstrap_rows(table: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """Positions of one bootstrap resample, which draws whole subjects where the table names them."""
    subjects = subject_codes(table.get("subject"), "subject", len(table))
    _, subjects = np.unique(subjects, return_inverse=True)
    n_subjects = subjects.max() + 1
    return np.repeat(
        np.arange(len(table)),
        np.bincount(rng.integers(n_subjects, size=n_subjects), minlength=n_subjects)[subjects],
    )
