import pandas as pd
import pytest
from nbformat.v4 import new_code_cell

from fairfer_lib.cli import main
from fairfer_lib.companion.book import record
from fairfer_lib.companion.book.chapters import chapter_names, read_chapter
from fairfer_lib.companion.book.execute import Job, execute
from fairfer_lib.companion.study import recorded
from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.run import Study
from tests.small import SMALL_DRAWN


@pytest.mark.slow
def test_what_is_recorded_is_what_the_chapter_computes_live(tmp_path, monkeypatch):
    small = {"overrides": SMALL_DRAWN, "n_permutations": 199}
    monkeypatch.setattr(record, "RUNS", {"drawn": small})
    monkeypatch.setattr(record, "chapter_names", lambda: ["02_dia", "07_sensitivity"])
    assert main(["record", "--data", "data", "--out", str(tmp_path / "out")]) == 0

    chapter = read_chapter("07_sensitivity")
    chapter.cells.append(new_code_cell(f"counts.to_csv({str(tmp_path / 'live.csv')!r}, index=False)"))
    list(execute([Job("live", chapter, Parameters(**small).model_dump())]))
    monkeypatch.setattr(recorded, "RECORDED", tmp_path / "out")
    live = pd.read_csv(tmp_path / "live.csv").assign(data="drawn", relabelled=False)
    pd.testing.assert_frame_equal(recorded.recorded_table("thresholds"), live)
    assert recorded.provenance()["tables"] == {"thresholds": "07_sensitivity"}


def test_a_users_file_is_refused_before_the_data_is_read(tmp_path, monkeypatch, capsys):
    (tmp_path / recorded.PROVENANCE).write_text("mine")
    monkeypatch.setattr(Study, "check", lambda _: pytest.fail("the work began"))
    assert main(["record", "--data", "data", "--out", str(tmp_path)]) == 1
    assert recorded.PROVENANCE in capsys.readouterr().err
    assert (tmp_path / recorded.PROVENANCE).read_text() == "mine"


def test_each_chapter_of_the_paper_and_the_doubts_has_committed_results_from_a_clean_commit():
    made = recorded.provenance()
    assert set(made["tables"].values()) >= set(chapter_names()[4:13])
    assert not recorded.provenance("planted")["commit"].endswith("dirty")
    assert made["runs"].keys() == record.RUNS.keys() and not made["commit"].endswith("dirty")
