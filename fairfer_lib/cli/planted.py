"""Plant a known bias in many models of real faces, and score every method against it."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=Path, default=Path("data"), metavar="DIR", help="the folder of 'fairfer get' (data)"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument(
        "--splits", type=int, default=2, metavar="N", help="how often each kind of model is trained (2)"
    )


def run(arguments: argparse.Namespace) -> None:
    from fairfer_lib._utils.outputs import staged_output
    from fairfer_lib.audit.report.export import save_chart
    from fairfer_lib.companion.planted import experiment, pages

    with staged_output(arguments.out, "planted", [*experiment.FILES, "chart.svg"]) as folder:
        record = experiment.record(arguments.data, arguments.splits, folder)
        save_chart(pages.against_truth(record.answers), folder / "chart.svg")
    print(pages.worded(record.scores, intervals=False).to_string(index_names=False))
    for part in record.provenance["left out"]:
        print(f"Left out: {part}.")
    print(f"Wrote {arguments.out}")
