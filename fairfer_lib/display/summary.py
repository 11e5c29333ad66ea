"""An audit in a few lines, for the terminal."""

from fairfer_lib._utils.wording import counted
from fairfer_lib.audit import cautions
from fairfer_lib.audit.audit import Audit
from fairfer_lib.display.findings import topics


def summary(audit: Audit) -> str:
    lines = [f"{topic.title}: {topic.tally}." for topic in topics(audit)]
    if (scored := audit.accuracy.scored).any():
        lines.append(f"Accuracy: {audit.accuracy.overall:.1%} of {counted(scored.sum(), 'image')}.")
    lines += [f"Note: {name}: {note}" for name, note in cautions.left_out(audit)]
    lines += [f"Warning: {warning}" for warning in cautions.warnings(audit)]
    return "\n".join(lines)
