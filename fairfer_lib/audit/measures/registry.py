"""Every measure, declared once. An entry here reaches the long table and ``Audit.measure``."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib.audit.measures import gaps
from fairfer_lib.audit.measures.dia import controlled, dia_rows
from fairfer_lib.audit.measures.inputs import Inputs, remembered
from fairfer_lib.audit.measures.rows import shaped


class Need(NamedTuple):
    what: str
    met: Callable[[Inputs], object]


PROBE = Need("a probe", lambda inputs: inputs.sets.probes)
EMBEDDINGS = Need("a model or embeddings", lambda inputs: inputs.has_embeddings)
LABELS = Need("test images of two groups or more", lambda inputs: inputs.labelled)
GUESSES = Need("embeddings or a group model", lambda inputs: inputs.has_embeddings or inputs.group_encoder)
CLASSIFIERS = Need(
    "a study with an attribute_classifier and group labels to check it by",
    lambda inputs: inputs.pseudo_labels,
)


@dataclass(frozen=True)
class Measure:
    """``compute`` may also raise ``UnavailableError``, for a lack that only the data show.

    ``wording`` says what the model does, given a gap's ``expression``, ``size``, ``worse_off`` and ``than``.
    A measure that ``confirms`` names the ``rate`` that it compares. Its gap is made of the errors that have
    the gap's expression in the column ``errors_by``, or of all errors if that is empty.
    """

    title: str
    compute: Callable[[Inputs], pd.DataFrame]
    needs: tuple[Need, ...]
    wording: str
    confirms: bool = False
    rate: str = "recall of “{expression}”"
    errors_by: str = "expression"


_RECALL = "recognises “{expression}” {size} less often in {worse_off} than in {than}"
MEASURES = {
    "dia": Measure(
        "DiA",
        dia_rows,
        (PROBE, EMBEDDINGS),
        "places “{expression}” nearer to {than} than to {worse_off}, by {size}",
    ),
    "deo": Measure(
        "DEO",
        partial(gaps.labelled_rows, "deo"),
        (LABELS,),
        _RECALL,
        confirms=True,
    ),
    "mean_recall": Measure(
        "average recall",
        partial(gaps.labelled_rows, "mean_recall"),
        (LABELS,),
        "recognises expressions, on average, {size} less often in {worse_off} than in {than}",
        confirms=True,
        rate="average recall",
        errors_by="",
    ),
    "false_positive": Measure(
        "false positives",
        partial(gaps.labelled_rows, "false_positive"),
        (LABELS,),
        "mistakes other expressions for “{expression}” {size} more often in {worse_off} than in {than}",
        confirms=True,
        rate="false positives for “{expression}”",
        errors_by="prediction",
    ),
    "guessed_deo": Measure(
        "DEO with guessed groups",
        gaps.guessed_deo,
        (PROBE, GUESSES),
        _RECALL,
    ),
    "pseudo_deo": Measure(
        "DEO from pseudo-labels",
        gaps.pseudo_deo,
        (CLASSIFIERS,),
        _RECALL,
    ),
}


@remembered
def measure(inputs: Inputs, name: str) -> pd.DataFrame:
    """One measure's rows, or an ``UnavailableError`` that says what the inputs lack."""
    if name not in MEASURES:
        raise InputError(f"There is no measure {name!r}. The measures are {', '.join(MEASURES)}.")
    if lacking := [need.what for need in MEASURES[name].needs if not need.met(inputs)]:
        raise UnavailableError(f"it needs {' and '.join(lacking)}")
    return shaped(MEASURES[name].compute(inputs), measure=name)


def why_not(inputs: Inputs, name: str) -> str:
    """Why a measure or a control cannot run on these inputs, or an empty string if it can."""
    try:
        measure(inputs, name) if name in MEASURES else dia_rows(inputs, [name], None, measure(inputs, "dia"))
    except UnavailableError as error:
        return str(error)
    return ""


def rows_of(inputs: Inputs, *names: str) -> pd.DataFrame:
    """The rows of those of these measures that can run."""
    tables = [measure(inputs, name) for name in names if not why_not(inputs, name)]
    return (
        pd.concat(tables, ignore_index=True) if tables else shaped(pd.DataFrame({"significant": [False]}))[:0]
    )


@remembered
def every_row(inputs: Inputs) -> pd.DataFrame:
    """Every measure, and then DiA under each control."""
    return pd.concat([rows_of(inputs, *MEASURES), *controlled(inputs)[0]], ignore_index=True)
