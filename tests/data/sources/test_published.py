"""Published files, under their real checksums, against copies that were prepared independently."""

import itertools

import pytest
from PIL import ImageEnhance

from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.run import Study
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.data.sources import crema_d, downloads, models, portraits


def published(source, real_faces):
    """The path of each of the source's files that is among the samples."""
    folders = list((real_faces / "published").iterdir())
    return {
        file.name: path
        for file in source.files
        for path in [*(f / file.name for f in folders), real_faces / "models" / file.name.split("/")[-1]]
        if path.is_file()
    }


def contents(paths):
    return {name: path.read_bytes() for name, path in paths.items()}


def test_lfw_equals_the_reference_after_an_interruption_and_a_corrupted_file(
    server, get, data, real_faces, monkeypatch
):
    samples = published(portraits.LFW_SMILE, real_faces)
    whole, _ = portraits.lfw_labels({file.name: samples.get(file.name) for file in portraits.LFW_SMILE.files})
    reference = real_faces / "lfw_smile"
    assert whole.to_csv(index=False, lineterminator="\n") == (reference / "labels.csv").read_text()

    server.offer_published(portraits.LFW_SMILE, contents(samples))
    photos = sorted(name for name in samples if name.startswith("images/"))
    server.cut_at["label/male_names.txt"] = 1 << 17
    server.files[photos[-1]] = server.files[photos[-1]][::-1]
    # With one connection the two faults are met in order.
    monkeypatch.setattr(downloads, "CONNECTIONS", 1)
    assert "connection was lost" in get("lfw_smile", status=1)
    server.cut_at.clear()
    assert f"{photos[-1]} sent a file with the wrong checksum" in get("lfw_smile", status=1)
    server.files |= contents(samples)
    get("lfw_smile")

    # The sample is numbered among itself, so its pictures have other names than in the whole set.
    prepared = read_dataset(data / "lfw_smile").table
    assert len(prepared) == len(photos) == 12
    for number, photo in enumerate(photos, 1):
        picture = data / "lfw_smile" / "images" / f"{number:04d}.jpg"
        assert picture.read_bytes() == (reference / whole.loc[photo, "path"]).read_bytes()
    labels = ["expression", "gender"]
    assert prepared[labels].to_numpy().tolist() == whole.loc[photos, labels].to_numpy().tolist()


def test_london_equals_the_reference(server, get, data, real_faces, monkeypatch):
    samples, reference = published(portraits.LONDON, real_faces), real_faces / "london"
    whole = portraits.london_labels(samples["data-raw/london_info.csv"])
    assert whole.to_csv(index=False, lineterminator="\n") == (reference / "labels.csv").read_text()
    names = {file.name for file in portraits.LONDON.files}
    for person in whole["subject"]:
        assert {f"inst/neutral_front/{person}_03.{kind}" for kind in ("jpg", "tem")} <= names
        assert f"inst/smiling_front/{person}_08.jpg" in names

    monkeypatch.setattr(portraits, "london_labels", lambda _: whole[whole["subject"].isin(["001", "004"])])
    server.offer_published(portraits.LONDON, contents(samples))
    get("london")
    pictures = list((data / "london" / "images").iterdir())
    assert len(pictures) == 4
    assert all(path.read_bytes() == (reference / "images" / path.name).read_bytes() for path in pictures)


def test_omi_equals_the_reference(server, get, data, real_faces, monkeypatch):
    folder, reference = real_faces / "omi_published", real_faces / "omi"
    whole = portraits.omi_labels(folder / "attribute_means.csv")
    assert whole.to_csv(index=False, lineterminator="\n") == (reference / "labels.csv").read_text()
    assert {file.name for file in portraits.OMI.files} == {*whole.index, "attribute_means.csv"}

    samples = {file.name: folder / file.name for file in portraits.OMI.files if (folder / file.name).exists()}
    monkeypatch.setattr(portraits, "omi_labels", lambda _: whole[whole.index.isin(samples)])
    server.offer_published(portraits.OMI, contents(samples))
    assert "generated" in get("omi")
    pictures = list((data / "omi" / "images").iterdir())
    assert len(pictures) == 3
    assert all(path.read_bytes() == (reference / "images" / path.name).read_bytes() for path in pictures)


def test_the_models_are_their_makers_files(server, get, data, real_faces):
    for source in models.MINI_XCEPTION, models.BIG_XCEPTION, models.YUNET:
        server.offer_published(source, contents(published(source, real_faces)))
        get(source.name)
        assert (data / source.outputs[-1]).read_bytes() == (real_faces / source.outputs[-1]).read_bytes()


def test_crema_d_gives_a_face_for_each_clip(server, get, data, real_faces):
    pytest.importorskip("cv2")
    server.offer_published(crema_d.SOURCE, contents(published(crema_d.SOURCE, real_faces)))
    get("crema-d")
    faces = read_dataset(data / "crema-d")
    assert faces.table["expression"].tolist() == [
        "anger",
        "disgust",
        "fear",
        "happiness",
        "neutral",
        "sadness",
    ]
    assert faces.table.drop(columns=["path", "expression"]).drop_duplicates().to_dict("records") == [
        {"gender": "male", "race": "caucasian", "ethnicity": "not hispanic", "age": "51", "subject": "1001"}
    ]
    assert "Of 6 images, 6 had one face" in " ".join(faces.notes)


def test_broken_clips_are_named(server, get, real_faces):
    pytest.importorskip("cv2")
    files = contents(published(crema_d.SOURCE, real_faces))
    files["VideoFlash/1076_MTI_SAD_XX.flv"] = files["VideoFlash/1001_DFA_SAD_XX.flv"]
    files["VideoFlash/1001_DFA_SAD_XX.flv"] = b"not a clip"
    server.offer(crema_d.SOURCE, files)
    assert "Left out 2 broken clips: 1001_DFA_SAD_XX, 1076_MTI_SAD_XX." in get("crema-d")


def test_the_study_gives_all_actors_the_probes_groups(tmp_path, real_faces, monkeypatch):
    """Every actor's labels go through the recipe, with one real clip standing in for each one's own."""
    pytest.importorskip("cv2")
    samples = published(crema_d.SOURCE, real_faces)
    frame = crema_d.middle_frame(samples["VideoFlash/1001_DFA_HAP_XX.flv"]).resize((96, 72))
    # Exact copies would be one subject, so each stand-in is a little brighter than the last.
    factors = itertools.count(0.7, 0.005)
    monkeypatch.setattr(
        crema_d, "middle_frame", lambda _: ImageEnhance.Brightness(frame).enhance(next(factors))
    )
    clips = {file.name: None for file in crema_d.SOURCE.files if "_DFA_HAP" in file.name}
    (tmp_path / "crema-d").mkdir()
    crema_d.prepare(clips | samples, tmp_path / "crema-d")
    (tmp_path / "fairface").symlink_to(real_faces / "fairface")
    sets = Study(Parameters(study="crema-d", data=str(tmp_path))).sets
    for attribute in sets.attributes:
        assert set(sets.test.table[attribute].dropna()) == set(
            sets.probes["fairface"].table[attribute].dropna()
        )
    actors = sets.test.table.drop_duplicates("subject")
    assert actors["gender"].value_counts().to_dict() == {"male": 48, "female": 43}
    assert actors["race"].value_counts().to_dict() == {"white": 61, "black": 22, "asian": 7}
    assert actors["age"].value_counts().to_dict() == {"20-29": 34, "30-49": 39, "50+": 18}
