"""What a run was made from."""

import platform
from importlib.metadata import version
from typing import Any

from fairfer_lib._utils.files import fingerprint
from fairfer_lib.models.pictures import content_keys, pictures_in
from fairfer_lib.study.run import Study

PACKAGES = (
    "fairfer-lib",
    "numpy",
    "scipy",
    "pandas",
    "numba",
    "scikit-learn",
    "torch",
    "timm",
    "pillow",
    "altair",
    "papermill",
    "jupyter-book",
)


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


def data_summary(study: Study) -> list[dict[str, Any]]:
    tables = {name: study.images(name).table for name in study.file.sources()}
    return [
        {
            "set": name,
            "images": len(table),
            "fingerprint": fingerprint(content_keys(pictures_in(table)), table.drop(columns="path").to_csv()),
        }
        for name, table in tables.items()
    ]
