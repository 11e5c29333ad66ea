"""Time ``fairfer audit`` on large tables of predictions, beside fairlearn's MetricFrame with intervals.

The time is the whole command's, from a CSV to the report, with seven expressions and attributes of 2, 4 and 5
groups. MetricFrame gives the recalls with 1,000 bootstrap resamples, extrapolated from two.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame
from sklearn.metrics import accuracy_score

EXPRESSIONS = ["anger", "disgust", "fear", "happiness", "neutral", "sadness", "surprise"]
GROUPS = {"gender": 2, "race": 4, "age": 5}
RESAMPLES, RESAMPLES_TIMED = 1000, 2


def table(rows: int, models: int = 1) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    truth = rng.choice(EXPRESSIONS, rows)
    groups = {
        name: rng.choice([f"{name} {letter}" for letter in "abcde"[:n]], rows) for name, n in GROUPS.items()
    }
    chance = 0.6 + 0.05 * (groups["gender"] == "gender a")
    names = [f"prediction_m{number}" for number in range(models)] if models > 1 else ["prediction"]
    said = {name: np.where(rng.random(rows) < chance, truth, rng.choice(EXPRESSIONS, rows)) for name in names}
    return pd.DataFrame({"expression": truth, **said, **groups})


def audit(rows: pd.DataFrame, folder: Path) -> tuple[float, float]:
    """Seconds and peak gigabytes of the whole command, from the CSV to the report."""
    rows.to_csv(folder / "table.csv", index=False)
    command = [sys.executable, "-c", "import sys, fairfer_lib.cli as c; sys.exit(c.main())", "audit"]
    start = time.perf_counter()
    child = subprocess.Popen(
        [*command, "--test", "table.csv", "--tolerance", "10", "--out", "out"],
        cwd=folder,
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 3, 4)
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def metric_frame(rows: pd.DataFrame) -> float:
    """Seconds for each attribute's recalls with bootstrap intervals, extrapolated from a few resamples."""
    start = time.perf_counter()
    for name in GROUPS:
        MetricFrame(
            metrics=accuracy_score,
            y_true=pd.Categorical(rows["expression"], EXPRESSIONS).codes,
            y_pred=pd.Categorical(rows["prediction"], EXPRESSIONS).codes,
            sensitive_features=rows[name],
            control_features=rows["expression"],
            n_boot=RESAMPLES_TIMED,
            ci_quantiles=[0.025, 0.975],
        )
    return (time.perf_counter() - start) * (RESAMPLES + 1) / (RESAMPLES_TIMED + 1)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--brief", action="store_true", help="only see that it works")
parser.add_argument("--no-rival", action="store_true", help="leave out MetricFrame, which takes minutes")
arguments = parser.parse_args()
sizes, compared, many = ([1000], 1000, 3) if arguments.brief else ([100_000, 1_000_000], 20_000, 20)
with tempfile.TemporaryDirectory() as temporary:
    if sizes[1:]:
        audit(table(1000), Path(temporary))  # The first report also fills the cache with its chart script.
    for size in sizes:
        seconds, gigabytes = audit(rows := table(size), Path(temporary))
        rival = "" if arguments.no_rival else f" MetricFrame: {metric_frame(rows):,.0f} s"
        print(f"{size:,} rows: {seconds:.1f} s, {gigabytes:.2f} GB.{rival}")
    two, more = (audit(table(compared, count), Path(temporary))[0] for count in (2, many))
    print(
        f"{compared:,} rows: 2 models {two:.1f} s, {many} models {more:.1f} s, {more / two:.1f} times as long"
    )
