"""Aggregate results on real faces, which are kept in the project because the faces cannot be."""

import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd
import vl_convert

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.outputs import staged_output
from fairfer_lib._utils.resources import RECORDED, SOURCES
from fairfer_lib.audit.measures import KEYS
from fairfer_lib.display import charts
from fairfer_lib.study.evidence import Evidence, gather
from fairfer_lib.study.experiments import dia_at, stack, sweep_line
from fairfer_lib.study.file import TRAINED
from fairfer_lib.study.parameters import Parameters
from fairfer_lib.study.provenance import data_summary, versions
from fairfer_lib.study.run import TRAIN_INSTEAD, Study

VERSION = 1
RUNS: dict[str, dict[str, Any]] = {
    f"{study}, {label}": {"study": study, "model": model}
    for study in ("lfw-smile", "london", "fer2013")
    for label, model in (("checkpoint", ""), ("own recipe", TRAINED))
}
MAIN_RUN = "lfw-smile, checkpoint"
MAIN_CHART = "The same model and the same test faces, while only the probe's smile rates change (recorded)"


def main_chart(evidence: Evidence) -> Any:
    """The picture on the book's first page and in the README."""
    sweep = evidence["probe_sweep"].query("probe == probe.iloc[0]")
    shares = sweep["share"].to_numpy()
    published = pd.DataFrame({"difference": [shares[0] - shares[1]], "DiA": dia_at(sweep, shares)})
    points = stack({"probe reweighted": sweep_line(sweep), "probe as published": published}, "probe")
    pair = " minus ".join(sweep["group"])
    axis = f"share of probe faces model-labelled as {sweep['shown'].iloc[0]}, {pair}"
    title = f"DiA for {sweep['expression'].iloc[0]}, {pair}"
    return charts.lines(
        points.rename(columns={"difference": axis}), axis, "DiA", series="probe", title=title, mark_at=0
    )


def record(data: str, out: Path) -> None:
    studies = {name: Study(Parameters(data=data, **parameters)) for name, parameters in RUNS.items()}
    for study in studies.values():
        try:
            study.check()
        except InputError as error:
            # The runs are fixed, so a study's advice to change its parameters cannot be followed here.
            raise InputError(str(error).replace(TRAIN_INSTEAD, "")) from None
    commit = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=SOURCES, capture_output=True, text=True
    )
    with staged_output(out, "record", ["provenance.json"]) as folder:
        runs = {}
        for name, study in studies.items():
            print(f"Running {name}", flush=True)
            runs[name] = gather(study)
        for table in dict.fromkeys(table for evidence in runs.values() for table in evidence):
            rows = stack(
                {name: evidence[table] for name, evidence in runs.items() if table in evidence}, "run"
            )
            rows.drop(columns="family", errors="ignore").to_csv(
                folder / f"{table}.csv", index=False, float_format="%.6g"
            )
        picture = charts.specification(main_chart(runs[MAIN_RUN]), MAIN_CHART) | {"background": "white"}
        (folder / "main-finding.svg").write_text(vl_convert.vegalite_to_svg(picture), encoding="utf-8")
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
            blank = dict.fromkeys(rows.columns.intersection(KEYS), "")
            runs[name][path.stem] = rows.drop(columns="run").fillna(blank).reset_index(drop=True)
    return runs
