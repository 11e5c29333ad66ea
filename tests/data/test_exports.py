"""Data sets as hubs, labelling tools and second-hand copies hand them over."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairfer_lib._utils.errors import InputError
from fairfer_lib.core.images import load_image
from fairfer_lib.data.manifest import BOX_COLUMNS
from fairfer_lib.data.readers import read_dataset
from tests import replicas

VOTES = "neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF"
# Happiness, a tie, not a face, and contempt.
BALLOTS = ["3,7,0,0,0,0,0,0,0,0", "5,5,0,0,0,0,0,0,0,0", "0,0,0,0,0,0,0,0,0,10", "2,0,0,0,0,0,0,6,2,0"]


def listed(manifest, *columns):
    rows = manifest.table.assign(path=[Path(path).name for path in manifest.table["path"]])
    return rows[["path", *columns]].fillna("").to_numpy().tolist()


def test_hub_image_folders(touch):
    root = touch("train/batch0/a.png", "test/b.png")
    (root / "train/metadata.csv").write_text("file_name,label,sex\nbatch0/a.png,Happy,F\n")
    with pytest.raises(InputError, match="in some splits, but not in test"):
        read_dataset(root)
    (root / "test/metadata.jsonl").write_text('{"file_name": "b.png", "label": "sad", "sex": null}\n')
    assert listed(read_dataset(root), "expression", "sex", "split") == [
        ["b.png", "sadness", "", "test"],
        ["a.png", "happiness", "f", "train"],
    ]
    assert listed(read_dataset(root / "train"), "expression") == [["a.png", "happiness"]]


def test_class_folders_with_a_table_beside_them(touch):
    root = touch("happy/a.png", "sad/b.png", "Unknown/c.png")
    (root / "metadata.csv").write_text("camera,year\nx,2020\n")
    manifest = read_dataset(root)
    assert listed(manifest, "expression") == [["c.png", ""], ["a.png", "happiness"], ["b.png", "sadness"]]
    assert "No labels were read from metadata.csv" in " ".join(manifest.notes)
    (root / "metadata.csv").write_text("file_name,sex\nsad/b.png,m\n")
    assert listed(read_dataset(root), "expression", "sex") == [["b.png", "sadness", "m"]]


@pytest.mark.parametrize("stored", [["a.png", "b.png"], ["../a.png", None], ["a.png", "a.png"]])
def test_hub_parquet(faces, tmp_path, empty_cache, stored):
    images = [{"bytes": Path(faces["path"][n]).read_bytes(), "path": name} for n, name in enumerate(stored)]
    table = pa.table({"image": images, "label": [1, 0], "sex": ["F", "M"]})
    pq.write_table(table, tmp_path / "bare.parquet")
    features = {"label": {"names": ["sad", "happy"], "_type": "ClassLabel"}}
    (tmp_path / "set/data").mkdir(parents=True)
    pq.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}),
        tmp_path / "set/data/test-00000-of-00001.parquet",
    )
    for manifest in (
        read_dataset(tmp_path / "set", split="test"),
        read_dataset(tmp_path / "bare.parquet", classes=["sad", "happy"]),
    ):
        rows = manifest.table
        assert rows[["expression", "sex"]].to_numpy().tolist() == [["happiness", "f"], ["sadness", "m"]]
        assert [load_image(path).getpixel((0, 0))[0] for path in rows["path"]] == [0, 10]
        assert {Path(path).parents[1] for path in rows["path"]} == {empty_cache / "hub"}


def test_hub_codes_with_no_names_are_fairfaces_or_are_pointed_out(faces, tmp_path):
    image = {"bytes": Path(faces["path"][0]).read_bytes(), "path": None}
    table = pa.table({"image": [image], "age": [8], "gender": [1], "race": [3], "service_test": [True]})
    pq.write_table(table, tmp_path / "fair.parquet")
    pq.write_table(table.drop_columns("service_test"), tmp_path / "other.parquet")
    assert read_dataset(tmp_path / "fair.parquet").table.iloc[0, 1:].tolist() == ["70+", "female", "white"]
    assert "what the numbers in 'gender' stand for" in " ".join(
        read_dataset(tmp_path / "other.parquet").notes
    )


@pytest.mark.parametrize("name", ["export.csv", "export.json"])
def test_label_studio(touch, name):
    root = touch("faces/é b (1).png", "faces/c.png", "other/c.png")
    addresses = ["/data/upload/3/0a1b2c3d-e%CC%81_b_1.png", "/data/local-files/?d=faces/c.png"]
    rows = pd.DataFrame(
        {"image": addresses, "choice": ["Happy", "Sad"], "annotation_id": [1, 2], "annotator": 1}
    )
    (root / name).write_text(rows.to_csv(index=False) if "csv" in name else rows.to_json(orient="records"))
    assert read_dataset(root / name).table.to_numpy().tolist() == [
        [str(root / "faces/é b (1).png"), "happiness"],
        [str(root / "faces/c.png"), "sadness"],
    ]
    touch("other/é b (1).png")
    with pytest.raises(InputError, match="exactly one image of each"):
        read_dataset(root / name)


def test_roboflow(touch):
    root = touch("ticks/valid/a.jpg", "ticks/valid/b.jpg", "boxes/a.jpg")
    (root / "ticks/valid/_classes.csv").write_text("filename, happy, sad\na.jpg, 0, 1\nb.jpg, 1, 1\n")
    assert listed(read_dataset(root / "ticks", split="val"), "expression") == [
        ["a.jpg", "sadness"],
        ["b.jpg", ""],
    ]
    header = "filename,width,height,class,xmin,ymin,xmax,ymax"
    (root / "boxes/_annotations.csv").write_text(f"{header}\na.jpg,99,99,Sad,10,20,40,60\n")
    boxes = read_dataset(root / "boxes")
    assert listed(boxes, "expression", *BOX_COLUMNS) == [["a.jpg", "sadness", 10, 20, 30, 40]]
    assert boxes.attributes == []


@pytest.mark.parametrize("layout", ["fairface", "fer2013_csv", "affectnet_csv", "hu"])
def test_columns_added_to_a_published_table_are_used(faces, tmp_path, layout):
    options = {"labels": replicas.write_hu_rafdb(faces, tmp_path / "hu")} if layout == "hu" else {}
    getattr(replicas, f"write_{'rafdb' if options else layout}")(faces, tmp_path)
    clean = read_dataset(tmp_path, **options)
    for path in tmp_path.rglob("*.csv"):
        pd.read_csv(path, dtype=str).assign(Hair="Curly ", subject_id="007").to_csv(path, index=False)
    added = read_dataset(tmp_path, **options)
    assert added.attributes == [*clean.attributes, "hair"]
    assert added.table[["hair", "subject"]].to_numpy().tolist() == [["curly", "007"]] * len(faces)


def test_affectnet_with_no_header_and_its_two_bad_images(faces, tmp_path):
    clean = read_dataset(replicas.write_affectnet_csv(faces, tmp_path))
    bad = [
        "2/9db2af5a1da8bd77355e8c6a655da519a899ecc42641bf254107bfc0.jpg",
        "103/29a31ebf1567693f4644c8ba3476ca9a72ee07fe67a5860d98707a0a.jpg",
    ]
    empty = tmp_path / "Manually_Annotated_Images" / bad[1]
    empty.parent.mkdir()
    empty.touch()
    rows = (tmp_path / "validation.csv").read_text().splitlines()[1:]
    (tmp_path / "validation.csv").write_text("\n".join(rows + [f"{name},0,0,9,9,1;2,1,0,0" for name in bad]))
    manifest = read_dataset(tmp_path)
    pd.testing.assert_frame_equal(manifest.table, clean.table)
    assert all(Path(name).name in manifest.notes[0] for name in bad)


def test_hu_as_their_instructions_lay_it_out(faces, tmp_path):
    replicas.write_affectnet(faces, tmp_path / "release")
    labels = replicas.write_hu_affectnet(faces, tmp_path / "AffectNet/annotations/EXPR/expr7")
    expected = listed(read_dataset(tmp_path / "release", labels=labels), "expression", "race", "split")
    for split in ("train_set", "val_set"):
        shutil.copytree(tmp_path / "release" / split / "images", tmp_path / "AffectNet/images" / split)
    for options in ({}, {"labels": labels}, {"labels": labels.parents[1]}):
        assert (
            listed(read_dataset(tmp_path / "AffectNet", **options), "expression", "race", "split") == expected
        )


def test_fer_plus_votes_over_fer2013(faces, tmp_path):
    replicas.write_fer2013_csv(faces[:4], tmp_path)
    names = ["fer0000000.png", "fer0000001.png", "", "fer0000003.png"]
    rows = [f"Training,{name},{ballot}" for name, ballot in zip(names, BALLOTS, strict=True)]
    (tmp_path / "fer2013new.csv").write_text("\n".join([f"Usage,Image name,{VOTES}", *rows]))
    assert "For those of FER+, give the path of fer2013new.csv" in read_dataset(tmp_path).notes[0]
    plus = read_dataset(tmp_path / "fer2013new.csv")
    assert listed(plus, "expression") == [["00000.png", "happiness"], ["00003.png", "contempt"]]
    assert "left out 2 images tied, unknown or not a face" in plus.notes[0]
    (tmp_path / "fer2013new.csv").write_text("\n".join([f"Usage,Image name,{VOTES}", *rows[::-1]]))
    with pytest.raises(InputError, match="in the published order"):
        read_dataset(tmp_path / "fer2013new.csv")


def test_fer_plus_folders(touch):
    root = touch(*(f"FER2013Test/fer{number}.png" for number in range(4)))
    rows = [f'fer{number}.png,"(0, 0, 48, 48)",{ballot}' for number, ballot in enumerate(BALLOTS)]
    (root / "FER2013Test/label.csv").write_text("\n".join(rows))
    expected = [["fer0.png", "happiness", "test"], ["fer3.png", "contempt", "test"]]
    assert listed(read_dataset(root), "expression", "split") == expected
    rows = [f"PrivateTest,fer{number}.png,{ballot}" for number, ballot in enumerate(BALLOTS)]
    (root / "fer2013new.csv").write_text("\n".join([f"Usage,Image name,{VOTES}", *rows]))
    assert listed(read_dataset(root), "expression", "split") == expected
    (root / "fer2013new.csv").write_text(f"Usage,Image name,{VOTES}\nOther,fer0.png,{BALLOTS[0]}")
    with pytest.raises(InputError, match="expected Training, PublicTest or PrivateTest"):
        read_dataset(root)


def test_fer_plus_folder_names_are_splits_and_not_expressions(touch):
    root = touch("FER2013Train/a.png", "FER2013Valid/b.png")
    assert read_dataset(root).table.drop(columns="path").to_dict("list") == {"split": ["train", "valid"]}
