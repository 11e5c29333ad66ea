"""The light distribution beside the full one. ``benchmarks/kit.py`` installs it afresh, and measures it."""

import json
import shutil
import subprocess
import zipfile

import numpy as np
import pandas as pd
import pytest

from fairfer_lib import __version__
from fairfer_lib.cli import main
from fairfer_lib.companion import SOURCES
from fairfer_lib.companion.study.drawn import drawn_set
from tests import light

NETWORKS = {"torch", "torchvision", "timm", "huggingface-hub"}
BOOK = {"jupyter-book", "jupytext", "papermill", "ipykernel", "sphinx-exercise", "sphinx-mathjax-offline"}
# What the package google-colab pins, in 2025 and in 2026. Upgrading these breaks a Colab runtime.
COLAB = {"ipykernel": ["6.17.1"], "pandas": ["2.2.2", "2.2.3"], "requests": ["2.32.3", "2.32.4"]}


def test_the_light_distribution_needs_what_the_full_one_does_but_for_networks_and_the_book():
    full, less = light.requirements("."), light.requirements("light")
    assert less.keys() == full.keys() - NETWORKS - BOOK
    assert [name for name in less if not set(full[name].specifier) <= set(less[name].specifier)] == []
    assert not light.with_their_needs(less) & (NETWORKS | BOOK)


@pytest.mark.parametrize("folder", [".", "light"])
def test_installing_leaves_the_versions_that_colab_pins(folder):
    needs = light.requirements(folder)
    pins = [(name, version) for name in needs.keys() & COLAB.keys() for version in COLAB[name]]
    assert pins and [(name, version) for name, version in pins if version not in needs[name].specifier] == []


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """A repository of this checkout's files as they are now. Each is a plain file, as on Windows."""
    folder = tmp_path_factory.mktemp("repository")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=SOURCES, text=True).split("\0"):
        assert not (SOURCES / name).is_symlink()
        if (SOURCES / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(SOURCES / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in ["init", "-q"], ["add", "."], [*author, "commit", "-q", "--no-gpg-sign", "-m", "Copy"]:
        subprocess.run(["git", *command], cwd=folder, check=True)
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module")
def programs(url, tmp_path_factory):
    return light.environment(tmp_path_factory.mktemp("light"), f"{url}#subdirectory=light")


@pytest.fixture
def run(programs, tmp_path, monkeypatch):
    """Runs a program of the light install, in a folder with predictions, embeddings, images and a model."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in "test", "probe":
        smiles, older = rng.random((2, 600)) < 0.5
        embeddings = rng.normal(size=(600, 8)) + np.outer(smiles, [2] + [0] * 7) + np.outer(older, [-1] * 8)
        table = pd.DataFrame({"age": np.where(older, "older", "younger")})
        if name == "test":
            table["expression"] = np.where(smiles, "happiness", "neutral")
            table["prediction"] = np.where(embeddings[:, 0] > 0.5, "happiness", "neutral")
            table.to_csv("predictions.csv", index=False)
            table.to_excel("predictions.xlsx", index=False)
        table.to_csv(f"{name}.csv", index=False)
        np.save(f"{name}.npy", embeddings)
    drawn_set("light", 56).table.to_csv("faces.csv", index=False)
    model = "architecture: test_resnet\nseed: 0\ninput: {size: 32, mean: 0.5, std: 0.5}\n"
    (tmp_path / "model.yml").write_text(model)
    return lambda program, *arguments: subprocess.run(
        [programs / program, *arguments], env=light.variables(), capture_output=True, text=True
    )


@pytest.mark.slow
def test_both_wheels_from_a_git_url_hold_the_same_package(url, programs, tmp_path):
    light.pip("wheel", "--wheel-dir", tmp_path, url)
    wheels = [*tmp_path.glob("*.whl"), *programs.parent.glob("*.whl")]
    full, less = (
        {
            each.filename: each.CRC
            for each in zipfile.ZipFile(wheel).infolist()
            if "-info/" not in each.filename
        }
        for wheel in wheels
    )
    assert full == less and "fairfer_lib/_sources/_toc.yml" in full
    assert [wheel.name.split("-")[1] for wheel in wheels] == [__version__] * 2


@pytest.mark.slow
@pytest.mark.parametrize("sets", ["--test predictions.xlsx", "--test test.npy --probe probe.npy"])
def test_the_light_install_concludes_as_the_full_one_does_and_draws_the_charts(run, sets, tmp_path):
    command = ["audit", *sets.split(), "--n-permutations", "199", "--out"]
    done = run("fairfer", *command, "light")
    assert (done.returncode, main([*command, "full"])) == (0, 0), done.stderr
    full, less = (
        json.loads((tmp_path / each / "conclusion.json").read_bytes()) for each in ("full", "light")
    )
    assert full == less and "confirmed" in json.dumps(less)
    report = (tmp_path / "light" / "report.html").read_text(encoding="utf-8")
    assert 'class="fairfer-chart"' in report and "vegaEmbed" in report


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "audit --test faces.csv --attribute ears --model model.yml --out out",
        "embed faces.csv --model model.yml --out out.parquet",
        "train faces.csv --architecture test_resnet --out out",
        "crop faces.csv --out out",
        "book --out out",
    ],
)
def test_a_command_that_needs_more_says_what_to_install(run, command, tmp_path):
    done = run("fairfer", *command.split())
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "pip uninstall fairfer-lib-light" in done.stderr and "pip install" in done.stderr
    assert not list(tmp_path.glob("out*"))


@pytest.mark.slow
def test_each_public_name_works_or_says_what_to_install(run):
    program = """
import fairfer_lib
for name in fairfer_lib.__all__:
    try:
        getattr(fairfer_lib, name)
    except ValueError as error:
        print(error)
"""
    done = run("python", "-c", program)
    assert done.returncode == 0, done.stderr
    assert all("fairfer_lib.embed needs torch" in line for line in done.stdout.splitlines())
