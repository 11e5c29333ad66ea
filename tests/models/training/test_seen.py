"""Training pictures are known again after they were saved anew, and other pictures are not taken for them."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image

from fairfer_lib import Audit
from fairfer_lib._utils.errors import InputError
from fairfer_lib.cli import main
from fairfer_lib.companion.study.drawn import drawn_set
from fairfer_lib.data.manifest import BOX_COLUMNS, Manifest
from fairfer_lib.models.record import training_record
from fairfer_lib.models.training.recipe import Recipe
from fairfer_lib.models.training.seen import was_trained_on
from fairfer_lib.models.training.train import trained

SAVED_AGAIN = {
    "same.bmp": lambda image, path: image.save(path),
    "rough.jpg": lambda image, path: image.save(path, quality=40),
    "small.png": lambda image, path: image.resize((40, 40)).save(path),
    "large.jpg": lambda image, path: image.resize((600, 500)).save(path),
    "grey.webp": lambda image, path: image.convert("L").save(path),
}


@pytest.fixture
def faces():
    """Drawn faces, which are more like each other than photographs are."""
    return Manifest(drawn_set("seen", 120).table[["path", "expression", "ears"]])


@pytest.fixture
def learnt(faces):
    recipe = Recipe(architecture="test_resnet", pretrained=False, input={"size": 32}, epochs=1)
    return trained(faces.select(range(60)), recipe)


def with_copies(faces, folder):
    """Five training faces saved again, and then the 60 unseen ones."""
    table = faces.table.iloc[[*range(5), *range(60, 120)]].reset_index(drop=True)
    for row, (name, save) in enumerate(SAVED_AGAIN.items()):
        save(Image.open(table["path"][row]), folder / name)
        table.loc[row, "path"] = str(folder / name)
    return table


def test_copies_are_left_out_of_an_audit_of_the_images_or_of_their_table(faces, learnt, tmp_path):
    with_copies(faces, tmp_path).to_csv(labels := tmp_path / "test.csv", index=False)
    model_file, stored = learnt.checkpoint.with_name("model.yml"), tmp_path / "test.parquet"
    assert main(["embed", str(labels), "--model", str(model_file), "--out", str(stored)]) == 0
    for audit in Audit(labels, model=model_file, attributes=["ears"]), Audit(stored, attributes=["ears"]):
        assert audit.test.table["path"].tolist() == faces.table["path"][60:].tolist()
        assert "Left out 5 test images that the model was trained on." in audit.test.notes

    pd.read_csv(labels)[:8].to_csv(labels, index=False)
    with pytest.raises(InputError, match="trained on 5 of the 8 test images"):
        Audit(labels, model=model_file, attributes=["ears"])


def test_a_file_that_changes_is_looked_at_again(faces, learnt, tmp_path):
    test = Manifest(pd.DataFrame({"path": [str(tmp_path / "face.jpg")]}))
    for row, expected in (0, True), (70, False), (1, True):
        Image.open(faces.table["path"][row]).save(tmp_path / "face.jpg")
        assert was_trained_on(test, learnt).tolist() == [expected]


def test_a_face_is_known_within_its_box_and_blank_or_damaged_files_match_nothing(faces, learnt, tmp_path):
    first, second = (Image.open(faces.table["path"][row]) for row in (0, 70))
    both = Image.new("RGB", (2 * first.width, first.height))
    both.paste(first)
    both.paste(second, (first.width, 0))
    both.save(tmp_path / "both.png")
    Image.new("L", (50, 50), 77).save(tmp_path / "blank.png")
    (tmp_path / "damaged.png").write_text("not a picture")
    names = "both", "both", "blank", "damaged", "absent"
    table = pd.DataFrame([[left, 0, *first.size] for left in (0, first.width)], columns=BOX_COLUMNS)
    table = table.reindex(range(5)).assign(path=[str(tmp_path / f"{name}.png") for name in names])
    assert was_trained_on(Manifest(table), learnt).tolist() == [True, False, False, False, False]


def test_weights_that_list_only_their_files_still_have_those_left_out(faces, learnt):
    record = training_record(learnt.checkpoint)
    del record["perceptual_hashes"]
    weights = safetensors.numpy.load(learnt.checkpoint.read_bytes())
    safetensors.numpy.save_file(weights, learnt.checkpoint, {"fairfer": json.dumps(record)})
    assert np.flatnonzero(was_trained_on(faces, learnt)).tolist() == list(range(60))
