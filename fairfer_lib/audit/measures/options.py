"""What the user says about how an audit decides, and what it runs."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Real
from typing import Any, Self

from fairfer_lib._utils.containers import as_sequence
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import some_of
from fairfer_lib.audit.stats.alpha import SHARES
from fairfer_lib.core.inputs import Options
from fairfer_lib.data.tables import column_name

# Where a probe's expressions can come from, best first.
PROBE_LABELS = {
    "data": "the labels that came with it",
    "probe_model": "model-labelled, by another model",
    "own": "model-labelled, by the audited model itself",
}


@dataclass(frozen=True)
class AuditOptions(Options):
    """``tolerance`` is in points. ``probe_labels`` allows only one of ``PROBE_LABELS``.

    Options that concern only DiA's controls may differ between models that are compared.
    """

    tolerance: float | None = None
    random_labels: bool = False
    decide_on: str | None = None
    adjust_for: Sequence[str] = ()
    unknown_odds: float | None = None
    controls: bool = field(default=True, compare=False)
    imagenet: bool = field(default=False, compare=False)
    probe_labels: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        tolerance, source = self.tolerance, self.probe_labels
        if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < 100):
            raise InputError(f"tolerance must be a number of points between 0 and 100, not {tolerance!r}")
        if self.decide_on not in (None, *SHARES):
            raise InputError(f"decide_on must be one of {', '.join(SHARES)}, not {self.decide_on!r}")
        odds = self.unknown_odds
        if odds is not None and (
            isinstance(odds, bool) or not (isinstance(odds, Real) and 1 <= odds < math.inf)
        ):
            raise InputError(f"unknown_odds must be a number, 1 or more, not {odds!r}")
        columns = as_sequence(self.adjust_for, "adjust_for", ordered=False)
        object.__setattr__(
            self, "adjust_for", tuple(dict.fromkeys(column_name(str(name)) for name in columns))
        )
        if source not in (None, *PROBE_LABELS):
            raise InputError(f"probe_labels must be one of {', '.join(PROBE_LABELS)}, not {source!r}")

    @classmethod
    def of(cls, options: Options, **more: Any) -> Self:
        return cls(**asdict(options), **more)

    def changed(self, **changes: Any) -> Self:
        names = [each.name for each in fields(self)]
        if unknown := [name for name in changes if name not in names]:
            raise InputError(f"There is no option {some_of(unknown)}. The options are {', '.join(names)}.")
        return replace(self, **changes)
