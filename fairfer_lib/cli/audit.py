"""Audit a model for demographic bias, and write results.csv and report.html."""

import argparse
from pathlib import Path

from fairfer_lib._utils.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A SET is a data set's folder, a label table or an embedding table."
    add = parser.add_argument
    add("--test", type=Path, required=True, metavar="SET", help="faces labelled with expressions")
    add(
        "--probe",
        type=Path,
        required=True,
        action="append",
        metavar="SET",
        help="faces labelled with groups; repeat for several",
    )
    add("--model", type=Path, metavar="FILE", help="a model file (.yml); embedding tables need none")
    add("--probe-model", type=Path, metavar="FILE", help="another model, to label the probes' expressions")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the report and the tables")
    add(
        "--attribute",
        action="append",
        default=[],
        metavar="NAME",
        help="a column to audit, or an intersection such as gender+race; repeat for several "
        "(default: every attribute of the probes)",
    )
    add("--split", help="the test set's split (default, if it has several: test, or else valid)")
    add("--format", help="the test set's layout, if it is not recognised")
    add("--labels", type=Path, metavar="DIR", help="the folder of Hu et al.'s label files for the test set")
    add("--exclude", type=Path, metavar="FILE", help="images to leave out of every set, one a line")
    add("--classes", metavar="A,B,...", help="the names of numbered expressions, in order")
    add("--groups", metavar="FILE", help="how to merge, bin or drop groups: a .yml, or utkface-fairface")
    add(
        "--predictions",
        metavar="CLASS=EXPRESSION,...",
        help="the test expression that each of the model's classes counts as, "
        "such as happy=smile,otherwise=no_smile",
    )
    add("--rule", default="corrected", help="the p-value that decides: corrected (default) or paper")
    add("--alpha", type=float, default=0.05, metavar="P", help="the significance level (default: 0.05)")
    add("--n-permutations", type=int, default=10_000, metavar="N", help="shuffles (default: 10000)")
    add("--seed", type=int, default=0, metavar="N", help="fixes shuffles and untrained encoders (default: 0)")


def _mapping(text: str) -> dict[str, str]:
    pairs = [[side.strip() for side in pair.split("=", 1)] for pair in text.split(",")]
    if not all(len(pair) == 2 and all(pair) for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError(
            f"--predictions names each class once, as in happy=smile,otherwise=no_smile, not {text!r}"
        )
    return dict(pairs)


def run(arguments: argparse.Namespace) -> None:
    from fairfer_lib.audit.audit import Audit
    from fairfer_lib.display.summary import summary

    given = vars(arguments)
    passed_on = ("probe_model", "groups", "split", "format", "labels", "exclude")
    audit = Audit(
        arguments.test,
        arguments.probe,
        arguments.model,
        attributes=arguments.attribute,
        classes=[name.strip() for name in arguments.classes.split(",")] if arguments.classes else None,
        predictions=_mapping(arguments.predictions) if arguments.predictions else {},
        **{name: given[name] for name in (*passed_on, "rule", "alpha", "n_permutations", "seed")},
    )
    audit.save(arguments.out)
    print(summary(audit))
    print(f"Wrote {arguments.out / 'report.html'}, with its tables beside it")
