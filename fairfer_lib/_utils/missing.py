"""The one definition of a missing label, whether it comes from a file or from Python."""

# "none" is absent on purpose: it is a real group of attributes such as glasses.
_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", "-", "--", "–", "—", "?", "."}


def is_missing(label: object) -> bool:
    """Whether a label is text that stands for no label."""
    return isinstance(label, str) and label.strip().lower() in _MISSING
