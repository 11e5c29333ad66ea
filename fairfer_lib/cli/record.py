"""Run the paper's design on real faces, and write the aggregate tables that the book shows as recorded."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", required=True, metavar="DIR", help="the folder with the data sets and the models"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the tables")
    parser.add_argument("--small", action="store_true", help="only a ResNet-18, by gender, on LFW")
    parser.add_argument(
        "--overrides",
        default="",
        metavar="KEY=VALUE",
        help="changes to every run's study; on a GPU, training.recipe.last_stages=null trains every stage",
    )


def run(arguments: argparse.Namespace) -> None:
    from fairfer_lib.companion.book.record import record

    record(arguments.data, arguments.out, overrides=arguments.overrides, small=arguments.small)
    print(f"Wrote {arguments.out}")
