"""An audit's options. ``label`` takes them all, so that each command can print the other's whole."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairfer_lib._utils.errors import InputError

if TYPE_CHECKING:
    from fairfer_lib.audit.front import Comparison

# The options that ``Audit`` takes as they are.
_PLAIN = (
    *("groups", "split", "format", "labels", "exclude", "answers", "group_model", "probe_model"),
    *("random_labels", "tolerance", "controls", "rule", "alpha", "n_permutations", "seed"),
    *("decide_on", "adjust_for", "unknown_odds"),
)


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A SET is a data set's folder, a label table or an embedding table."
    options: list[argparse.Action] = []
    parser.set_defaults(audit_options=options)

    def add(flag: str, **more: Any) -> None:
        options.append(parser.add_argument(flag, **more))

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
    add_several("--attribute", "NAME", "a column or an intersection such as gender+race")
    add_several("--answers", "FILE", "a filled-in sheet or a download from fairfer label", type=Path)
    add(
        "--columns",
        metavar="ROLE=COLUMN,...",
        help="the test table's columns for expression, prediction or prediction_NAME, subject, path, split",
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
    add(
        "--group-model",
        type=Path,
        metavar="FILE",
        help="an independent encoder, to guess groups with; it needs the test set and a probe as images",
    )
    add(
        "--random-labels",
        action="store_true",
        help="the labels that fairfer label did not choose are a random sample",
    )
    add("--tolerance", type=float, metavar="POINTS", help="the gap that matters: pass, fail or undecided")
    add("--decide-on", metavar="MEASURE", help="only deo, mean_recall, false_positive or confusion decides")
    add_several("--adjust-for", "COLUMN", "also give each gap at one mix of this column's labels or numbers")
    add(
        "--unknown-odds",
        type=float,
        metavar="X",
        help="assume faces of unknown group at most X times as skewed as labelled ones (default: any skew)",
    )
    add("--alpha", type=float, default=0.05, metavar="P", help="the significance level (default: 0.05)")
    add("--seed", type=int, default=0, metavar="N", help="fixes all that is random (default: 0)")
    add("--probe-model", type=Path, metavar="FILE", help="another model, to label the probes' expressions")
    add("--no-controls", dest="controls", action="store_false", help="skip DiA's controls")
    add("--rule", default="corrected", help="the p-value that decides: corrected (default) or paper")
    add("--n-permutations", type=int, default=10_000, metavar="N", help="shuffles (default: 10000)")
    add(
        "--faces",
        action="store_true",
        help="put a random few of the faces behind each confirmed gap in the report; it needs their paths",
    )


def _mapping(text: str | None, rule: str, *, blanks: bool = False) -> dict[str, str] | None:
    if text is None:
        return None
    pairs = [[side.strip() for side in pair.split("=", 1)] for pair in text.split(",")]
    if not all(len(pair) == 2 and pair[0] and (pair[1] or blanks) for pair in pairs) or len(
        dict(pairs)
    ) < len(pairs):
        raise InputError(f"{rule}, not {text!r}")
    return dict(pairs)


def open_audits(arguments: argparse.Namespace, **options: Any) -> "Comparison":
    """One audit for each model, checked and not yet run."""
    from fairfer_lib.audit.front import Audit, check_model_count
    from fairfer_lib.audit.measures.views import is_embedded
    from fairfer_lib.data.opening import named

    check_model_count(len(arguments.model))
    several = len(arguments.model) > 1
    models = named(arguments.model, "model") if several else {"": next(iter(arguments.model), None)}
    audits = {
        name: Audit(
            arguments.test,
            arguments.probe,
            model,
            attributes=arguments.attribute,
            classes=[name.strip() for name in arguments.classes.split(",")] if arguments.classes else None,
            predictions=_mapping(
                arguments.predictions or None,
                "--predictions names each class once, as in happy=smile,otherwise=no_smile",
            ),
            columns=_mapping(
                arguments.columns,
                "--columns names each role once, as in expression=truth,prediction=answer",
                blanks=True,
            ),
            **{name: getattr(arguments, name) for name in _PLAIN},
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
    """Every option that is not at its default, for another command that goes on with the same audit."""
    words = []
    for option in arguments.audit_options:
        flag, value = option.option_strings[0], getattr(arguments, option.dest)
        if option.nargs == 0:
            words += [flag] * (value != option.default)
        elif isinstance(value, list) or value != option.default:
            for each in map(str, value if isinstance(value, list) else [value]):
                words += [f"{flag}={each}"] if each.startswith("-") else [flag, each]
    return shlex.join(words)
