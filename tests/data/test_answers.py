import datetime
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairfer_lib._utils.errors import InputError
from fairfer_lib.data.answers import blank_sheet, open_sheets, read_answers
from fairfer_lib.data.manifest import EmbeddingTable, Manifest

NAMES = ["a/Ann.jpg", "=1+1.jpg", "0012", "a/é, b.png", "unasked.jpg"]
QUESTIONS = {"gender": ["female", "male"], "age": ["4-19", "70+"]}
GIVEN = {"gender": ["female", "cannot tell", "male", None], "age": ["4-19", "70+", None, None]}
EXPECTED = [["female", "4-19"], ["cannot tell", "70+"], ["male", ""], ["", ""], ["", ""]]


def images(root="/faces", names=NAMES):
    paths = [f"{root}/{name}" for name in names]
    return Manifest(pd.DataFrame({"path": paths, "expression": "fear", "prediction": "fear"}))


def asking(test, rows, number=1, **answers):
    return blank_sheet(test, rows, {name: QUESTIONS[name] for name in answers}, number, "m1").assign(
        **answers
    )


def cells(answers):
    return answers.labels.fillna("").to_numpy().tolist()


@pytest.fixture
def sheet():
    return asking(images(), range(4), **GIVEN).astype("string").astype(object)


@pytest.fixture
def read(tmp_path):
    def read(*sheets, test=None, groups=QUESTIONS):
        paths = [tmp_path / f"{number}.csv" for number in range(len(sheets))]
        for rows, path in zip(sheets, paths, strict=True):
            rows.to_csv(path, index=False)
        return read_answers(open_sheets(paths), images() if test is None else test, groups)

    return read


def test_a_sheet_holds_relative_names_that_no_spreadsheet_changes_and_no_prediction(sheet):
    assert sheet["image"].tolist() == ["a/Ann.jpg", "./=1+1.jpg", "./0012", "a/é, b.png"]
    assert "fear" not in sheet.to_csv() and sheet["face_check"].is_unique
    with pytest.raises(InputError, match="cannot ask about image"):
        blank_sheet(images(), [0], {"image": ["a", "b"]}, 1, "m1")


def test_a_sheet_survives_a_spreadsheet_and_a_move(sheet, read, tmp_path):
    assert cells(read(sheet, test=images("/moved"))) == EXPECTED
    assert cells(read(sheet[::-1].map(str.upper, na_action="ignore").rename(columns=str.title))) == EXPECTED
    sheet.replace({"4-19": "Apr-19", "cannot tell": "Can't tell"}).to_csv(tmp_path / "s.csv", sep=";")
    sheet.replace("4-19", datetime.datetime(2026, 4, 19)).to_excel(tmp_path / "s.xlsx")
    for name in ("s.csv", "s.xlsx"):
        answers = read_answers(open_sheets(tmp_path / name), images(), QUESTIONS)
        assert cells(answers) == EXPECTED and answers.rounds["gender"].tolist() == [1, 1, 1, 0, 0]
        assert f"{name}: age is still blank in 2 of 4 rows." in answers.notes


def test_sheets_add_up_unless_they_conflict(sheet, read):
    assert cells(read(sheet.drop(columns="age"), sheet[:1], sheet[1:])) == EXPECTED
    with pytest.raises(InputError, match=r"Ann.jpg: female \(0.csv, row 2\) and male \(1.csv, row 2\)"):
        read(sheet, sheet.replace("female", "male"))


def test_slips_are_refused(sheet, read):
    with pytest.raises(InputError, match=r"not images of this test set.*\n  - row 2: 'b/Bob.jpg'"):
        read(sheet.replace("a/Ann.jpg", "b/Bob.jpg"))
    with pytest.raises(InputError, match=r"the answers are female, male, cannot tell:\n  - row 2: 'femal'"):
        read(sheet.replace("female", "femal"))
    with pytest.raises(InputError, match=r"format version 4.*Upgrade"):
        read(sheet.assign(format_version=4))
    with pytest.raises(InputError, match="this is no round"):
        read(sheet.assign(label_round="first"))


def test_only_chosen_faces_have_a_round(read):
    first, second = (asking(images(), [row], row + 1, gender="male") for row in (0, 1))
    added, own = (pd.DataFrame({"image": [name], "gender": "female"}) for name in NAMES[3:])
    answers = read(pd.concat([second, added]), own, first)
    assert answers.rounds["gender"].tolist() == [1, 2, 0, 0, 0]
    assert answers.labels["gender"].fillna("").tolist() == ["male", "male", "", "female", "female"]


def test_a_skipped_face_is_missing_for_a_reason_and_one_not_yet_reached_is_not(read):
    sheet = asking(images(), range(4), gender=["male", None, "male", None])
    answers = read(sheet[::-1])
    assert cells(answers) == [["male"], ["cannot tell"], ["male"], [""], [""]]
    assert answers.rounds["gender"].tolist() == [1, 1, 1, 0, 0] and "skipped in row 4" in answers.notes[0]
    assert cells(read(sheet, sheet[1:2].assign(gender="female")))[1] == ["female"]


def test_a_round_with_rows_deleted_is_not_known_to_be_random(read):
    answers = read(asking(images(), range(4), gender="male").drop(index=1))
    assert cells(answers) == [["male"], [""], ["male"], ["male"], [""]]
    assert not answers.rounds["gender"].any() and "deleted after face 1" in answers.notes[0]


def test_one_splits_sheet_does_not_pass_for_anothers(read):
    train, valid = (images(f"/data/{split}/images", ["0.jpg", "1.jpg"]) for split in ("train_set", "val_set"))
    rows, both = asking(valid, [1], gender="male"), pd.concat([train.table, valid.table], ignore_index=True)
    assert cells(read(rows, test=Manifest(both))) == [[""], [""], [""], ["male"]]
    with pytest.raises(InputError, match="not images of this test set"):
        read(rows, test=train)


def test_answers_follow_the_pictures_and_not_their_names(read, tmp_path):
    for folder in "ours", "theirs":
        (tmp_path / folder).mkdir()
        for name in "0.jpg", "1.jpg":
            (tmp_path / folder / name).write_text(folder + name)
    shutil.copytree(tmp_path / "ours", tmp_path / "copy")
    ours, theirs, copy, absent = (
        images(tmp_path / folder, ["0.jpg", "1.jpg"]) for folder in ("ours", "theirs", "copy", "absent")
    )
    rows = asking(ours, [1], gender="male")
    another_model = replace(copy, table=copy.table.assign(prediction="anger"))
    assert cells(read(rows, test=another_model)) == cells(read(rows, test=absent)) == [[""], ["male"]]
    with pytest.raises(InputError, match="another test set whose files have the same names"):
        read(rows, test=theirs)
    with pytest.raises(InputError, match="expression and prediction that they were labelled with"):
        read(rows, test=replace(absent, table=absent.table.assign(prediction="anger")))
    trusted = read(rows.drop(columns="face_check"), test=theirs)
    assert cells(trusted) == [[""], ["male"]] and "1 face by name alone" in trusted.notes[0]


@pytest.mark.parametrize("embedded", [True, False])
def test_rows_with_no_files_must_keep_their_order(read, embedded):
    table = pd.DataFrame({"expression": ["fear", "fear", "anger"], "prediction": ["fear", "anger", "anger"]})
    test = (
        EmbeddingTable(table.assign(prediction="fear"), embeddings=np.eye(3)) if embedded else Manifest(table)
    )
    rows = asking(test, [1], gender="male")
    assert cells(read(rows, test=test)) == [[""], ["male"], [""]]
    for order in [1, 0, 2], [2, 1, 0]:
        with pytest.raises(InputError, match="rows were reordered"):
            read(rows, test=test.select(order))


def test_two_faces_of_one_photograph_are_told_apart(read):
    table = images(names=["a.jpg"] * 2).table
    test = Manifest(table.assign(face_x=[0.0, 50.0], face_y=4.0, face_width=9.0, face_height=9.0))
    assert cells(read(asking(test, [1, 0], gender=["male", "female"]), test=test)) == [["female"], ["male"]]
