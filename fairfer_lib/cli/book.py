"""Run every chapter on a study and build the site."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairfer_lib.companion.study.file import Parameters


def add_study_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--study", metavar="NAME|FILE", help="a built-in study or a study file (default: drawn)"
    )
    parser.add_argument(
        "--data", metavar="DIR", help="the folder that the study's paths start from (default: data)"
    )
    parser.add_argument(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a notebook parameter",
    )


def read_parameters(arguments: argparse.Namespace) -> "Parameters":
    from fairfer_lib._utils.errors import InputError
    from fairfer_lib.companion.study.file import Parameters

    flags = [(name, value) for name in ("study", "data") if (value := getattr(arguments, name)) is not None]
    values: dict[str, str] = {}
    for name, value in [*flags, *arguments.parameter]:
        if name in values and name != "overrides":
            raise InputError(f"the parameter {name} is given twice")
        values[name] = f"{values[name]}; {value}" if name in values else value
    return Parameters.check(values, "parameters")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="the site's folder (default: _build/html)")
    parser.add_argument(
        "--only", metavar="CHAPTER", help="run one chapter, by name or number; the others become placeholders"
    )
    parser.add_argument("--fresh", action="store_true", help="run even the chapters that have not changed")
    parser.add_argument(
        "--student",
        action="store_true",
        help="leave the solutions out of pages and notebooks (into _build/student)",
    )


def run(arguments: argparse.Namespace) -> None:
    parameters = read_parameters(arguments)
    from fairfer_lib.companion.book.build import build_book

    out = arguments.out or Path("_build", "student" if arguments.student else "html")
    build_book(parameters, out, only=arguments.only, student=arguments.student, fresh=arguments.fresh)
    print(f"Open {out / 'index.html'}")
