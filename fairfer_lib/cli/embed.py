"""Embed a set of images with a model, and write the embedding table."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from fairfer_lib._utils.wording import counted

if TYPE_CHECKING:
    from fairfer_lib.data.manifest import Manifest


def add_set_arguments(parser: argparse.ArgumentParser) -> None:
    """The arguments that ``read_images`` needs."""
    parser.add_argument("images", type=Path, metavar="IMAGES", help="a data set's folder, or a label table")
    parser.add_argument("--split", help="use only this split: train, valid or test")
    parser.add_argument("--format", help="the data set's layout, if it is not recognised")
    parser.add_argument("--classes", metavar="A,B,...", help="the names of numbered expressions, in order")
    parser.add_argument("--labels", type=Path, metavar="DIR", help="the folder of Hu et al.'s label files")
    parser.add_argument("--exclude", type=Path, metavar="FILE", help="images to leave out, one a line")


def add_image_arguments(parser: argparse.ArgumentParser) -> None:
    """The arguments that ``embed`` and ``train`` share."""
    add_set_arguments(parser)
    parser.add_argument("--device", help="cuda, cuda:N, mps or cpu (default: the first that works)")


def read_images(arguments: argparse.Namespace) -> "Manifest":
    from fairfer_lib.data.readers import read_dataset

    manifest = read_dataset(
        arguments.images,
        format=arguments.format,
        split=arguments.split,
        classes=[name.strip() for name in arguments.classes.split(",")] if arguments.classes else None,
        labels=arguments.labels,
        exclude=arguments.exclude,
    )
    for note in manifest.notes:
        print(f"Note: {note}", file=sys.stderr)
    return manifest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, required=True, metavar="FILE", help="a model file (.yml)")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="the table to write (.parquet)"
    )
    add_image_arguments(parser)
    parser.add_argument(
        "--fast-gpu",
        action="store_true",
        default=None,
        help="use half precision, under CUDA or on a processor that has bfloat16",
    )
    parser.add_argument("--batch-size", type=int, metavar="N", help="images in one pass through the model")


def run(arguments: argparse.Namespace) -> None:
    from fairfer_lib.data.embedding_table import table_output, write_embedding_table
    from fairfer_lib.models.cache.embed import embed
    from fairfer_lib.models.spec import read_model_file
    from fairfer_lib.models.training.seen import with_training_marked

    with table_output(arguments.out) as out:
        spec = read_model_file(arguments.model)
        images = read_images(arguments)
        table = embed(
            images,
            spec,
            device=arguments.device,
            batch_size=arguments.batch_size,
            fast_gpu=arguments.fast_gpu,
        )
        write_embedding_table(with_training_marked(table, spec), out)
    for note in table.notes[len(images.notes) :]:
        print(f"Note: {note}", file=sys.stderr)
    print(
        f"Wrote {counted(len(table), 'embedding')} of width {table.embeddings.shape[1]:,} to {arguments.out}"
    )
    if {"expression", "prediction"} <= set(table.table) and spec.target == "expression":
        scored = table.table.dropna(subset="expression")
        if len(scored) and scored["expression"].isin(table.provenance["classes"]).all():
            accuracy = (scored["prediction"] == scored["expression"]).mean()
            print(f"Accuracy on the {len(scored):,} labelled images: {accuracy:.1%}")
