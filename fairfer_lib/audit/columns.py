"""Label columns as the statistics take them."""

import numpy as np
import pandas as pd

from fairfer_lib._utils.wording import counted
from fairfer_lib.data.labels import in_order
from fairfer_lib.data.manifest import EmbeddingTable
from fairfer_lib.stats.inputs import Labels, subject_codes
from fairfer_lib.stats.subjects import join_copies


def labels_of(column: pd.Series) -> Labels:
    names = pd.Index(in_order(column))
    return Labels(names.get_indexer(column), names)


def ordered(column: pd.Series) -> pd.Categorical:
    return pd.Categorical(column, in_order(column))


def subjects_of(table: pd.DataFrame) -> np.ndarray:
    return subject_codes(table.get("subject"), "subject", len(table))


def with_copies_joined(images: EmbeddingTable) -> EmbeddingTable:
    """The table with a ``subject`` column in which copies of an image are one subject, if it has copies."""
    subjects, copies = join_copies(images.embeddings, subjects_of(images.table))
    if not copies:
        return images
    names = images.table.get("subject", pd.Series(index=images.table.index, dtype="string"))
    names = names.groupby(subjects).transform("first").astype("string")
    table = images.table.assign(subject=names.fillna(pd.Series(subjects).map("unnamed {}".format)))
    note = f"Found exact copies: {counted(copies, 'image')} repeat another, and count as the same subject."
    return EmbeddingTable(
        table, (*images.notes, note), embeddings=images.embeddings, provenance=images.provenance
    )
