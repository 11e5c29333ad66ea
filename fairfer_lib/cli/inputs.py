"""The options that name an audit's sets and models, which ``audit`` and ``label`` share."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairfer_lib._utils.errors import InputError

if TYPE_CHECKING:
    from fairfer_lib.audit.front import Comparison

ALPHA = 0.05
_READING = ("groups", "split", "format", "labels", "exclude")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A SET is a data set's folder, a label table or an embedding table."
    add = parser.add_argument

    def add_several(flag: str, metavar: str, about: str, **more: Any) -> None:
        add(flag, action="append", default=[], metavar=metavar, help=f"{about}; repeat for several", **more)

    add(
        "--test",
        type=Path,
        required=True,
        metavar="SET",
        help="faces labelled with expressions, or a table of predictions",
    )
    add_several("--probe", "SET", "faces labelled with groups, for DiA", type=Path)
    add_several("--model", "FILE", "a model file (.yml), which embedding tables do not need", type=Path)
    add_several("--attribute", "NAME", "a column or an intersection such as gender+race (default: all)")
    add_several("--answers", "FILE", "a filled-in sheet or a download from fairfer label", type=Path)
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
    add("--group-model", type=Path, metavar="FILE", help="an independent encoder, to guess groups with")
    add("--random-labels", action="store_true", help="the test set's own group labels are a random sample")
    add("--tolerance", type=float, metavar="POINTS", help="the gap that matters: pass, fail or undecided")
    add("--alpha", type=float, default=ALPHA, metavar="P", help=f"the significance level (default: {ALPHA})")
    add("--seed", type=int, default=0, metavar="N", help="fixes all that is random (default: 0)")


def _mapping(text: str) -> dict[str, str]:
    pairs = [[side.strip() for side in pair.split("=", 1)] for pair in text.split(",")]
    if not all(len(pair) == 2 and all(pair) for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError(
            f"--predictions names each class once, as in happy=smile,otherwise=no_smile, not {text!r}"
        )
    return dict(pairs)


def open_audits(arguments: argparse.Namespace, **options: Any) -> "Comparison":
    """One audit for each model, checked and not yet run."""
    from fairfer_lib.audit.front import Audit
    from fairfer_lib.audit.measures.views import is_embedded
    from fairfer_lib.data.opening import named

    several = len(arguments.model) > 1
    models = named(arguments.model, "model") if several else {"": next(iter(arguments.model), None)}
    audits = {
        name: Audit(
            arguments.test,
            arguments.probe,
            model,
            attributes=arguments.attribute,
            classes=[name.strip() for name in arguments.classes.split(",")] if arguments.classes else None,
            predictions=_mapping(arguments.predictions) if arguments.predictions else {},
            **{
                name: getattr(arguments, name)
                for name in (
                    *_READING,
                    "answers",
                    "group_model",
                    "random_labels",
                    "tolerance",
                    "alpha",
                    "seed",
                )
            },
            **options,
        )
        for name, model in models.items()
    }
    if not several:
        return audits[""]
    sets = next(iter(audits.values())).inputs.sets
    if any(map(is_embedded, (sets.test, *sets.probes.values()))):
        raise InputError("Several models need every set as images: an embedding table is one model's.")
    return Audit.compare(audits)


def as_typed(arguments: argparse.Namespace) -> str:
    """The options that another command needs, to read the same sets in the same way."""
    words = []
    for name in (
        "test",
        "probe",
        "model",
        "predictions",
        "classes",
        *_READING,
        "answers",
        "group_model",
        "tolerance",
    ):
        given = getattr(arguments, name) or []
        words += [
            f"--{name.replace('_', '-')} {shlex.quote(str(each))}"
            for each in (given if isinstance(given, list) else [given])
        ]
    words += [f"--alpha {arguments.alpha}"] * (arguments.alpha != ALPHA)
    words += [f"--seed {arguments.seed}"] * (arguments.seed != 0)
    return " ".join(words + ["--random-labels"] * arguments.random_labels)
