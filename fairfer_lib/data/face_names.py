"""How a labelling sheet names faces, and the predictions that they were chosen with.

Sheets store these names and fingerprints, so a change to any of them is a change of format.
"""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from fairfer_lib._utils.files import file_fingerprint, fingerprint
from fairfer_lib.data.columns import SPLITS, canonical_split
from fairfer_lib.data.manifest import BOX_COLUMNS, EmbeddingTable, Manifest


def full_names(rows: pd.DataFrame) -> pd.Series:
    # A row's number means something only in the table that it was counted in, so that is named too.
    table = fingerprint(len(rows), rows.get("expression", pd.Series()).fillna("").tolist())[:6]
    paths = rows["path"] if "path" in rows else [None] * len(rows)
    names = [
        path.replace("\\", "/") if isinstance(path, str) else f"row {number} of table {table}"
        for number, path in enumerate(paths, 1)
    ]
    if set(BOX_COLUMNS) <= set(rows):
        # One photograph may hold several faces.
        names = [
            name if pd.isna(x) else f"{name} at {x:g} {y:g}"
            for name, x, y in zip(names, rows["face_x"], rows["face_y"], strict=True)
        ]
    return pd.Series(names, rows.index, dtype=object)


def short_names(rows: pd.DataFrame, names: pd.Series) -> pd.Series:
    """What a sheet calls each row: its path below the folder that holds the whole set."""
    folders = set(map(os.path.dirname, rows.get("path", pd.Series()).dropna()))
    shared = Path(os.path.commonpath(folders) if folders else "")
    # Splits reuse names, so a bare 1.jpg would let one split's sheet pass for another's.
    while shared.name == "images" or canonical_split(shared.name) in SPLITS:
        shared = shared.parent
    return names.str.removeprefix(f"{shared.as_posix().rstrip('/')}/")


def spelling(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def face_fingerprints(test: Manifest, row: int, name: str) -> set[str]:
    """Of a face's picture, its embedding and each prediction for it, as far as the set has them."""
    face = test.table.iloc[row]
    parts = [("r", f"{face.get('expression')} {face[column]}") for column in test.prediction_columns]
    if isinstance(test, EmbeddingTable):
        parts.append(("e", test.embeddings[row].astype("<f4").tobytes().hex()))
    if isinstance(path := face.get("path"), str) and Path(path).is_file():
        parts.append(("p", file_fingerprint(path)))
    # Without the name, a labeller could see which faces have the same prediction.
    file_name = spelling(name).lower().rpartition("/")[2]
    return {kind + fingerprint(file_name, part)[:6] for kind, part in parts}


def signature(test: Manifest) -> str:
    """Names the hits, misses and blanks that a choice of faces rests on, and gives none of them away.

    Its first half holds in any order of the rows. The second is what sheets before version 3 had, so that a
    new round vouches for those that went before it.
    """
    hits = _hits(test)
    blanks = test.table.get("prediction", pd.Series(index=test.table.index)).isna()
    outcomes = sorted(zip(_plain_names(test), hits.tolist(), blanks.tolist(), strict=True))
    return f"s{fingerprint(outcomes)[:8]}-{_signature_in_order(hits)}"


def chosen_for_others(chosen_for: Collection[str], tests: Iterable[Manifest]) -> bool:
    """Whether any of these signatures names other faces or predictions than the models' ``tests`` have."""
    unexplained = {tuple(each.split("-")) for each in chosen_for}
    for test in tests:
        if not unexplained:
            break
        ours = signature(test).split("-")[0]
        explained = {half for halves in unexplained if halves[0] == ours for half in halves}
        if any(len(halves) == 1 for halves in unexplained):
            explained.update(_earlier_signatures(test))
        unexplained = {halves for halves in unexplained if halves[0] not in explained}
    return bool(unexplained)


def _earlier_signatures(test: Manifest) -> Iterator[str]:
    """They depend on the rows' order, which is the present one or, before a sort, most often the files'."""
    hits, names = _hits(test), _plain_names(test)
    by_number = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in names]
    for order in np.arange(len(hits)), np.argsort(full_names(test.table)), np.argsort(by_number):
        yield _signature_in_order(hits[order])


def _signature_in_order(hits: np.ndarray) -> str:
    return f"m{fingerprint(hits.tolist())[:8]}"


def _hits(test: Manifest) -> np.ndarray:
    predictions = test.table.get("prediction", pd.Series(index=test.table.index))
    return predictions.eq(test.table["expression"]).fillna(False).to_numpy(bool)


def _plain_names(test: Manifest) -> list[str]:
    return [spelling(name).lower() for name in short_names(test.table, full_names(test.table))]
