"""A study's sets, read from where its file says that they are."""

import re
from pathlib import Path

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.companion import STUDIES
from fairfer_lib.companion.study.drawn import drawn_set
from fairfer_lib.companion.study.file import Dials, SetSource, StudyFile
from fairfer_lib.core.pictures import content_keys, pictures_in
from fairfer_lib.data.embedding_table import read_embedding_table
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.data.tables import read_text

BUILT_IN = "built-in/"


def located(name: str, data: Path) -> Path:
    """A file that a study names: in the data folder, unless it is one that comes with the book."""
    return STUDIES / name if name.startswith(BUILT_IN) else data / name


def read_source(study: StudyFile, name: str, data: Path, seed: int) -> Manifest:
    """``test``, ``training`` or a probe."""
    source = study.sources()[name]
    if source.embeddings:
        return read_embedding_table(data / source.embeddings)
    if source.drawn:
        dials = study.dials or Dials()
        lean = {"test": dials.test_mix, "training": dials.bias}.get(name, dials.probe_mix)
        return drawn_set(name, source.drawn, lean=lean, shares=source.shares, seed=seed)
    images = read_dataset(
        data / str(source.path),
        format=source.format,
        split=source.split,
        classes=source.classes,
        labels=source.labels and data / source.labels,
        exclude=source.exclude and data / source.exclude,
    )
    chosen = _first(_listed(images, located(source.only, data)) if source.only else images, source)
    if len(chosen) == len(images):
        return images
    return chosen.noted(f"The study uses {len(chosen):,} of the set's {len(images):,} images.")


def _listed(images: Manifest, checksums: Path) -> Manifest:
    """One image for each checksum: the first 20 hexadecimal digits of a file's SHA-256."""
    if not checksums.is_file():
        raise InputError(f"'only' names {checksums}, which is not a file")
    lines = [line.strip() for line in read_text(checksums, []).splitlines()]
    if not (wanted := {line[:20].lower() for line in lines if line}):
        raise InputError(f"{checksums.name} lists no image")
    if others := [line for line in lines if line and not re.match("[0-9a-fA-F]{20}", line)]:
        raise InputError(
            f"each line of {checksums.name} must start with a checksum, unlike {some_of(others)}"
        )
    keys = pd.Series(content_keys(pictures_in(images.table[["path"]])))
    if missing := wanted - set(keys):
        raise InputError(
            f"it lacks {counted(len(missing), 'image')} of the {len(wanted):,} that {checksums.name} lists. "
            "Use the publisher's files as they came, or leave out 'only'"
        )
    return images.select(keys.isin(wanted) & ~keys.duplicated())


def _first(images: Manifest, source: SetSource) -> Manifest:
    if not source.first:
        return images
    if not source.per:
        return images.select(images.table.index < source.first)
    if source.per not in images.table:
        raise InputError(f"'per: {source.per}' needs that column, and the set has none")
    place = images.table.groupby(source.per, dropna=False).cumcount()
    stands_alone = images.table[source.per].isna() & (source.per == "subject")
    return images.select((place < source.first) | stands_alone)
