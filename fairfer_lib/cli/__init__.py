"""The ``fairfer`` command.

Each subcommand is a module with ``add_arguments`` and ``run``, which may return an exit status. They import
the library inside ``run``, so that ``--help`` answers at once.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import Any

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.extras import what_to_install
from fairfer_lib._utils.files import describe_failure
from fairfer_lib._utils.startup import start_and_stop_quickly
from fairfer_lib.cli.terminal import plain_warnings, protect_output

COMMANDS = (
    "get",
    "crop",
    "book",
    "audit",
    "label",
    "embed",
    "train",
    "job",
    "record",
    "planted",
    "assignments",
    "capstone",
    "mark",
)


class _Once(argparse.Action):
    """argparse keeps the last value of a repeated option, and says nothing of the others."""

    given = False

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if self.given and values != getattr(namespace, self.dest):
            parser.error(f"{option_string} is given more than once, and takes one value")
        self.given = True
        setattr(namespace, self.dest, values)


def main(argv: Sequence[str] | None = None) -> int:
    protect_output()
    start_and_stop_quickly()
    parser = argparse.ArgumentParser(
        prog="fairfer", description="Measure demographic bias in facial expression recognition."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        command.register("action", None, _Once)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    try:
        with plain_warnings():
            return arguments.run(arguments) or 0
    except (InputError, OSError) as error:
        print(f"fairfer: {describe_failure(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        print(f"fairfer: {what_to_install(error.name or str(error), 'this command')}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fairfer: interrupted. Run the same command again to resume.", file=sys.stderr)
        return 130
