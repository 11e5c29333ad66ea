"""Install the light distribution and the built site's kit afresh, time the kit's notebooks, and open one."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]


def install(folder: Path, *what: str) -> Path:
    """A fresh environment in ``folder``, with its size printed. Returns the folder of its programs."""
    subprocess.run([sys.executable, "-m", "venv", folder / ".venv"], check=True)
    programs = folder / ".venv" / "bin"
    subprocess.run([programs / "pip", "install", "--quiet", *what], cwd=folder, check=True)
    size = sum(path.stat().st_size for path in folder.glob(".venv/lib/**/*") if path.is_file())
    print(f"{folder.name}: {size / 1e6:.0f} MB. Has torch: {any(folder.glob('.venv/lib/*/*/torch'))}")
    return programs


def charts_in_jupyterlab(kit: Path, programs: Path) -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    options = ["--no-browser", "--allow-root", f"--port={port}", f"--IdentityProvider.token={token}"]
    options += ["--LabApp.expose_app_in_browser=True", "--LabApp.news_url=None"]
    server = subprocess.Popen([programs / "jupyter-lab", *options], cwd=kit, stderr=subprocess.DEVNULL)
    try:
        time.sleep(15)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            # JupyterLab draws only the cells that are in view.
            page = browser.new_page(viewport={"width": 1280, "height": 9000})
            page.goto(f"http://127.0.0.1:{port}/lab/tree/02_dia.ipynb?token={token}")
            page.get_by_text("| Idle").wait_for(timeout=90_000)
            page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => null)")
            charts = page.locator(".vega-embed :is(canvas, svg.marks)")
            charts.nth(1).wait_for(timeout=90_000)
            return charts.count()
    finally:
        server.terminate()


def time_notebook(notebook: Path, programs: Path) -> None:
    start = time.perf_counter()
    subprocess.run([programs / "jupyter", "execute", "--inplace", notebook], check=True, capture_output=True)
    seconds = time.perf_counter() - start
    text = notebook.read_text(encoding="utf-8")
    warnings = text.count('"name": "stderr"') + text.count("<strong>Warning.")
    skipped = text.count('"fairfer_skipped"')
    print(f"{notebook.stem}: {seconds:.0f} s, {warnings} warnings, {skipped} skipped cells", flush=True)


with tempfile.TemporaryDirectory() as temporary:
    os.environ["FAIRFER_CACHE"] = str(Path(temporary, "cache"))
    os.environ.pop("PYTHONPATH", None)
    install(Path(temporary, "light"), f"git+{ROOT.as_uri()}#subdirectory=light")
    archive = ROOT / "_build" / "html" / "fairfer-kit.zip"
    print(f"{archive.name}: {archive.stat().st_size / 1e6:.1f} MB")
    shutil.unpack_archive(archive, temporary)
    kit = Path(temporary, "fairfer-kit")
    programs = install(kit, "-r", "requirements.txt")
    for notebook in sorted(kit.glob("*.ipynb")):
        time_notebook(notebook, programs)
    print(f"JupyterLab drew {charts_in_jupyterlab(kit, programs)} charts in 02_dia")
