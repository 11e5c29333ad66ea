"""The embedding cache: nothing stale, nothing lost."""

import errno
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import fairfer_lib
from fairfer_lib._utils.errors import InputError
from fairfer_lib.cli import main
from fairfer_lib.data.embedding_table import read_embedding_table
from fairfer_lib.data.manifest import BOX_COLUMNS, Manifest
from fairfer_lib.models.cache import store
from fairfer_lib.models.cache.cards import installed_versions
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import Input


def listing(*paths):
    return Manifest(pd.DataFrame({"path": list(map(str, paths))}))


def damage(shard):
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 0xFF
    shard.write_bytes(content)


def test_a_second_call_is_silent_and_computes_nothing(images, spec, computed, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    first = embed(images, spec)
    assert "48/48" in capsys.readouterr().err
    second = embed(images, spec)
    assert capsys.readouterr() == ("", "")
    assert sum(computed) == 48
    assert second.provenance == first.provenance
    assert second.table.equals(first.table)
    np.testing.assert_array_equal(second.embeddings, first.embeddings)


def test_copies_are_found_by_content(images, spec, computed, tmp_path):
    paths = images.table["path"]
    (tmp_path / "copy.png").write_bytes(Path(paths[5]).read_bytes())
    whole = embed(images, spec)
    part = embed(listing(paths[5], paths[2], tmp_path / "copy.png"), spec)
    assert sum(computed) == 48
    np.testing.assert_array_equal(part.embeddings, whole.embeddings[[5, 2, 5]])


def test_a_changed_image_alone_is_embedded_again(images, spec, computed):
    before = embed(images, spec)
    Image.new("RGB", (36, 40), "teal").save(images.table["path"][7])
    after = embed(images, spec)
    assert computed == [48, 1]
    assert np.flatnonzero((before.embeddings != after.embeddings).any(axis=1)).tolist() == [7]
    assert before.provenance["images"] != after.provenance["images"]


@pytest.mark.parametrize(
    "change",
    [
        {"size": 40},
        {"greyscale": True},
        {"mean": 0},
        {"std": 1},
        {"bgr": True},
        {"pad": True},
        {"interpolation": "bicubic"},
        {},
    ],
)
def test_changed_preprocessing_or_weights_are_another_model(images, spec, model, change):
    before = embed(images, spec)
    if not change:
        model.bn1.bias.data += 1
        torch.save(model.state_dict(), spec.checkpoint)
    after = embed(images, spec.model_copy(update={"input": Input(**spec.input.model_dump() | change)}))
    assert after.provenance["model"] != before.provenance["model"]
    assert not np.allclose(after.embeddings, before.embeddings)


def test_renamed_classes_reuse_the_embeddings(images, spec, computed):
    before = embed(images, spec).table["prediction"]
    groups = spec.model_copy(update={"classes": ("Sad", "Happy", "White"), "target": "home"})
    renamed = before.map({"anger": "Sad", "happiness": "Happy", "sadness": "White"})
    assert embed(images, groups).table["prediction"].tolist() == renamed.tolist()
    assert sum(computed) == 48


def test_predictions_appear_once_classes_are_named(images, spec):
    assert "prediction" not in embed(images, spec.model_copy(update={"classes": None})).table
    assert embed(images, spec).table["prediction"].nunique() == 3


def test_the_crop_follows_the_face_box(images, spec, tmp_path):
    path = images.table["path"][0]
    boxed = listing(path, path)
    boxed.table[BOX_COLUMNS] = [[4, 8, 20, 24], [np.nan] * 4]
    cuts = [(4, 8, 24, 32), (0, 0, 36, 40), (9, 14, 19, 26), (9, 10, 27, 30)]
    for number, cut in enumerate(cuts):
        Image.open(path).crop(cut).save(tmp_path / f"{number}.png")
    expected = embed(listing(*(tmp_path / f"{number}.png" for number in range(4))), spec)
    found = [embed(boxed, spec, crop=crop) for crop in (1, 0.5)]
    np.testing.assert_allclose(np.vstack([each.embeddings for each in found]), expected.embeddings, atol=1e-6)
    assert found[1].provenance["model"] == expected.provenance["model"]


def test_image_modes_give_the_picture_as_seen(spec, tmp_path):
    levels = np.random.default_rng(0).integers(0, 256, (40, 36), np.uint8)
    grey, exif = Image.fromarray(levels), Image.Exif()
    exif[0x0112] = 6
    for mode in ("RGB", "L", "P", "RGBA", "CMYK"):
        grey.convert(mode).save(tmp_path / f"{mode}.tiff")
    Image.fromarray(levels.astype(np.uint16) * 257).save(tmp_path / "deep.tiff")
    grey.rotate(90, expand=True).save(tmp_path / "turned.PNG", exif=exif)
    embeddings = embed(listing(*tmp_path.glob("*.tiff"), tmp_path / "turned.PNG"), spec).embeddings
    np.testing.assert_allclose(embeddings, embeddings[[0] * 7], atol=1e-6)


def test_damaged_images_are_listed_together_and_the_rest_is_kept(images, spec, computed):
    first, second = (Path(images.table["path"][row]) for row in (1, 8))
    originals = {path: path.read_bytes() for path in (first, second)}
    first.write_bytes(originals[first][:200])
    second.unlink()
    with pytest.raises(InputError, match=r"(?s)2 images.*1\.png.*8\.png"):
        embed(images, spec)
    second.write_bytes(b"")
    with pytest.raises(InputError, match=r"(?s)2 images.*1\.png.*8\.png"):
        embed(images, spec)
    for path, content in originals.items():
        path.write_bytes(content)
    embed(images, spec)
    assert computed == [46, 2]


def test_a_damaged_shard_is_replaced(images, spec, computed, empty_cache):
    before = embed(images, spec)
    (shard,) = empty_cache.rglob("*.npz")
    damage(shard)
    for _ in range(2):
        np.testing.assert_array_equal(embed(images, spec).embeddings, before.embeddings)
    assert computed == [48, 48]


def test_a_full_disk_corrupts_nothing(images, spec, computed, empty_cache, monkeypatch):
    save, shards = np.savez, []

    def fill_up(stream, **arrays):
        shards.append(stream)
        if len(shards) == 1:
            return save(stream, **arrays)
        stream.write(b"PK half a shard")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(store, "SHARD_IMAGES", 8)
        patch.setattr(np, "savez", fill_up)
        with pytest.raises(OSError, match="No space"):
            embed(images, spec, batch_size=8)
    assert sorted(path.suffix for path in empty_cache.rglob("*.*")) == [".json", ".npz"]
    computed.clear()
    assert len(embed(images, spec)) == 48
    assert computed == [40]


KILLED_HALFWAY = """
import os, signal, sys
from fairfer_lib.cli import main
from fairfer_lib.models.cache import store

store.SHARD_IMAGES = 8
sync, written = os.fsync, []

def die_within_the_fourth_shard(descriptor):
    written.append(sync(descriptor))
    if len(written) == 5:  # The model's card is the first file.
        os.kill(os.getpid(), signal.SIGKILL)

os.fsync = die_within_the_fourth_shard
main(sys.argv[1:])
"""


def command(tmp_path, out="out.parquet"):
    files = [tmp_path / "labels.csv", "--model", tmp_path / "model.yml", "--out", tmp_path / out]
    return ["embed", *map(str, files), "--batch-size", "8"]


def test_a_killed_command_resumes(spec, computed, tmp_path, monkeypatch):
    killed = subprocess.run([sys.executable, "-c", KILLED_HALFWAY, *command(tmp_path)])
    assert killed.returncode == -signal.SIGKILL
    assert not (tmp_path / "out.parquet").exists()
    assert main(command(tmp_path)) == 0
    assert sum(computed) == 24

    monkeypatch.setenv("FAIRFER_CACHE", str(tmp_path / "another cache"))
    main(command(tmp_path, "unbroken.parquet"))
    resumed, unbroken = (read_embedding_table(tmp_path / f"{name}.parquet") for name in ("out", "unbroken"))
    np.testing.assert_array_equal(resumed.embeddings, unbroken.embeddings)
    assert resumed.table.equals(unbroken.table)


def test_the_command_overwrites_only_its_own_tables(spec, tmp_path, capsys):
    assert [main(command(tmp_path)) for _ in range(2)] == [0, 0]
    theirs = pd.DataFrame({"embedding": [[1.0]]})
    theirs.to_parquet(tmp_path / "out.parquet")
    assert main(command(tmp_path)) == 1
    assert "did not write, or that were edited" in capsys.readouterr().err
    assert len(pd.read_parquet(tmp_path / "out.parquet")) == 1


def test_cached_copied_new_and_damaged_images_can_come_in_any_order(images, spec, computed, empty_cache):
    expected = embed(images, spec).embeddings
    shutil.rmtree(empty_cache)
    for start in (0, 1):
        embed(Manifest(images.table[start::4]), spec)
    damage(next(empty_cache.rglob("*.npz")))
    computed.clear()
    order = np.random.default_rng(0).permutation([*range(48), 0, 1, 2, 2])
    shuffled = Manifest(images.table.iloc[order])
    found = embed(shuffled, spec, batch_size=5).embeddings
    assert 36 <= sum(computed) <= 38  # The copies of a new image may be embedded too.
    np.testing.assert_allclose(found, expected[order], atol=1e-5)
    assert len(np.unique(found, axis=0)) == 48
    np.testing.assert_array_equal(embed(shuffled, spec).embeddings, found)


@pytest.mark.parametrize("library", ["torch", "timm", "pillow"])
def test_an_upgraded_library_starts_the_cache_afresh(
    images, spec, computed, library, tmp_path, monkeypatch, request
):
    before = embed(images, spec)
    (record := tmp_path / "site" / f"{library}-999.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: {library}\nVersion: 999\n")
    monkeypatch.syspath_prepend(record.parent)
    installed_versions.cache_clear()  # As in a new process.
    request.addfinalizer(installed_versions.cache_clear)
    assert embed(images, spec).provenance["model"] == before.provenance["model"]
    assert sum(computed) == 96


def test_a_module_from_python_is_never_cached(images, empty_cache):
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.LeakyReLU(0.1))
    before = fairfer_lib.embed(images, module, size=4, mean=1, std=1).embeddings
    module[1].negative_slope = 0.2
    after = fairfer_lib.embed(images, module, size=4, mean=1, std=1).embeddings
    np.testing.assert_allclose(after, 2 * before, atol=1e-6)
    assert not list(empty_cache.rglob("*.*"))


@pytest.mark.parametrize("option", [{"crop": 0}, {"crop": 1.5}, {"batch_size": 0}, {"device": "abacus"}])
def test_impossible_options_are_refused(images, spec, option):
    with pytest.raises(InputError, match=str(*option.values())):
        embed(images, spec, **option)
