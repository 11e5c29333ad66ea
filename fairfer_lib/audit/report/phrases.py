"""How the report names a number of points, a group's faces, a rate and a gap."""

import math
from typing import Any

from fairfer_lib._utils.wording import counted
from fairfer_lib.audit.conclusion import USUAL_TOLERANCE
from fairfer_lib.audit.measures.registry import MEASURES


def points(share: float, decimals: int | None = None) -> str:
    """By default whole, unless that would round to nothing.

    >>> points(0.067), points(0.004), points(0.067, 1)
    ('7', '0.4', '6.7')
    """
    if decimals is None:
        decimals = int(0 < abs(share) < 0.0095)
    return f"{share * 100:z.{decimals}f}".replace("-", "−")


def size(share: float) -> str:
    return f"{points(share)} point{'' if points(abs(share)) == '1' else 's'}"


def bound(share: float) -> str:
    """Rounded up, so that it stays a bound."""
    return counted(math.ceil(round(share * 100, 9)), "point")


def tolerance(given: float | None) -> str:
    number = given or USUAL_TOLERANCE
    return f"{number:g} point{'' if number == 1 else 's'}"


def in_gate(decide_on: str | None) -> str:
    """Follows the word "gap" where a bound or an advice covers one measure alone."""
    return f" in {MEASURES[decide_on].title}" if decide_on else ""


def interval(low: float, high: float, decimals: int | None = None) -> str:
    return f"{points(low, decimals)} to {points(high, decimals)}"


def faces(attribute: str, group: str, guessed: bool = False) -> str:
    """Few labels can stand as adjectives.

    >>> faces("gender", "male"), faces("age", "0-19"), faces("race", "other", guessed=True)
    ('male faces', 'faces aged 0-19', 'faces guessed to be “other”')
    """
    if attribute == "age" and group[:1].isdigit():
        return f"faces {'guessed to be ' * guessed}aged {group}"
    if group in ("female", "male") and not guessed:
        return f"{group} faces"
    return f"faces {'guessed to be' if guessed else 'labelled'} “{group}”"


def rate(row: Any) -> str:
    """What a row compares, such as "recall of “smile”"."""
    return MEASURES[row.measure].rate.format(expression=row.expression, read_as=getattr(row, "read_as", ""))


def where(row: Any) -> str:
    """Among which faces a gap was measured, if not among all: "at one common mix of age"."""
    if not (column := getattr(row, "adjusted_for", "")):
        return ""
    return f"among {faces(column, row.within)}" if row.within else f"at one common mix of {column}"


def with_interval(row: Any, level: str) -> str:
    return f"({level} interval {interval(row.simultaneous_low, row.simultaneous_high)})"


def measured(row: Any, level: str) -> str:
    """What the model does and by how much. A gap among some faces never goes without the overall one."""
    said = f"it {by_how_much(row, size(row.estimate))} {with_interval(row, level)}"
    return f"{where(row)}, {said}, where overall that gap is {size(row.overall)}" if where(row) else said


def comparison(row: Any, name_attribute: bool = False) -> str:
    among = f", {where(row)}" if where(row) else ""
    return f"{rate(row)}{f' by {row.attribute}' * name_attribute}: {row.group} against {row.reference}{among}"


def by_how_much(row: Any, amount: str, guessed: bool = False) -> str:
    """What the model does, in its measure's own wording."""
    worse_off, than = (faces(row.attribute, group, guessed) for group in (row.group, row.reference))
    wording = MEASURES[row.measure].wording
    return wording.format(
        expression=row.expression,
        read_as=getattr(row, "read_as", ""),
        size=amount,
        worse_off=worse_off,
        than=than,
    )


def error_rates(row: Any) -> str:
    """A gap's two rates of error, and their ratio: 7% against 1% is a gap of only 6 points."""
    rates = row.rate_group, row.rate_reference
    worse, better = rates if MEASURES[row.measure].counts_errors else (1 - each for each in rates)
    ratio = f", or {worse / better:.1f} times as often" if better > 1e-9 else ""
    return f"It errs on {points(worse)}% against {points(better)}%{ratio}"
