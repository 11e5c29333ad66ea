"""Time the book with an empty cache and with a full one, beside an earlier release's."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from release import CHECKOUT, add_release, unpacked


def build(root: Path, work: Path, *options: str) -> float:
    """Seconds to build the book of ``root``, whose cache is kept in ``work``."""
    program = "import sys; from fairfer_lib.cli import main; sys.exit(main())"
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", program, "book", "--out", work / "html", *options],
        cwd=root,
        env=os.environ | {"PYTHONPATH": str(root), "FAIRFER_CACHE": str(work / "cache")},
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return time.perf_counter() - start


def report(name: str, before: float, now: float) -> None:
    print(f"{name}: {now:.0f} s, against {before:.0f} s: {now / before:.2f} times", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
add_release(parser)
with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    earlier = unpacked(parser.parse_args().release, folder / "release"), folder / "earlier"
    ours = CHECKOUT, folder / "ours"
    report("Empty cache (target 1.25)", build(*earlier), build(*ours))
    warm = build(*earlier)
    report("Nothing changed (target 0.75)", warm, build(*ours))
    report("Every chapter run again", warm, build(*ours, "--fresh"))
