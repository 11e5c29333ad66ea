"""The helper is thin: it is short, and it works with none of the rest of the library or its dependencies."""

import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import PackageNotFoundError, distribution, packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = Path(__file__).parents[2]
PARTS = [
    "fairfer_lib/__init__.py",
    "fairfer_lib/_utils",
    "fairfer_lib/core",
    "tests/conftest.py",
    "tests/core",
]
TEST_TOOLS = ["pytest", "hypothesis"]


def test_core_has_at_most_2500_lines():
    sources = list((PROJECT / "fairfer_lib" / "core").rglob("*.py"))
    assert 0 < sum(len(source.read_bytes().splitlines()) for source in sources) <= 2500


def test_the_statistics_do_not_import_torch():
    program = "import sys; from fairfer_lib.core import dia, ieat; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def with_requirements(names):
    """The installed distributions of those names, and all that they require, by name."""
    found, waiting = {}, list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) in found:
            continue
        try:
            found[name] = distribution(name)
        except PackageNotFoundError:  # Conda supplies some requirements in another form.
            continue
        required = map(Requirement, found[name].requires or ())
        waiting += [each.name for each in required if not each.marker or each.marker.evaluate({"extra": ""})]
    return found


def bare_environment(folder, modules):
    """A virtual environment with links to the installed files that these modules need, and to no others."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    providers = packages_distributions()
    kept = with_requirements(name for module in modules for name in providers[module])
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        is_record = entry.suffix in (".dist-info", ".egg-info")
        owners = (
            [entry.stem.partition("-")[0]] if is_record else providers.get(entry.name.partition(".")[0], ())
        )
        if any(canonicalize_name(owner) in kept for owner in owners):
            (site / entry.name).symlink_to(entry)
    return folder / "bin" / "python"


@pytest.mark.slow
def test_cores_tests_pass_with_only_its_own_dependencies(tmp_path):
    contracts = tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (declared,) = (each["dependencies"] for each in contracts if each.get("source") == "fairfer_lib.core")
    python = bare_environment(tmp_path / "environment", declared + TEST_TOOLS)
    for part in PARTS:
        (tmp_path / part).parent.mkdir(exist_ok=True)
        (tmp_path / part).symlink_to(PROJECT / part)

    def run(*arguments):
        variables = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.run(
            [python, *arguments], cwd=tmp_path, env=variables, capture_output=True, text=True
        )

    for absent in "timm", "torchvision", "sklearn", "pyarrow", "altair", "fairfer_lib.data":
        assert "No module named" in run("-c", f"import {absent}").stderr
    tests = run("-m", "pytest", "-q", "-m", "not slow", "-o", "markers=slow", "tests/core")
    assert tests.returncode == 0, tests.stdout + tests.stderr
