"""Write a mystery case for each student, and the instructor's key, model answers, rubric and example."""

import argparse
from pathlib import Path

from fairfer_lib._utils.errors import InputError

MAX_STUDENTS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    who = parser.add_mutually_exclusive_group(required=True)
    who.add_argument(
        "--roster", type=Path, metavar="FILE", help="a CSV or Excel table of students: write a zip for each"
    )
    who.add_argument("--students", type=int, metavar="N", help="write this many numbered folders")
    parser.add_argument("--column", metavar="NAME", help="the roster's names or ids (default: student)")
    parser.add_argument("--seed", type=int, required=True, help="fixes every case, so keep it from the class")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write")


def run(arguments: argparse.Namespace) -> None:
    if arguments.seed < 0:
        raise InputError("--seed must be 0 or more")
    if arguments.column and not arguments.roster:
        raise InputError("--column needs --roster")
    from fairfer_lib.companion.capstone.roster import read_roster

    roster = arguments.roster and read_roster(arguments.roster, arguments.column or "student")
    if not 1 <= (size := len(roster) if roster else arguments.students) <= MAX_STUDENTS:
        raise InputError(f"a class must have from 1 to {MAX_STUDENTS} students, and not {size}")
    from fairfer_lib.companion.capstone.handouts import write_handouts

    write_handouts(roster or size, arguments.seed, arguments.out)
    each = "their zip" if roster else "one folder"
    print(f"Wrote {size} in {arguments.out / 'cases'}: give each student {each}.")
    print(f"Keep {arguments.out / 'instructor'} from the class.")
