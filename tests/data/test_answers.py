import datetime

import pandas as pd
import pytest

from fairfer_lib._utils.errors import InputError
from fairfer_lib.data.answers import image_names, read_answers, sheet_rows, write_sheet

NAMES = ["a/Ann.jpg", "=1+1.jpg", "0012", "a/é, b.png", "unasked.jpg"]
GIVEN = {"gender": ["female", "cannot tell", "male", None], "age": ["4-19", "70+", None, None]}
EXPECTED = [["female", "4-19"], ["cannot tell", "70+"], ["male", ""], ["", ""], ["", ""]]


def images(root="/home/ann/faces", names=NAMES):
    return pd.DataFrame({"path": [f"{root}/{name}" for name in names], "prediction": "fear"})


def cells(answers):
    return answers.fillna("").to_numpy().tolist()


@pytest.fixture
def sheet(tmp_path):
    write_sheet(tmp_path / "sheet.csv", sheet_rows(images(), range(4), list(GIVEN)).assign(**GIVEN))
    return pd.read_csv(tmp_path / "sheet.csv", dtype=str)


@pytest.fixture
def read(tmp_path):
    def read(*sheets, test=None, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(sheets))]
        for rows, path in zip(sheets, paths, strict=True):
            rows.to_csv(path, index=False)
        return read_answers(paths, images() if test is None else test, **options)

    return read


def test_a_sheet_holds_relative_names_that_no_spreadsheet_changes(sheet, tmp_path):
    assert list(sheet) == ["face", "image", "gender", "age", "format_version"]
    assert sheet["image"].tolist() == ["a/Ann.jpg", "./=1+1.jpg", "./0012", "a/é, b.png"]
    with pytest.raises(InputError, match="prediction"):
        write_sheet(tmp_path / "leak.csv", sheet.assign(prediction="fear"))


def test_version_1_opens_after_the_data_have_moved(tmp_path):
    (tmp_path / "s.csv").write_text("face,image,hair,format_version\n1,./0012,'=x,1\n2,a/Ann.jpg,,1\n")
    answers = read_answers(tmp_path / "s.csv", images("/mnt/moved").set_axis(list("abcde")))
    assert answers["hair"].dropna().to_dict() == {"c": "=x"}
    assert answers.attrs["notes"] == ("s.csv: 1 of 2 rows still blank.",)


def test_a_sheet_survives_a_spreadsheet(sheet, read, tmp_path):
    assert cells(read(sheet)) == EXPECTED
    assert cells(read(sheet[::-1].map(str.upper, na_action="ignore").rename(columns=str.title))) == EXPECTED
    sheet.replace({"4-19": "Apr-19", "cannot tell": "Can't tell"}).to_csv(tmp_path / "s.csv", sep=";")
    sheet.astype(object).replace("4-19", datetime.datetime(2026, 4, 19)).to_excel(tmp_path / "s.xlsx")
    for name in ("s.csv", "s.xlsx"):
        assert cells(read_answers([tmp_path / name], images())) == EXPECTED


def test_sheets_add_up_unless_they_conflict(sheet, read):
    assert cells(read(sheet.drop(columns="age"), sheet[:1], sheet[1:])) == EXPECTED
    with pytest.raises(InputError, match=r"Ann.jpg: female \(0.csv, row 2\) and male \(1.csv, row 2\)"):
        read(sheet, sheet.replace("female", "male"))


def test_slips_are_refused(sheet, read):
    with pytest.raises(InputError, match=r"not images of this test set.*\n  - row 2: 'b/Bob.jpg'"):
        read(sheet.replace("a/Ann.jpg", "b/Bob.jpg"))
    with pytest.raises(InputError, match=r"the answers are female, male, cannot tell:\n  - row 2: 'femal'"):
        read(sheet.replace("female", "femal"), groups={"gender": ["female", "male"]})
    with pytest.raises(InputError, match=r"format version 2.*Upgrade"):
        read(sheet.assign(format_version=2))


def test_one_splits_sheet_does_not_pass_for_anothers(read):
    train, valid = (images(f"/data/{split}/images", ["0.jpg", "1.jpg"]) for split in ("train_set", "val_set"))
    rows = sheet_rows(valid, [1], []).assign(gender="male")
    assert cells(read(rows, test=pd.concat([train, valid]))) == [[""], [""], [""], ["male"]]
    with pytest.raises(InputError, match="not images of this test set"):
        read(rows, test=train)


def test_rows_with_no_files_belong_to_their_own_table(read):
    test = pd.DataFrame({"expression": ["fear", "anger", "fear"]})
    rows = sheet_rows(test, [1], []).assign(gender="male")
    assert cells(read(rows, test=test)) == [[""], ["male"], [""]]
    with pytest.raises(InputError, match="not images of this test set"):
        read(rows, test=test[1:])


def test_two_faces_of_one_photograph_are_told_apart():
    test = images(names=["a.jpg"] * 2).assign(face_x=[0.0, 50.0], face_y=4.0, face_width=9.0, face_height=9.0)
    assert image_names(test).tolist() == ["a.jpg at 0 4", "a.jpg at 50 4"]
