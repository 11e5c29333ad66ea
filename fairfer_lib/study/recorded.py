"""Aggregate results on real faces, which are kept in the project because the faces cannot be."""

import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from fairfer_lib.outputs import staged_output
from fairfer_lib.resources import RECORDED, SOURCES
from fairfer_lib.study.evidence import Evidence, gather
from fairfer_lib.study.experiments import stack
from fairfer_lib.study.file import TRAINED
from fairfer_lib.study.parameters import Parameters
from fairfer_lib.study.provenance import data_summary, versions
from fairfer_lib.study.run import Study

VERSION = 1
STUDIES = ("lfw-smile", "london", "fer2013")
MODELS = {"checkpoint": "", "own recipe": TRAINED}


def record(data: str, out: Path) -> None:
    studies = {
        f"{name}, {label}": Study(Parameters(study=name, data=data, model=model))
        for name in STUDIES
        for label, model in MODELS.items()
    }
    for study in studies.values():
        study.check()
    commit = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=SOURCES, capture_output=True, text=True
    )
    with staged_output(out, "record", ["provenance.json"]) as folder:
        runs = {}
        for name, study in studies.items():
            print(f"Running {name}", flush=True)
            runs[name] = gather(study, every_control=True)
        for table in dict.fromkeys(table for evidence in runs.values() for table in evidence):
            rows = stack(
                {name: evidence[table] for name, evidence in runs.items() if table in evidence}, "run"
            )
            rows.drop(columns="family", errors="ignore").to_csv(
                folder / f"{table}.csv", index=False, float_format="%.6g"
            )
        provenance = {
            "version": VERSION,
            "command": "fairfer record --data DIR --out book/results",
            "commit": commit.stdout.strip() or "unknown",
            "date": f"{datetime.now(UTC):%Y-%m-%d}",
            "family": "p_corrected covers all comparisons of one run, method and control",
            "versions": versions(),
            "runs": {
                name: {
                    "parameters": study.parameters.shown() | {"data": "DIR"},
                    "model": study.model.describe(),
                    "data": data_summary(study),
                }
                for name, study in studies.items()
            },
        }
        (folder / "provenance.json").write_text(json.dumps(provenance, indent=1) + "\n")


def recorded_provenance() -> dict[str, Any]:
    return json.loads((RECORDED / "provenance.json").read_bytes())


def recorded_runs() -> dict[str, Evidence]:
    """Each recorded run's tables, as ``gather`` returned them."""
    runs: dict[str, Evidence] = {name: {} for name in recorded_provenance()["runs"]}
    for path in sorted(RECORDED.glob("*.csv")):
        for name, rows in pd.read_csv(path).groupby("run"):
            runs[name][path.stem] = rows.drop(columns="run").reset_index(drop=True)
    return runs
