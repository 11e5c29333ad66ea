"""An environment that has only what the light distribution asks for, linked from this one."""

import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution, packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fairfer_lib.companion import SOURCES

PACKAGES = Path(sysconfig.get_path("purelib"))


def requirements(folder):
    project = tomllib.loads((SOURCES / folder / "pyproject.toml").read_text())["project"]
    return {canonicalize_name(each.name): each for each in map(Requirement, project["dependencies"])}


def with_their_needs(names):
    found, waiting = set(), list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            needs = map(Requirement, distribution(name).requires or ())
            waiting += [each.name for each in needs if not each.marker or each.marker.evaluate({"extra": ""})]
    return found


def pip(*arguments):
    offline = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *offline], check=True)


def environment(folder, source, *others):
    """Install ``source`` beside the light distribution's needs and ``others``. Returns its bin/."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    wanted = with_their_needs([*requirements("light"), *others])
    modules = {
        module
        for module, owners in packages_distributions().items()
        if wanted & set(map(canonicalize_name, owners))
    }
    for path in PACKAGES.iterdir():
        is_record = path.suffix.endswith("-info") and canonicalize_name(path.stem.split("-")[0]) in wanted
        if path.name != "__pycache__" and (is_record or path.name.split(".")[0] in modules):
            (packages / path.name).symlink_to(path)
    pip("wheel", "--wheel-dir", folder, source)
    pip("--python", folder / "bin" / "python", "install", *folder.glob("*.whl"))
    return folder / "bin"


def variables():
    """This process's, without a path that leads to the checkout."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
