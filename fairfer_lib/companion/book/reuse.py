"""Keep each chapter's outputs, for a later build in which nothing that they came from has changed."""

import json
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from copy import deepcopy
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import nbformat
from filelock import FileLock
from nbformat import NotebookNode

from fairfer_lib._utils.files import atomic_path, cache_root, file_fingerprint, fingerprint
from fairfer_lib._utils.wording import counted
from fairfer_lib.companion import RECORDED, STUDIES
from fairfer_lib.companion.book.chapters import tagged
from fairfer_lib.companion.book.execute import Job, execute
from fairfer_lib.companion.rules import rule_cells
from fairfer_lib.companion.study.file import StudyFile
from fairfer_lib.companion.study.run import Study
from fairfer_lib.core.shuffles import thread_count
from fairfer_lib.models.loaders.downloads import current_version
from fairfer_lib.models.loaders.kinds import downloads, source_fingerprint
from fairfer_lib.models.spec import ModelSpec

VERSION = 1
MAX_WORKERS = 4
# It is long and near the end, so in its turn it would leave the other workers idle.
RUN_FIRST = "13_benchmark"
SOURCE_FOLDERS = [Path(__file__).parents[2], RECORDED, STUDIES]


class KeptOutputs:
    """Outputs hold while the chapter's code, the parameters, the study's files, this library, every installed
    package, the settings in the environment and the trained models in the cache are all as they were.

    ``data`` is the study's ``data_summary``, which has a fingerprint of every image and label.
    """

    def __init__(self, study: Study, data: list[dict[str, Any]]) -> None:
        self._folder = cache_root() / "chapters" / f"v{VERSION}" / fingerprint(study.parameters.model_dump())
        self._library = _library()
        self._inputs = fingerprint(self._library, _environment(), data, _study_files(study))

    def find(self, name: str, notebook: NotebookNode) -> NotebookNode | None:
        """The notebook, with its prose as it is now and the outputs that were kept."""
        path = self._folder / f"{name}.json"
        if not path.exists():
            return None
        kept = json.loads(path.read_bytes())
        if not _holds(kept, self._key(notebook)):
            return None
        executed = deepcopy(notebook)
        for cell, outputs in zip(_code(executed), kept["outputs"], strict=True):
            cell.outputs = nbformat.from_dict(outputs)
        executed.metadata |= nbformat.from_dict(kept["metadata"] | {"reused": True})
        return executed

    def keep(self, name: str, executed: NotebookNode) -> None:
        if _library() != self._library:  # Edited during the build, so it is unknown which version ran.
            return
        kept = {
            "key": self._key(executed),
            "models": _trained_models(),
            "outputs": [cell.outputs for cell in _code(executed)],
            "metadata": {name: executed.metadata[name] for name in ("papermill", "language_info")},
        }
        with atomic_path(self._folder / f"{name}.json") as partial:
            partial.write_text(json.dumps(kept))

    def copy_files(self, name: str, write: Callable[[Path], None], out: Path, *, fresh: bool = False) -> None:
        """Put in ``out`` what ``write`` makes of the study in a folder, which is kept on the same terms."""
        folder, record = self._folder / name, self._folder / f"{name}.json"
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / f"{name}.lock"):
            if fresh or not (record.exists() and _holds(json.loads(record.read_bytes()), self._inputs)):
                record.unlink(missing_ok=True)
                shutil.rmtree(folder)
                folder.mkdir()
                write(folder)
                if _library() == self._library:
                    with atomic_path(record) as partial:
                        partial.write_text(json.dumps({"key": self._inputs, "models": _trained_models()}))
            shutil.copytree(folder, out, dirs_exist_ok=True)

    def _key(self, notebook: NotebookNode) -> str:
        return fingerprint(
            self._inputs, [(cell.source, cell.metadata.get("tags", [])) for cell in _code(notebook)]
        )


def executed(
    notebooks: dict[str, NotebookNode], study: Study, data: list[dict[str, Any]], *, fresh: bool = False
) -> dict[str, NotebookNode]:
    """The chapters with their outputs: kept ones unless ``fresh``, and otherwise new."""
    kept = KeptOutputs(study, data)
    done = {name: found for name in notebooks if not fresh and (found := kept.find(name, notebooks[name]))}
    if done:
        print(f"Reusing the outputs of {counted(len(done), 'unchanged chapter')}", flush=True)
    values = study.parameters.model_dump()
    if jobs := [Job(name, notebook, values) for name, notebook in notebooks.items() if name not in done]:
        # These networks are too small to keep several cores busy. Real ones need the whole machine.
        tiny = study.file.dials or study.parameters.backbone
        workers = min(thread_count(), MAX_WORKERS, len(jobs)) if tiny else 1
        jobs.sort(key=lambda job: workers > 1 and job.name != RUN_FIRST)
        for job, notebook in zip(jobs, execute(jobs, workers), strict=True):
            kept.keep(job.name, notebook)
            done[job.name] = notebook
    return {name: done[name] for name in notebooks}


def _holds(kept: dict[str, Any], key: str) -> bool:
    return kept["key"] == key and kept["models"].items() <= _trained_models().items()


def _code(notebook: NotebookNode) -> list[NotebookNode]:
    return [
        cell
        for cell in notebook.cells
        if cell.cell_type == "code" and not tagged(cell, "injected-parameters")
    ]


def _library() -> str:
    files = (
        path for folder in SOURCE_FOLDERS for path in folder.rglob("*") if "__pycache__" not in path.parts
    )
    return fingerprint({str(path): file_fingerprint(path) for path in files if path.is_file()}, rule_cells())


def _environment() -> list[Any]:
    return [
        platform.python_version(),
        platform.machine(),
        sorted(f"{package.name} {package.version}" for package in distributions()),
        {name: value for name, value in os.environ.items() if name.startswith(("FAIRFER_", "CUDA_"))},
    ]


def _study_files(study: Study) -> list[Any]:
    """The study, the notes on its sets, its models' own and published weights, and its other files."""
    values = study.file.model_dump(mode="json")
    # Unlike Path.is_file, this allows for text that is too long to be a path.
    files = {text: study.data / text for text in _texts(values) if os.path.isfile(study.data / text)}  # noqa: PTH113
    models = [study.spec(name) for name in study.file.model_files().values()]
    return [
        json.dumps(values),  # As text, because the order of probes and attributes matters.
        [study.images(name).notes for name in study.file.sources()],
        [source_fingerprint(model) for model in models],
        [current_version(at) for model in (*models, *_pretrained(study.file)) for at in downloads(model)],
        {text: file_fingerprint(path) for text, path in files.items()},
    ]


def _pretrained(file: StudyFile) -> list[ModelSpec]:
    """The published weights that the study's training starts from."""
    recipes = [file.second_model, file.attribute_classifier]
    if file.training:
        own = file.training.recipe
        others = (own.model_copy(update={"architecture": each.architecture}) for each in file.architectures)
        recipes += [own, *others]
    return [
        ModelSpec(architecture=recipe.architecture, pretrained=True, classes=())
        for recipe in recipes
        if recipe and recipe.pretrained
    ]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)


def _trained_models() -> dict[str, int]:
    """Training again need not give the same weights, and a book must not mix two versions of one model."""
    root = cache_root() / "models"
    return {str(path.relative_to(root)): path.stat().st_mtime_ns for path in root.rglob("*.safetensors")}
