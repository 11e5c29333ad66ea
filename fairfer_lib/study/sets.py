"""A study's image sets, read, harmonised and checked against each other."""

from dataclasses import replace
from pathlib import Path

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import counted
from fairfer_lib.data.drawn import drawn_set
from fairfer_lib.data.labels import canonical_expression, harmonise
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.study.file import Dials, StudyFile


def read_set(study: StudyFile, name: str, data: Path, seed: int) -> Manifest:
    """``test``, ``training`` or a probe, with the study's expressions and groups."""
    source, is_probe = study.sources()[name], name in study.probes
    if source.drawn:
        dials = study.dials or Dials()
        lean = {"test": dials.test_mix, "training": dials.bias}.get(name, dials.probe_mix)
        images = drawn_set(name, source.drawn, lean=lean, shares=source.shares, seed=seed)
    else:
        images = read_dataset(
            data / str(source.path),
            format=source.format,
            split=source.split,
            classes=source.classes,
            labels=source.labels and data / source.labels,
            exclude=source.exclude and data / source.exclude,
        )
    if not is_probe:
        images = _with_expressions(images, study.expressions)
    for attribute, grouping in study.attributes.items():
        if is_probe or (name == "test" and attribute in images.attributes):
            images = harmonise(images, attribute, grouping)
    return images


def _with_expressions(images: Manifest, wanted: list[str] | None) -> Manifest:
    if "expression" not in images.table:
        raise InputError("it has no expression labels")
    labels = images.table["expression"]
    kept = labels.isin([canonical_expression(name) for name in wanted]) if wanted else labels.notna()
    if labels[kept].nunique() < 2:
        raise InputError(
            f"it needs two of the study's expressions, and has {sorted(labels.dropna().unique())}"
        )
    left_out = labels[~kept].fillna("missing").value_counts()
    notes = [
        f"Left out {counted(count, 'image')} whose expression is {name}." for name, count in left_out.items()
    ]
    return replace(images, table=images.table[kept].reset_index(drop=True), notes=(*images.notes, *notes))


def mismatches(study: StudyFile, sets: dict[str, Manifest]) -> list[str]:
    """Where the sets' groups cannot be compared."""
    faults = []
    for attribute in study.attributes:
        groups = {
            name: sorted(images.table[attribute].dropna().unique())
            for name, images in sets.items()
            if name != "training" and attribute in images.attributes
        }
        in_test = groups.pop("test", [])
        for probe, in_probe in groups.items():
            if len(in_probe) < 2:
                faults.append(f"{probe}: {attribute} needs two groups, and has {in_probe}")
            elif in_test and in_test != in_probe:
                faults.append(
                    f"{attribute}: the test set has the groups {in_test}, and {probe} has {in_probe}. "
                    f"Merge or drop groups under attributes.{attribute} until they are the same."
                )
    return faults
