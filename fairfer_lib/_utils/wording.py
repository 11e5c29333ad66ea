"""Counts and lists as the readers' notes and errors word them."""

from collections.abc import Iterable, Sequence

from fairfer_lib._utils.errors import InputError

FAULTS_SHOWN = 20


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def are(count: int) -> str:
    return "is" if count == 1 else "are"


def some_of(items: Iterable[object], shown: int = 5) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")


def refuse_all(headline: str, faults: Sequence[str]) -> None:
    """Raise one error for all ``faults``, if there are any, so that they can be mended in one go."""
    if faults:
        lines = [f"{headline}:", *(f"  - {fault}" for fault in faults[:FAULTS_SHOWN])]
        if len(faults) > FAULTS_SHOWN:
            lines.append(f"  ... and {len(faults) - FAULTS_SHOWN:,} more")
        raise InputError("\n".join(lines))


def sentence(text: str) -> str:
    """With a capital first letter, and the others as they are."""
    return text[:1].upper() + text[1:]


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    """As in "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def quoted(names: Iterable[object]) -> str:
    """Labels as running text.

    >>> quoted(["fear", "anger"])
    '“fear” and “anger”'
    """
    return listed(f"“{name}”" for name in names)
