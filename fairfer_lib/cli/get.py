"""Download, verify and prepare open data sets and published models."""

import argparse
from functools import partial
from pathlib import Path

from fairfer_lib._utils.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="what to get; without a name, list all with their terms"
    )
    parser.add_argument(
        "--data", type=Path, default=Path("data"), metavar="DIR", help="the data folder (default: data)"
    )
    parser.add_argument(
        "--from",
        dest="brought",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a file, archive or folder that you downloaded yourself; may be repeated. Files are known by "
        "checksum, whatever their names, and any that are lacking are downloaded",
    )


def run(arguments: argparse.Namespace) -> None:
    from fairfer_lib.data.sources.get import SOURCES, get

    if arguments.names:
        brought = [path.expanduser() for path in arguments.brought]
        get(arguments.names, arguments.data.expanduser(), brought, partial(print, flush=True))
    elif arguments.brought:
        raise InputError("name what --from holds, as in: fairfer get utkface --from UTKFace.tar.gz")
    else:
        print("\n\n".join(source.describe() for source in SOURCES))
