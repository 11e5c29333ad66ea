"""Find the faces in a set of photographs, and write their crops as a new data set."""

import argparse
from pathlib import Path

from fairfer_lib._utils.errors import InputError
from fairfer_lib.cli.embed import add_set_arguments, read_images


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_set_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new data set's folder")
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("data"),
        metavar="DIR",
        help="the folder in which 'fairfer get yunet' put the detector (default: data)",
    )
    parser.add_argument(
        "--margin", type=float, default=0, metavar="F", help="the fraction of the face to add on each side"
    )
    parser.add_argument(
        "--keep-largest", action="store_true", help="keep the largest of several faces, rather than none"
    )


def run(arguments: argparse.Namespace) -> None:
    from fairfer_lib._utils.outputs import staged_output
    from fairfer_lib.data.faces import DETECTOR, OUTPUTS, crop_faces, yunet

    arguments.out, arguments.images = arguments.out.expanduser(), arguments.images.expanduser()
    if arguments.out.resolve().is_relative_to(arguments.images.resolve()):
        raise InputError(f"choose an --out outside {arguments.images}, or the crops would become part of it")
    detect = yunet(arguments.data.expanduser() / DETECTOR)
    with staged_output(arguments.out, "crop", OUTPUTS) as staging:
        images = read_images(arguments)
        notes = crop_faces(
            images, staging, detect, margin=arguments.margin, keep_largest=arguments.keep_largest
        )
    print(*(note for note in notes if note not in images.notes), sep="\n")
    print(f"Wrote the data set {arguments.out}")
