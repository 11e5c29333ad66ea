import re
import shutil
from html import unescape

import papermill
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from fairfer_lib._utils.errors import InputError
from fairfer_lib.cli import main
from fairfer_lib.companion import NOTEBOOKS, SOURCES
from fairfer_lib.companion.book import build, running
from fairfer_lib.companion.book.chapters import read_chapter
from fairfer_lib.companion.book.execute import Job, execute
from fairfer_lib.companion.book.layout import as_page
from fairfer_lib.companion.book.reuse import KeptOutputs
from fairfer_lib.companion.book.status import results_fingerprint
from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.run import Study
from tests.small import SMALL_DRAWN

MARKUP = "<b>x</b> {{x}} $y$"

PARAMETERS = {"overrides": f"{SMALL_DRAWN}; title='{MARKUP}'", "alpha": "0.1"}


def build_one(out):
    values = [word for name, value in PARAMETERS.items() for word in ("-p", name, value)]
    return main(["book", "--only", "permutation", "--out", str(out), *values])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    out = tmp_path_factory.mktemp("site")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GITHUB_REPOSITORY", "Owner/faces")
        assert build_one(out) == 0
    return out


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_page_shows_its_parameters_keeps_text_as_text_and_offers_its_notebook(site):
    page = (site / "notebooks" / "03_permutation.html").read_text()
    assert "alpha = 0.1" in page
    assert "&lt;b&gt;x&lt;/b&gt; {{x}} $y$" in page and MARKUP not in page
    assert (
        'download="03_permutation.ipynb"' in page and (site / "notebooks" / "03_permutation.ipynb").exists()
    )
    assert "alpha = 0.1" in (site / "notebooks" / "03_permutation.ipynb").read_text()
    assert "was not run" in (site / "notebooks" / "02_dia.html").read_text()


@pytest.mark.slow
def test_a_page_says_how_to_run_it_here_and_where_it_is_hosted(site):
    page = (site / "notebooks" / "03_permutation.html").read_text()
    text = unescape(re.sub("<[^>]+>", "", page))
    assert "fairfer book --only permutation --out _build/permutation -p overrides" in text
    assert "https://colab.research.google.com/github/Owner/faces/blob/" in page
    assert "https://owner.github.io/faces/book/" in (site / "notebooks" / "03_permutation.ipynb").read_text()


@pytest.mark.parametrize(
    ("remote", "site"),
    [
        ("git@github.com:Owner/faces.v2.git", "https://owner.github.io/faces.v2"),
        ("https://name:secret@github.com/owner/owner.github.io", "https://owner.github.io"),
        ("https://example.org/owner/faces.git", None),
        ("", None),
    ],
)
def test_the_hosted_address_follows_the_remote(monkeypatch, remote, site):
    monkeypatch.delenv("GITHUB_REPOSITORY", raising=False)
    monkeypatch.setattr(running, "git", lambda command, *_: remote if command == "remote" else "abc")
    host = running.Host.find()
    assert (host and host.site) == site


@pytest.mark.slow
def test_a_failure_names_its_chapter_and_keeps_the_last_good_site(site, monkeypatch, capsys):
    def with_fault(name):
        notebook = read_chapter(name)
        notebook.cells.insert(2, new_code_cell("1 / 0"))
        return notebook

    before = snapshot(site)
    monkeypatch.setattr(build, "read_chapter", with_fault)
    assert build_one(site) == 1
    message = capsys.readouterr().err
    assert "03_permutation" in message and "ZeroDivisionError" in message
    assert snapshot(site) == before


@pytest.mark.slow
def test_a_dead_link_stops_the_build(tmp_path):
    (tmp_path / "_toc.yml").write_text("{format: jb-book, root: start}")
    (tmp_path / "start.md").write_text("# Start\n\n[a link](nowhere.md)\n")
    with pytest.raises(InputError, match=r"start\.md.*nowhere"):
        build.run_sphinx(tmp_path)


@pytest.mark.parametrize("key", ["model", "probe_model"])
def test_outputs_are_reused_until_a_models_weights_change(tmp_path, empty_cache, key):
    stored = SOURCES / "tests" / "stored_by_0dedfcf" / "model"
    for name in "model", "probe_model":
        shutil.copytree(stored, tmp_path / name)
    models = "model=model/model.yml; probe_model=probe_model/model.yml"
    parameters, notebook = (
        Parameters(data=str(tmp_path), overrides=f"{SMALL_DRAWN}; {models}"),
        read_chapter("02_dia"),
    )
    notebook.metadata.update(papermill={}, language_info={})
    KeptOutputs(Study(parameters), []).keep("02_dia", notebook)
    assert KeptOutputs(Study(parameters), []).find("02_dia", notebook)
    weights = tmp_path / key / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes([1, 2, 3, 4]))
    assert not KeptOutputs(Study(parameters), []).find("02_dia", notebook)


def test_a_studys_files_are_made_again_only_for_other_data_or_on_request(tmp_path, empty_cache):
    study = Study(Parameters(overrides=SMALL_DRAWN))

    def files(made, data, **options):
        out = tmp_path / made
        KeptOutputs(study, data).copy_files("kit", lambda folder: (folder / made).touch(), out, **options)
        return [path.name for path in out.iterdir()]

    assert files("first", []) == files("second", []) == ["first"]
    assert files("third", [], fresh=True) == ["third"]
    assert files("fourth", [{"fingerprint": "other"}]) == ["fourth"]


@pytest.mark.parametrize("name", ["index.html", "notebooks/02_dia.ipynb", "fairfer-kit.zip"])
def test_a_users_file_is_refused_before_the_data_is_read(tmp_path, monkeypatch, capsys, name):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / name).write_text("mine")
    monkeypatch.setattr(build.Study, "check", lambda _: pytest.fail("the work began"))
    assert main(["book", "--out", str(tmp_path)]) == 1
    assert name in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.slow
def test_a_chapter_gives_the_same_results_from_nothing_and_after_another(site, empty_cache):
    values = Parameters.check(PARAMETERS, "parameters").model_dump()
    *_, again = execute([Job(name, read_chapter(name), values) for name in ("04_pilot", "03_permutation")])
    assert f"<td>{results_fingerprint(again)}</td>" in (site / "book" / "status.html").read_text()


def test_plain_papermill_refuses_a_misspelt_parameter(empty_cache):
    with pytest.raises(papermill.PapermillExecutionError, match="did you mean alpha"):
        papermill.execute_notebook(NOTEBOOKS / "02_dia.ipynb", None, {"alpah": 0.01}, progress_bar=False)
    assert not empty_cache.exists()


def test_printed_lines_share_a_box_and_keep_their_place_among_other_outputs():
    first, second, last = (new_output("stream", text=f"{word}\n") for word in ("one", "two", "three"))
    table = new_output("display_data", {"text/plain": "a table"})
    executed = new_notebook(cells=[new_code_cell(outputs=[first, second, table, last])])
    (cell,) = as_page("chapter", executed, new_notebook(), "").cells
    assert [output.get("text") for output in cell.outputs] == ["one\ntwo\n", None, "three\n"]
