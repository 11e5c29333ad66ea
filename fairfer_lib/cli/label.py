"""Choose the few test faces whose labels settle an audit, and write a page and a sheet to label them on."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from fairfer_lib._utils.errors import InputError
from fairfer_lib.cli.inputs import add_inputs, as_typed, open_audits

if TYPE_CHECKING:
    from fairfer_lib.audit.front import Comparison


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--ask",
        action="append",
        default=[],
        metavar="NAME=GROUP,...",
        help="an attribute and its groups, as in gender=female,male, if no set has them; repeat for "
        "several. Without --attribute, the round asks only these",
    )
    parser.add_argument("--budget", type=int, required=True, metavar="N", help="how many more faces to label")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for all rounds")


def run(arguments: argparse.Namespace) -> None:
    from fairfer_lib.audit.measures.rounds import Round
    from fairfer_lib.audit.report.labelling import describe, write_round
    from fairfer_lib.data.rounds_folder import RoundsFolder

    ask = dict(map(_question, arguments.ask))
    folder = RoundsFolder.open(arguments.out, arguments.answers)
    arguments.answers = folder.answers
    questions = [] if arguments.attribute else list(ask)
    audits = _audits(arguments, ask)
    number = folder.next_round(_columns(audits.attributes))
    for why in folder.unread.values():
        print(f"Not read: {why}")
    chosen = Round.of([model.inputs for model in audits.result.models], arguments.budget, questions)
    page, sheet, download = write_round(chosen, arguments.out, number)
    print(describe(chosen))
    if page:
        print(f"\nOpen {page} in a browser, and save its download as {download}.")
        print(f"Or fill in {sheet} with a spreadsheet, and give that in its place. Then run:")
    else:
        print("\nThe test set's images are not here, so there is no page.")
        if "path" not in chosen.test.table:
            print(f"The sheet counts rows from 1, among the {len(chosen.test):,} that are audited.")
        print(f"Fill in {sheet}, and run:")
    arguments.answers.append(download if page else sheet)
    # An audit advises keeping the labels inside its own folder.
    out = arguments.out.parent if (arguments.out.parent / ".fairfer-audit.json").exists() else "audit"
    print(f"  fairfer audit {as_typed(arguments)} --out {shlex.quote(str(out))}")


def _audits(arguments: argparse.Namespace, ask: dict[str, list[str]]) -> "Comparison":
    """Those that the answers are for. What is asked about joins ``--attribute``, for the printed command."""
    by_default = open_audits(arguments, ask=ask) if ask and not arguments.attribute else None
    if by_default:
        # The audit to come must not lose the attributes that have labels already.
        arguments.attribute = by_default.labelled
    arguments.attribute += [name for name in ask if name not in _columns(arguments.attribute)]
    if by_default and by_default.attributes == arguments.attribute:
        return by_default
    return open_audits(arguments, ask=ask)


def _columns(attributes: list[str]) -> list[str]:
    return [column.strip().lower() for name in attributes for column in name.split("+")]


def _question(text: str) -> tuple[str, list[str]]:
    from fairfer_lib._utils.limits import MAX_GROUPS
    from fairfer_lib._utils.missing import is_missing, placeholders
    from fairfer_lib.data.ages import spell_age
    from fairfer_lib.data.labels import CANNOT_TELL, tidy_label
    from fairfer_lib.data.tables import column_name

    name, _, listed = text.partition("=")
    groups = list(dict.fromkeys(spell_age(tidy_label(group)) for group in listed.split(",")))
    groups = [group for group in groups if group != CANNOT_TELL]
    if not column_name(name) or not 2 <= len(groups) <= MAX_GROUPS:
        raise InputError(
            f"--ask takes an attribute and 2 to {MAX_GROUPS} groups, as in gender=female,male, not {text!r}"
        )
    if lost := [group for group in groups if is_missing(group) or "|" in group] + placeholders(
        groups, column_name(name)
    ):
        raise InputError(
            f"--ask: a sheet cannot hold a group called {lost[0]!r}. “Cannot tell” is always offered."
        )
    return column_name(name), groups
