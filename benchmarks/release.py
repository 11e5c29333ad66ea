"""An earlier release's files, to time this checkout against."""

import argparse
import io
import subprocess
import sys
import tarfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def add_release(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--release", default="0dedfcf", help="a commit, or the folder of an unpacked release")


def unpacked(release: str, folder: Path) -> Path:
    if Path(release, "fairfer_lib").is_dir():
        return Path(release).resolve()
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", release], capture_output=True)
    if archive.returncode:
        sys.exit(f"{release} is neither an unpacked release nor a commit of this checkout")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder
