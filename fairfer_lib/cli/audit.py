"""Say whether a model is biased, against whom and how surely, in a report and its tables."""

import argparse
from dataclasses import replace
from pathlib import Path

from fairfer_lib.cli.inputs import add_inputs, as_typed, open_audits

EXIT_STATUS = {None: 0, "pass": 0, "fail": 3, "undecided": 4}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder for the report and the tables"
    )


def run(arguments: argparse.Namespace) -> int:
    from fairfer_lib.audit.report import answer
    from fairfer_lib.audit.report.report import report_writer
    from fairfer_lib.audit.result import Invocation

    # A further round of labels belongs with the earlier ones.
    rounds = [path.parent for path in arguments.answers if any(path.parent.glob("sheet-*.csv"))]
    invocation = Invocation(as_typed(arguments), rounds[-1] if rounds else arguments.out / "labels")
    result = replace(open_audits(arguments).result, invocation=invocation)
    if arguments.faces:
        result.require_pictures()
    with report_writer(arguments.out.expanduser(), arguments.faces) as write:
        # The answer needs neither DiA nor its controls, which can take as long again.
        print(answer.opening(result), flush=True)
        write(result)
    print(f"{answer.remainder(result)}\n\nWrote {arguments.out / 'report.html'}, with its tables beside it")
    return EXIT_STATUS[result.decision]
