"""Say whether a model is biased, against whom and how surely, in a report and its tables."""

import argparse
from dataclasses import replace
from pathlib import Path

from fairfer_lib.cli.inputs import add_inputs, as_typed, open_audits

EXIT_STATUS = {None: 0, "pass": 0, "fail": 3, "undecided": 4}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    add = parser.add_argument
    add("--probe-model", type=Path, metavar="FILE", help="another model, to label the probes' expressions")
    add("--no-controls", dest="controls", action="store_false", help="skip DiA's controls")
    add("--rule", default="corrected", help="the p-value that decides: corrected (default) or paper")
    add("--n-permutations", type=int, default=10_000, metavar="N", help="shuffles (default: 10000)")
    add("--faces", action="store_true", help="put the faces behind each confirmed gap in the report")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the report and the tables")


def run(arguments: argparse.Namespace) -> int:
    from fairfer_lib.audit.result import Invocation

    options = {
        name: getattr(arguments, name) for name in ("probe_model", "rule", "n_permutations", "controls")
    }
    audits = open_audits(arguments, **options)
    # A further round of labels belongs with the earlier ones.
    rounds = [path.parent for path in arguments.answers if any(path.parent.glob("sheet-*.csv"))]
    invocation = Invocation(as_typed(arguments), rounds[-1] if rounds else arguments.out / "labels")
    audits.result = replace(audits.result, invocation=invocation)
    audits.save(arguments.out, faces=arguments.faces)
    print(f"{audits.summary()}\n\nWrote {arguments.out / 'report.html'}, with its tables beside it")
    return EXIT_STATUS[audits.result.decision]
