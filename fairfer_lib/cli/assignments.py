"""Write chapters' hand-ins as an nbgrader assignment, with hidden tests and numbers of your own."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("chapters", nargs="+", metavar="CHAPTER", help="by name or number")
    parser.add_argument("--name", required=True, help="the assignment's name, such as week1")
    parser.add_argument(
        "--seed", type=int, required=True, help="fixes every number, so keep it from the class"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="nbgrader's course folder")


def run(arguments: argparse.Namespace) -> None:
    from fairfer_lib.companion.assignments.notebook import write_assignment

    name, course = arguments.name, arguments.out
    points = write_assignment(arguments.chapters, arguments.seed, name, course)
    print(f"Keep {course / 'source' / name}: it has the solutions, worth {sum(points.values())} points.")
    print(f"For the students' copy, run this in {course}: nbgrader generate_assignment {name}")
