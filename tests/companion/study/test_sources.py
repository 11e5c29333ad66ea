"""Which of a set's images a study takes, and the labels that models give them."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import yaml

from fairfer_lib._utils.errors import InputError
from fairfer_lib.companion.study.drawn import drawn_set
from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.run import Study

LABELLER = {"model": "tiny.yml", "probe": "zoo", "size": 24}


@pytest.fixture
def faces():
    faces = drawn_set("sources", 140).table[["path", "expression", "ears"]]
    return faces.assign(subject=faces.index // 4)


@pytest.fixture
def study(tmp_path, faces):
    def opened(table=faces, options=None, **keys):
        table.to_csv(tmp_path / "test.csv", index=False)
        drawn_set("zoo", 90).table[["path", "ears"]].to_csv(tmp_path / "zoo.csv", index=False)
        torch.manual_seed(0)
        torch.save(timm.create_model("test_resnet", num_classes=2).state_dict(), tmp_path / "tiny.pt")
        model = {"architecture": "test_resnet", "checkpoint": "tiny.pt", "classes": ["happy", "sad"]}
        (tmp_path / "tiny.yml").write_text(
            yaml.safe_dump(model | {"input": {"size": 32, "mean": 0, "std": 1}})
        )
        sets = {"test": {"path": "test.csv", **(options or {})}, "probes": {"zoo": {"path": "zoo.csv"}}}
        values = sets | {"attributes": {"ears": {}}, "model": "tiny.yml"} | keys
        (tmp_path / "study.yml").write_text(yaml.safe_dump(values))
        return Study(Parameters(study=str(tmp_path / "study.yml"), data=str(tmp_path)))

    return opened


@pytest.mark.parametrize(("per", "count"), [(None, 3), ("expression", 21), ("subject", 105)])
def test_first_keeps_that_many_and_says_so(study, faces, per, count):
    test = study(options={"first": 3, "per": per}).images("test")
    assert test.table["path"].tolist() == (faces.groupby(per) if per else faces).head(3)["path"].tolist()
    assert f"The study uses {count} of the set's 140 images." in test.notes


def test_faces_with_no_subject_are_not_taken_for_one_person(study, faces):
    faces["subject"] = faces["subject"].astype("Int64").mask(faces.index >= 8)
    test = study(faces, {"first": 1, "per": "subject"}).images("test")
    assert test.table["path"].tolist() == faces["path"][[0, 4, *range(8, 140)]].tolist()


def test_per_alone_is_refused(study):
    with pytest.raises(InputError, match="'per' needs 'first'"):
        study(options={"per": "subject"})


def test_the_zero_shot_model_keeps_its_files_input_with_each_set_of_prompts(study, tmp_path):
    model = {"transformers": "a/b", "input": {"greyscale": True}, "prompts": {"angry": "x", "sad": "y"}}
    (tmp_path / "clip.yml").write_text(yaml.safe_dump(model))
    prompts = [{"happy": "a smile", "neutral": "a frown"}]
    (prompted,) = study(zero_shot={"model": "clip.yml", "prompts": prompts}).prompted().values()
    assert prompted.input.greyscale and prompted.transformers == "a/b"
    assert dict(zip(prompted.classes, prompted.prompts, strict=True)) == prompts[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_only_reads_checksums_and_refuses_a_set_that_lacks_an_image(study, faces, tmp_path, encoding):
    wanted = faces["path"][::10].tolist()
    lines = [f"{hashlib.sha256(Path(path).read_bytes()).hexdigest().upper()}  a name" for path in wanted]
    (tmp_path / "list.txt").write_text("\r\n".join([*lines[::-1], ""]), encoding=encoding)
    assert study(options={"only": "list.txt"}).images("test").table["path"].tolist() == wanted
    with pytest.raises(InputError, match="lacks 1 image of the 14"):
        study(faces[1:], {"only": "list.txt"}).check()
    for text, cause in ("0.png\n", "must start with a checksum"), ("\n", "lists no image"):
        (tmp_path / "list.txt").write_text(text)
        with pytest.raises(InputError, match=cause):
            study(options={"only": "list.txt"}).check()


def test_the_labeller_fills_in_missing_groups_and_replaces_others_only_on_request(study, faces):
    faces.loc[0, "ears"] = None
    own = study(faces, labeller=LABELLER)
    guessed = own.labeller_groups()["ears"]
    assert (
        own.model_labelled == []
        and own.images("test").table["ears"][1:].tolist() == faces["ears"][1:].tolist()
    )
    assert guessed[1:].tolist() != faces["ears"][1:].tolist()

    filled = study(faces.drop(columns="ears"), labeller=LABELLER)
    assert filled.images("test").table["ears"].tolist() == guessed.tolist()
    assert "Its ears groups are model-labelled." in filled.images("test").notes
    assert filled.labeller_groups().empty

    replaced = study(faces, labeller=LABELLER | {"relabel": True}).images("test").table["ears"]
    assert pd.isna(replaced[0]) and replaced[1:].tolist() == guessed[1:].tolist()


def test_a_model_supplies_expressions_but_never_replaces_a_sets_own(study, faces, tmp_path):
    """The model is a ruler: it says "happy" of the faces whose first embedding value is above the median."""
    values = study().audit().test.embeddings[:, 0]
    weights = torch.load(tmp_path / "tiny.pt")
    weights["fc.weight"].zero_()[0, 0], weights["fc.bias"][:] = 1, torch.tensor([0, np.median(values)])
    keys = {"expression_model": "ruler.yml", "predictions": {"happy": "smile", "otherwise": "other"}}
    torch.save(weights, tmp_path / "ruler.pt")
    (tmp_path / "ruler.yml").write_text((tmp_path / "tiny.yml").read_text().replace("tiny.pt", "ruler.pt"))
    test = study(faces.drop(columns="expression"), **keys).images("test")
    assert (test.table["expression"] == "smile").tolist() == (values > np.median(values)).tolist()
    assert "Its expressions are model-labelled" in " ".join(test.notes)
    with pytest.raises(InputError, match="has expressions of its own"):
        study(**keys).check()
