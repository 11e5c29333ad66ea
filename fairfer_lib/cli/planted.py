"""Steer models of real faces to known gaps, and score every method against them, your own too."""

import argparse
import importlib
import shlex
import sys
from pathlib import Path
from typing import Any

from fairfer_lib._utils.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=Path, default=Path("data"), metavar="DIR", help="the folder of 'fairfer get' (data)"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument("--small", action="store_true", help="only a ResNet-18, by gender, on LFW")
    parser.add_argument(
        "--method",
        action="append",
        default=[],
        metavar="MODULE:FUNCTION",
        help="also score this function, from the current folder or an installed package; may be repeated",
    )


def _function(name: str) -> Any:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    module_name, _, function_name = name.partition(":")
    hint = "For f in mine.py, write mine:f"
    if not all(word.isidentifier() for word in (*module_name.split("."), function_name)):
        raise InputError(f"--method {name} is not of the form MODULE:FUNCTION. {hint}")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise InputError(f"--method {name}: it imports {error.name}, which is not installed") from None
        raise InputError(f"--method {name}: there is no module {module_name}. {hint}") from None
    if not callable(function := getattr(module, function_name, None)):
        where = getattr(module, "__file__", None) or module_name
        raise InputError(f"--method {name}: {where} has no function {function_name}")
    return function


def run(arguments: argparse.Namespace) -> None:
    from fairfer_lib._utils.outputs import staged_output
    from fairfer_lib.companion.planted.benchmark import Benchmark, by_name
    from fairfer_lib.companion.planted.record import FILES, write_record
    from fairfer_lib.companion.study.recorded import origin

    own = [_function(name) for name in arguments.method]
    by_name(own)  # A clash of names is refused before anything is trained.
    options = ["--small"] * arguments.small + [
        word for name in arguments.method for word in ("--method", name)
    ]
    about = origin(shlex.join(["fairfer", "planted", "--data", "DIR", "--out", "DIR", *options]))
    with staged_output(arguments.out, "planted", FILES) as folder:
        benchmark = Benchmark.on_real_faces(arguments.data, small=arguments.small)
        table = write_record(benchmark, own, about, folder)
    print(f"{table}\n\nDetection and power are of a gap of 10 points. Wrote {arguments.out}")
