"""Mark the capstone's diagnoses against the key, and write a sheet for the rest of the rubric."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "answers", type=Path, metavar="DIR", help="holds the answer files or zips, at any depth"
    )
    parser.add_argument("--key", type=Path, required=True, metavar="FILE", help="the instructor's key.csv")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for marks.csv and sheet.xlsx")


def run(arguments: argparse.Namespace) -> None:
    from fairfer_lib.companion.capstone.marking import write_marks

    marks = write_marks(arguments.answers, arguments.key, arguments.out)
    for row in marks[marks["remark"] != ""].fillna({"case": "", "file": ""}).itertuples():
        print(f"{row.file or row.case}: {row.remark}")
    full, marked = (marks["points"] == 2).sum(), marks["points"].count()
    print(f"Full marks for {full} of {marked} diagnoses. Mark the rest in {arguments.out / 'sheet.xlsx'}")
