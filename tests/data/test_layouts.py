from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairfer_lib._utils.errors import InputError
from fairfer_lib.core.images import load_image
from fairfer_lib.data.labels import Grouping, harmonise
from fairfer_lib.data.manifest import BOX_COLUMNS
from fairfer_lib.data.readers import read_dataset
from tests import replicas

AGE_BINS = ["0-3", "4-19", "20-39", "40-69", "70+"]
FOUR_RACES = ["white", "black", "asian", "indian"]
RAFDB_RACES = ["caucasian", "african-american", "asian", "asian"]


def sources(manifest, faces):
    """The row of ``faces`` behind each row of the manifest, told from the picture itself."""
    boxes = manifest.table.reindex(columns=BOX_COLUMNS).to_numpy()
    pictures = [load_image(path, box) for path, box in zip(manifest.table["path"], boxes, strict=True)]
    numbers = [round(np.mean(picture) / 10) for picture in pictures]
    assert sorted(numbers) == list(faces.index)
    return faces.loc[numbers]


def assert_attributes(manifest, truth, races):
    assert sorted(manifest.attributes) == ["age", "gender", "race"]
    table = harmonise(manifest, "age", Grouping(bins=AGE_BINS)).table
    assert table["gender"].tolist() == [["male", "female"][code] for code in truth["gender"]]
    assert table["race"].tolist() == [races[code] for code in truth["race"]]
    assert table["age"].tolist() == [AGE_BINS[code] for code in truth["age"]]


def names(manifest):
    return [Path(path).name for path in manifest.table["path"]]


@pytest.mark.parametrize(
    ("format", "write", "splits"),
    [
        ("affectnet", replicas.write_affectnet, {"test": "valid"}),
        ("affectnet-csv", replicas.write_affectnet_csv, {"test": "valid"}),
        ("rafdb", replicas.write_rafdb, {"valid": "train"}),
        ("fer2013-csv", replicas.write_fer2013_csv, {}),
    ],
)
def test_expression_sets(faces, tmp_path, format, write, splits):
    manifest = read_dataset(write(faces, tmp_path))
    truth = sources(manifest, faces)
    assert manifest.table["expression"].tolist() == truth["expression"].tolist()
    assert manifest.table["split"].tolist() == truth["split"].replace(splits).tolist()
    assert manifest.notes == ()
    if format == "rafdb":
        assert_attributes(manifest, truth, RAFDB_RACES)
    else:
        assert manifest.attributes == []
    train = read_dataset(tmp_path, format=format, split="Training")
    assert train.table["path"].tolist() == manifest.table.query("split == 'train'")["path"].tolist()


def test_utkface(faces, tmp_path):
    manifest = read_dataset(replicas.write_utkface(faces, tmp_path))
    assert_attributes(manifest, sources(manifest, faces), FOUR_RACES)


def test_utkface_never_shifts_fields(touch):
    good = ["026_1_4_20170116174525125.jpg", "9_0_1_20170116220224657 .jpg.chip.jpg"]
    manifest = read_dataset(touch(*good, "39_1_20170116174525125.jpg.chip.jpg", f"crop_part1/{good[0]}"))
    assert manifest.table[["age", "gender", "race"]].to_numpy().tolist() == [
        ["26", "female", "other"],
        ["9", "male", "black"],
    ]
    assert "39_1_20170116174525125.jpg.chip.jpg" in manifest.notes[0]
    assert "1 image whose name also occurs" in manifest.notes[1]
    assert "1 group of identical files here, 1 with conflicting" in manifest.notes[2]


def test_fairface(faces, tmp_path):
    manifest = read_dataset(replicas.write_fairface(faces, tmp_path))
    merge = Grouping(groups={race: [] for race in FOUR_RACES} | {"asian": ["East Asian", "Southeast Asian"]})
    assert_attributes(harmonise(manifest, "race", merge), sources(manifest, faces), FOUR_RACES)
    validation = read_dataset(tmp_path, split="val")
    assert len(validation) == 13
    assert validation.table.equals(read_dataset(tmp_path / "fairface_label_val.csv").table)
    with pytest.raises(InputError, match=r"no split 'test'\. Its splits: train, valid"):
        read_dataset(tmp_path, split="test")


@pytest.mark.parametrize("release", ["affectnet", "affectnet-csv", "rafdb"])
def test_hu_labels_over_each_release(faces, tmp_path, release):
    root = getattr(replicas, f"write_{release.replace('-', '_')}")(faces, tmp_path / "images")
    if release == "rafdb":
        labels = replicas.write_hu_rafdb(faces, tmp_path / "hu")
    else:
        labels = replicas.write_hu_affectnet(faces, tmp_path / "hu", release)
    manifest = read_dataset(root, labels=labels)
    truth = sources(manifest, faces)
    assert manifest.table["expression"].tolist() == truth["expression"].tolist()
    assert manifest.table["split"].tolist() == truth["split"].tolist()
    assert_attributes(manifest, truth, RAFDB_RACES if release == "rafdb" else FOUR_RACES)
    assert len(read_dataset(root, format="hu", labels=labels, split="test")) == 6


def test_affectnet_keeps_contempt_and_notes_what_is_no_expression(faces, tmp_path):
    annotations = replicas.write_affectnet(faces, tmp_path) / "val_set" / "annotations"
    np.save(annotations / "0_exp.npy", "7")
    np.save(annotations / "1_exp.npy", 9)
    manifest = read_dataset(tmp_path, split="val_set")
    assert names(manifest)[:2] == ["0.jpg", "2.jpg"]
    assert manifest.table["expression"][0] == "contempt"
    assert "left out 1 image coded 8-10" in manifest.notes[0]
    np.save(annotations / "1_exp.npy", -1)
    with pytest.raises(InputError, match=r"1_exp\.npy"):
        read_dataset(tmp_path)


def test_rafdb_names_its_unreadable_labels(faces, tmp_path):
    replicas.write_rafdb(faces, tmp_path)
    (tmp_path / "Annotation/manual/test_0001_manu_attri.txt").write_text("1 1\n" * 5 + "0\n7\n0\n")
    with (tmp_path / "EmoLabel/list_patition_label.txt").open("a") as listing:
        listing.write("test_0099.jpg 0\n")
    with pytest.raises(InputError, match=r"test_0001_manu_attri.*\n.*row 21"):
        read_dataset(tmp_path)


def test_fer2013_is_unpacked_once_per_content(faces, tmp_path, empty_cache):
    table = replicas.write_fer2013_csv(faces[:3], tmp_path) / "fer2013.csv"
    first = Path(read_dataset(table).table["path"][0])
    written = first.stat().st_mtime_ns
    assert first.is_relative_to(empty_cache)
    assert Path(read_dataset(table).table["path"][0]).stat().st_mtime_ns == written
    first.unlink()
    assert read_dataset(table).table["path"][0] == str(first)
    table.write_text(table.read_text().replace("emotion,pixels,Usage\n0,0 ", "emotion, pixels, Usage\n0,99 "))
    assert load_image(read_dataset(table).table["path"][0]).getpixel((0, 0)) == (99, 99, 99)
    table.write_text(table.read_text().replace("0,99 ", "0,"))
    with pytest.raises(InputError, match=r"2,304 numbers.*\n  - row 2"):
        read_dataset(table)


def test_class_folders_ignore_system_files(touch):
    system = ["val/.DS_Store", "val/Sad/._b.jpg", "val/Sad/Thumbs.db", "__MACOSX/val/c.jpg"]
    root = touch("train/happy/a.JPG", "val/Sad/b.jpg", "val/Sad/c.heic", *system)
    manifest = read_dataset(root)
    assert manifest.table[["expression", "split"]].to_numpy().tolist() == [
        ["happiness", "train"],
        ["sadness", "valid"],
    ]
    assert manifest.notes == (
        "Left out 1 file of no known image type: val/Sad/c.heic.",
        "Convert HEIC photographs to JPEG or PNG to use them.",
    )
    assert names(read_dataset(root, split="validation")) == ["b.jpg"]
    assert list(read_dataset(root / "train").table) == ["path", "expression"]


def test_numbered_folders_need_an_order(touch):
    root = touch("archive/1/a.jpg", "archive/2/b.jpg")
    assert read_dataset(root, classes=["sad", "fear"]).table["expression"].tolist() == ["sadness", "fear"]
    with pytest.raises(InputError, match="Give 'classes'"):
        read_dataset(root)


def test_bare_images_have_only_paths(touch):
    manifest = read_dataset(touch("b.png", "a.jpg"))
    assert list(manifest.table) == ["path"]
    assert names(manifest) == ["a.jpg", "b.png"]


def test_exclusion_by_name_or_path(faces, tmp_path):
    root = replicas.write_affectnet(faces, tmp_path / "affectnet")
    (root / "train_set/images/0.jpg").unlink()
    (tmp_path / "skip.txt").write_text("train_set/0.jpg\r\nval_set\\images\\1.jpg\n\n2.jpg\nnowhere.jpg\n")
    manifest = read_dataset(root, exclude=tmp_path / "skip.txt")
    assert len(manifest) == 16
    assert names(manifest).count("0.jpg") == names(manifest).count("1.jpg") == 1
    assert manifest.notes == (
        "skip.txt: left out 4 listed images.",
        "skip.txt: no image here matches nowhere.jpg.",
        "skip.txt: several images match each of 2.jpg; all were left out.",
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "utk"}, "Choose from table, "),
        ({"format": "hu"}, "needs 'labels'"),
        ({"format": "fairface"}, "none of fairface_label_train.csv"),
        ({"format": "rafdb"}, "list_patition_label.txt"),
        ({"split": "test"}, "no split 'test'"),
        ({"labels": "no/such/folder"}, "No such file or folder"),
    ],
)
def test_options_that_do_not_fit_are_refused(touch, options, message):
    with pytest.raises(InputError, match=message):
        read_dataset(touch("a.jpg"), **options)


def test_real_data_sets(real_faces, reference_data):
    expected = pd.read_csv(reference_data / "expected" / "association.csv").query("expression == 'anger'")
    for name, size in {"utkface": 5997, "fairface": 5000}.items():
        probe = read_dataset(real_faces / name)
        assert len(probe) == size
        for attribute in ("gender", "race"):
            sizes = expected[(expected["probe"] == name) & (expected["attribute"] == attribute)]
            assert probe.table[attribute].value_counts().to_dict() == dict(sizes[["group", "n_probe"]].values)
    assert len(read_dataset(real_faces / "fer2013", split="test")) == 3589
    assert read_dataset(real_faces / "lfw_smile").table["subject"].nunique() == 1666
    london = read_dataset(real_faces / "london").table
    assert (london["subject"][0], london["age"].isna().sum()) == ("001", 4)
