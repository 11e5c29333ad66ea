"""Every measure, declared once. An entry here reaches the long table and ``Audit.measure``."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib.audit.measures.dia import DiaRows
from fairfer_lib.audit.measures.gaps import Gaps
from fairfer_lib.audit.measures.guessed_gaps import guessed_deo, pseudo_deo
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.measures.rows import shaped


class Need(NamedTuple):
    what: str
    met: Callable[[Inputs], object]


PROBE = Need("a probe", lambda inputs: inputs.sets.probes)
EMBEDDINGS = Need("a model or embeddings", lambda inputs: inputs.model.views)
LABELS = Need("test images of two groups or more", lambda inputs: inputs.labelled)
GUESSES = Need("embeddings or a group model", lambda inputs: inputs.model.views or inputs.group_views)
CLASSIFIERS = Need(
    "a study with an attribute_classifier and group labels to check it by",
    lambda inputs: inputs.pseudo_labels,
)


@dataclass(frozen=True)
class Measure:
    """``compute`` may also raise ``UnavailableError``, for a lack that only the data show.

    ``wording`` says what the model does, given a gap's ``expression``, ``read_as``, ``size``, ``worse_off``
    and ``than``. A measure that ``confirms`` names the ``rate`` that it compares. Its gap is made of the
    errors that have the gap's expression in the column ``errors_by``, or of all errors if that is empty.
    ``counts_errors`` says that the rate is one of errors, and not of hits.
    """

    title: str
    compute: Callable[["Measures"], pd.DataFrame]
    needs: tuple[Need, ...]
    wording: str
    confirms: bool = False
    rate: str = "recall of “{expression}”"
    errors_by: str = "expression"
    counts_errors: bool = False


_RECALL = "recognises “{expression}” {size} less often in {worse_off} than in {than}"
MEASURES = {
    "dia": Measure(
        "DiA",
        lambda measures: measures.dia.under(),
        (PROBE, EMBEDDINGS),
        "places “{expression}” nearer to {than} than to {worse_off}, by {size}",
    ),
    "deo": Measure(
        "DEO",
        lambda measures: measures.gaps.rows("deo"),
        (LABELS,),
        _RECALL,
        confirms=True,
    ),
    "mean_recall": Measure(
        "average recall",
        lambda measures: measures.gaps.rows("mean_recall"),
        (LABELS,),
        "recognises expressions, on average, {size} less often in {worse_off} than in {than}",
        confirms=True,
        rate="average recall",
        errors_by="",
    ),
    "false_positive": Measure(
        "false positives",
        lambda measures: measures.gaps.rows("false_positive"),
        (LABELS,),
        "mistakes other expressions for “{expression}” {size} more often in {worse_off} than in {than}",
        confirms=True,
        rate="false positives for “{expression}”",
        errors_by="prediction",
        counts_errors=True,
    ),
    "confusion": Measure(
        "confusions",
        lambda measures: measures.gaps.rows("confusion"),
        (LABELS,),
        "reads “{expression}” as “{read_as}” {size} more often in {worse_off} than in {than}",
        confirms=True,
        rate="“{expression}” read as “{read_as}”",
        counts_errors=True,
    ),
    "guessed_deo": Measure(
        "DEO with guessed groups",
        lambda measures: guessed_deo(measures.gaps),
        (PROBE, GUESSES),
        _RECALL,
    ),
    "pseudo_deo": Measure(
        "DEO from pseudo-labels",
        lambda measures: pseudo_deo(measures.gaps),
        (CLASSIFIERS,),
        _RECALL,
    ),
}


class Measures:
    """One model's measures. Each is computed once, when it is first asked for."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.dia: DiaRows = DiaRows(inputs)
        self.gaps: Gaps = Gaps(inputs)
        self.rows = cache(self._rows)

    def _rows(self, name: str) -> pd.DataFrame:
        """One measure's rows, or an ``UnavailableError`` that says what the inputs lack."""
        if name not in MEASURES:
            raise InputError(f"There is no measure {name!r}. The measures are {', '.join(MEASURES)}.")
        if lacking := [need.what for need in MEASURES[name].needs if not need.met(self.inputs)]:
            raise UnavailableError(f"it needs {' and '.join(lacking)}")
        return shaped(MEASURES[name].compute(self), measure=name)

    def why_not(self, name: str) -> str:
        """Why a measure or a control cannot run on these inputs, or an empty string if it can."""
        try:
            self.rows(name) if name in MEASURES else self.dia.under([name], pairs_of=self.rows("dia"))
        except UnavailableError as error:
            return str(error)
        return ""

    def available_rows(self, *names: str) -> pd.DataFrame:
        """The rows of those of these measures that can run."""
        tables = [self.rows(name) for name in names if not self.why_not(name)]
        return (
            pd.concat(tables, ignore_index=True)
            if tables
            else shaped(pd.DataFrame({"significant": [False]}))[:0]
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every measure, and then DiA under each control."""
        controlled = [each.rows for each in self.dia.controlled.values() if each.rows is not None]
        return pd.concat([self.available_rows(*MEASURES), *controlled], ignore_index=True)
