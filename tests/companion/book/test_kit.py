"""The student kit that "make book" published. ``benchmarks/kit.py`` installs it afresh and times it."""

import ast
import html
import re
import shutil
from importlib.metadata import version

import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell
from packaging.requirements import Requirement
from packaging.version import Version

from fairfer_lib.companion import SOURCES
from fairfer_lib.companion.book.chapters import chapter_names, read_chapter, tagged
from fairfer_lib.companion.book.execute import Job, execute
from fairfer_lib.companion.study.file import Parameters
from tests import light

pytestmark = pytest.mark.slow

SITE = SOURCES / "_build" / "html"


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    shutil.unpack_archive(SITE / "fairfer-kit.zip", folder)
    return folder / "fairfer-kit"


@pytest.fixture(scope="module")
def run(kit, tmp_path_factory):
    """Runs a notebook, less its blanks, with only what the kit installs, in a folder outside the kit."""
    python = light.environment(kit / ".venv", kit / "library" / "light", "ipykernel") / "python"

    class KitsKernel(KernelSpecManager):
        def get_kernel_spec(self, name):
            return KernelSpec(argv=[str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"])

    manager = AsyncKernelManager(kernel_spec_manager=KitsKernel())
    run_sync(manager.start_kernel)(cwd=tmp_path_factory.mktemp("downloads"), env=light.variables())
    channels = manager.client()
    channels.start_channels()
    run_sync(channels.wait_for_ready)()

    def outputs(path, **setting):
        notebook = nbformat.read(path, 4)
        (parameters,) = (cell for cell in notebook.cells if tagged(cell, "parameters"))
        for name, value in setting.items():
            parameters.source, found = re.subn(f"(?m)^{name} = .*", f"{name} = {value!r}", parameters.source)
            assert found
        notebook.cells = [new_code_cell("%reset -f"), *(c for c in notebook.cells if not tagged(c, "answer"))]
        client = NotebookClient(notebook, km=manager)
        client.kc = channels
        return [output for cell in client.execute().cells for output in cell.get("outputs", ())]

    yield outputs
    run_sync(manager.shutdown_kernel)(now=True)


def closing_answer(page):
    """Every paragraph of the chapter's own answer, or the verdicts of a page that has only recorded ones."""
    answers = re.findall(r'<p class="fairfer-answer .*?</p>', page, re.DOTALL)
    verdicts = re.findall(r'<(?:p|div) class="fairfer-verdicts? .*?</p>', page, re.DOTALL)
    return [html.unescape(each).replace(".ipynb#", ".html#") for each in answers or verdicts[-1:]]


def shown(outputs):
    return "".join(output.get("data", {}).get("text/html", "") for output in outputs)


def faults(outputs):
    texts = [output.get("data", {}).get("text/plain", "") for output in outputs]
    warned = [output.text for output in outputs if output.get("name") == "stderr"]
    return warned + [text for text in texts if text.startswith(("Not run", "Warning."))]


def test_it_is_small_and_holds_no_solution(kit):
    assert (SITE / "fairfer-kit.zip").stat().st_size < 50e6
    text = " ".join(cell.source for path in kit.glob("*.ipynb") for cell in nbformat.read(path, 4).cells)
    hidden = [cell for name in chapter_names() for cell in read_chapter(name).cells if tagged(cell, "answer")]
    assert text.count("\ncheck(") == len(hidden) and not [cell for cell in hidden if cell.source in text]
    library = list((kit / "library").rglob("*"))
    code = "".join(path.read_text(encoding="utf-8") for path in library if path.suffix == ".py")
    assert "def diagnose" not in code and "audit_for_client" not in code
    assert not [path for path in library if path.stem == "example_report"]


def test_it_installs_the_light_distribution_and_nothing_newer_than_was_tested(kit):
    _, project, *lines = (kit / "requirements.txt").read_text().splitlines()
    bounds = {each.name: each.specifier for each in map(Requirement, lines)}
    assert 'name = "fairfer-lib-light"' in (kit / project / "pyproject.toml").read_text()
    assert bounds.keys() >= {"jupyterlab", *light.requirements("light")}
    for name, allowed in bounds.items():
        tested = Version(version(name))
        assert tested in allowed and f"{tested.major}.{tested.minor + 1}" not in allowed


def tasks(where):
    """The rows of the instructors' table of tasks, as a notebook's name and the line that is set."""
    plan = (SOURCES / "book" / "instructors.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| (the kit|a full installation) \| `(\w+)` \| `(\w+) = (.+?)` \|", plan)
    assert rows and len(rows) == len(re.findall(r"`\w+ = ", plan))
    return [(name, {key: ast.literal_eval(value)}) for place, name, key, value in rows if place == where]


@pytest.mark.parametrize("name", chapter_names())
def test_a_notebook_skips_nothing_warns_of_nothing_and_answers_as_the_book_does(kit, run, name):
    outputs = run(kit / f"{name}.ipynb")
    assert faults(outputs) == []
    page = (SITE / "notebooks" / f"{name}.html").read_text(encoding="utf-8")
    assert closing_answer(shown(outputs)) == closing_answer(page)


def test_the_plans_tasks_run_and_so_do_untrained_networks_with_any_seed(kit, run):
    for name, setting in *tasks("the kit"), ("09_encoders", {"seed": 7}):
        outputs = run(kit / f"{name}.ipynb", **setting)
        assert faults(outputs) == [] and closing_answer(shown(outputs)), name


def test_a_notebook_from_the_site_runs_or_points_to_the_kits_copy(run):
    download = SITE / "notebooks" / "02_dia.ipynb"
    assert faults(run(download)) == []
    with pytest.raises(CellExecutionError, match=r"use the kit's copy.*pip uninstall fairfer-lib-light"):
        run(download, overrides="dials.bias=0")


def test_the_plans_fair_training_set_takes_the_bias_out_of_the_verdict():
    ((name, setting),) = tasks("a full installation")
    (done,) = execute([Job(name, read_chapter(name), Parameters(**setting).model_dump())])
    printed = "".join(output.get("text", "") for cell in done.cells for output in cell.get("outputs", ()))
    assert "ears: no gap found" in printed
    assert "ears: confirmed" in (SITE / "notebooks" / f"{name}.html").read_text()
