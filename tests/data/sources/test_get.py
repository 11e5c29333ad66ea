"""The command, against a local server that holds made-up files."""

import io
import random
import sys
import tarfile
import zipfile

import pooch
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from fairfer_lib.data.readers import read_dataset
from fairfer_lib.data.sources import crema_d, downloads, models, packed, portraits
from fairfer_lib.data.sources.get import SOURCES

WEIGHTS = random.Random(0).randbytes(300_000)
DETECTOR = models.YUNET.files[0].name
CROP = "25_1_2_20170101120000001.jpg.chip.jpg"


def jpeg(level, side=16):
    Image.new("L", (side, side), level).save(stream := io.BytesIO(), "JPEG")
    return stream.getvalue()


def zipped(contents):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return stream.getvalue()


def write_tar(path, contents):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in contents.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
                archive.addfile(entry)
            else:
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return path


def files_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("[!.]*") if p.is_file())


LFW = {
    "lab-6/data/smile/our-smile-list.txt": b"Ab_Cd_0002.ppm\nAZ_0001.ppm\nBoth_0001.ppm\nNo_Photo_0001.ppm\n",
    "lab-6/data/smile/our-non-smile-list.txt": b"Ab_Cd_0001.ppm\n",
    "label/female_names.txt": b"AZ_0001.jpg\r\nBoth_0001.jpg\r\nNo_Photo_0001.jpg\r\n",
    "label/male_names.txt": b"Ab_Cd_0001.jpg\r\nAb_Cd_0002.jpg\r\nBoth_0001.jpg\r\n",
    "images/AZ_0001.jpg": jpeg(10),
    "images/Ab_Cd_0001.jpg": jpeg(20),
    "images/Ab_Cd_0002.jpg": jpeg(30),
    "images/Both_0001.jpg": jpeg(40),
}


@pytest.fixture
def weights(server, data):
    """Where the one file of the source on offer will be put."""
    server.offer(models.YUNET, {DETECTOR: WEIGHTS})
    return data / "models" / DETECTOR


def test_the_catalogue_has_the_stated_files():
    sizes = {s.name: (len(s.files), round(sum(file.size for file in s.files) / 1e6)) for s in SOURCES}
    assert sizes["lfw_smile"] == (3892 + 4, 75) and sizes["london"] == (3 * 102 + 1, 96)
    assert sizes["crema-d"] == (91 * 6 * 2 + 2, 331) and sizes["crema-d-all"] == (7442 + 2, 2443)
    assert sizes["omi"][0] == 734 + 1 and not any(file.archive for file in portraits.OMI.files)
    assert [name for name, (count, _) in sizes.items() if not count] == ["utkface"]
    assert all(f.url.startswith("https://") and len(f.sha256) == 64 for s in SOURCES for f in s.files)
    actors, _, clip = crema_d.SOURCE.files[:3]
    repository = "CheyneyComputerScience/CREMA-D/1658cd342dff90010aa843eaeebd53610a08b1dc"
    assert actors.url == f"https://raw.githubusercontent.com/{repository}/VideoDemographics.csv"
    assert (
        clip.url == f"https://media.githubusercontent.com/media/{repository}/VideoFlash/1001_DFA_ANG_XX.flv"
    )


def test_without_a_name_it_lists_and_downloads_nothing(server, get, weights):
    assert "MIT licence" in get() and not server.asked


def test_terms_come_first_and_a_second_run_does_nothing(server, get, weights, data):
    server.offer(portraits.LFW_SMILE, LFW)
    printed = get("yunet", "LFW-smile")
    assert printed.index("Afifi") < printed.index("Preparing yunet") and "Download: 0.3 MB" in printed
    assert "Left out 2 names" in printed
    assert weights.read_bytes() == WEIGHTS
    assert (data / "lfw_smile" / "labels.csv").read_text().splitlines() == [
        "path,expression,gender,subject",
        "images/0001.jpg,smile,female,s0001",
        "images/0002.jpg,no_smile,male,s0002",
        "images/0003.jpg,smile,male,s0002",
    ]
    with Image.open(data / "lfw_smile" / "images" / "0003.jpg") as image:
        assert (image.size, image.getpixel((0, 0))) == ((112, 112), 30)
    server.asked.clear()
    assert get("yunet", "lfw_smile").count("is already in") == 2
    weights.unlink()
    get("yunet")
    assert weights.read_bytes() == WEIGHTS and not server.asked


def test_a_lost_connection_leaves_no_part_of_a_file(server, get, weights, empty_cache):
    server.cut_at[DETECTOR] = 1 << 17
    assert "connection was lost" in get("yunet", status=1) and not files_in(empty_cache)
    server.cut_at.clear()
    get("yunet")
    assert weights.read_bytes() == WEIGHTS


def test_a_host_that_limits_its_rate_is_waited_for(server, get, data):
    server.offer(portraits.LFW_SMILE, LFW)
    server.per_second = 4
    assert "asks us to wait 1 s" in get("lfw_smile")
    # Retries that did not wait would all fall in the same second, and run out.
    assert len(LFW) < len(server.asked) <= 2 * len(LFW) and len(read_dataset(data / "lfw_smile")) == 3


def test_a_long_wait_ends_when_the_command_does(server, get):
    server.offer(portraits.LFW_SMILE, LFW)
    server.files.clear()
    server.per_second, server.retry_after = 1, 1800
    assert "answered 404" in get("lfw_smile", status=1)


@pytest.mark.parametrize("archive", [zipped(dict(list(LFW.items())[1:])), b"<html>"], ids=["whole", "bad"])
def test_many_files_come_as_one_archive_and_the_rest_singly(server, get, data, monkeypatch, archive):
    monkeypatch.setattr(downloads, "MANY_FILES", 3)
    server.offer(portraits.LFW_SMILE, LFW, archive="all.zip")
    server.files["all.zip"] = archive
    get("lfw_smile")
    assert sorted(server.asked) == sorted(["all.zip", *list(LFW)[: 1 if archive.startswith(b"PK") else None]])
    assert len(read_dataset(data / "lfw_smile")) == 3


def test_a_mirror_serves_when_the_budget_is_spent(server, get, data):
    server.offer(models.YUNET, {DETECTOR: WEIGHTS}, mirror="mirror")
    server.statuses[DETECTOR], server.files["mirror"] = [403], WEIGHTS
    get("yunet")
    assert (data / "models" / DETECTOR).read_bytes() == WEIGHTS


def test_ctrl_c_keeps_the_files_that_arrived(server, get, data, monkeypatch):
    server.offer(portraits.LFW_SMILE, LFW)
    retrieve = pooch.retrieve

    def interrupted(url, *others, **options):
        if "images/" in url:
            raise KeyboardInterrupt
        retrieve(url, *others, **options)

    with monkeypatch.context() as patch:
        patch.setattr(downloads, "CONNECTIONS", 1)
        patch.setattr(pooch, "retrieve", interrupted)
        assert "resume" in get("lfw_smile", status=130) and not data.exists()
    get("lfw_smile")
    assert sorted(server.asked) == sorted(LFW)
    assert len(read_dataset(data / "lfw_smile")) == 3


@pytest.mark.parametrize("wrong", [b"?" + WEIGHTS[1:], WEIGHTS + b"more", b"<html>Sign in</html>"], ids=len)
def test_a_wrong_checksum_is_refused_and_forgotten(server, get, weights, wrong):
    server.files[DETECTOR] = wrong
    printed = get("yunet", status=1)
    assert "wrong checksum" in printed and "--from" in printed and not weights.exists()
    server.files[DETECTOR] = WEIGHTS
    get("yunet")
    assert weights.read_bytes() == WEIGHTS and server.asked == [DETECTOR] * 2


def test_a_download_that_was_damaged_on_disk_is_fetched_again(get, weights, empty_cache):
    get("yunet")
    weights.unlink()
    (stored,) = files_in(empty_cache)
    (empty_cache / stored).write_bytes(WEIGHTS[::-1])
    get("yunet")
    assert weights.read_bytes() == WEIGHTS


def test_a_dead_address_gives_the_manual_route_and_spares_the_rest(server, get, weights, data):
    server.offer(portraits.LFW_SMILE, LFW)
    del server.files["images/AZ_0001.jpg"]
    printed = get("lfw_smile", "yunet", status=1)
    assert "images/AZ_0001.jpg answered 404" in printed and portraits.LFW_SMILE.by_hand in printed
    assert weights.exists() and not (data / "lfw_smile").exists()


def test_a_busy_host_is_asked_again(server, get, weights):
    server.statuses[DETECTOR] = [429, 503]
    get("yunet")
    assert weights.read_bytes() == WEIGHTS


def test_what_the_user_brings_is_verified_and_not_downloaded(server, get, weights, data, tmp_path):
    server.offer(portraits.LFW_SMILE, LFW)
    photos = {f"repository-main/{name}": content for name, content in LFW.items() if "images/" in name}
    (tmp_path / "photos.zip").write_bytes(zipped(photos | {"repository-main/images/AZ_0001.jpg": jpeg(11)}))
    (tmp_path / "clone").mkdir()
    (tmp_path / "clone" / "male.txt").write_bytes(LFW["label/male_names.txt"])
    (tmp_path / "renamed (1).onnx").write_bytes(WEIGHTS)
    brought = [f"--from={tmp_path / name}" for name in ("photos.zip", "clone", "renamed (1).onnx")]
    assert "Took 3 files" in get("lfw_smile", "yunet", *brought)
    assert sorted(server.asked) == sorted([*list(LFW)[:3], "images/AZ_0001.jpg"])
    assert weights.read_bytes() == WEIGHTS and len(read_dataset(data / "lfw_smile")) == 3


def test_bad_requests_are_refused_before_any_download(server, get, weights, tmp_path, monkeypatch):
    server.sources.append(packed.UTKFACE)
    server.offer(crema_d.SOURCE, {"VideoDemographics.csv": b"unread"})
    monkeypatch.setitem(sys.modules, "cv2", None)
    (tmp_path / "other.onnx").write_bytes(WEIGHTS[::-1])
    for arguments, cause in {
        ("yunet", "AffectNet"): "only under an agreement",
        ("yunet", "raf-db"): "only under an agreement",
        ("yunet", "lfw"): "is unknown. Choose from yunet",
        ("yunet", "utkface"): "cannot be downloaded",
        ("yunet", "crema-d"): ".[opencv]",
        ("yunet", "--from", tmp_path / "absent"): "No such file",
        ("yunet", "--from", tmp_path / "other.onnx"): "has the right checksum",
        ("--from", tmp_path / "other.onnx"): "name what --from holds",
    }.items():
        assert cause in get(*arguments, status=1)
    assert not server.asked


def test_a_users_folder_and_edits_are_never_overwritten(server, get, weights, data):
    server.offer(portraits.LFW_SMILE, LFW)
    (data / "lfw_smile").mkdir(parents=True)
    (data / "lfw_smile" / "mine.jpg").write_text("mine")
    assert "did not write it" in get("yunet", "lfw_smile", status=1)
    assert files_in(data) == ["lfw_smile/mine.jpg"] and not server.asked
    (data / "lfw_smile" / "mine.jpg").unlink()
    get("yunet", "lfw_smile")
    for edited in weights, data / "lfw_smile" / "labels.csv":
        edited.write_text("edited")
    assert get("yunet", "lfw_smile", status=1).count("edited since") == 2
    assert weights.read_text() == (data / "lfw_smile" / "labels.csv").read_text() == "edited"


def test_utkface_comes_from_an_archive_that_cannot_write_elsewhere(server, get, weights, data, tmp_path):
    server.sources.append(packed.UTKFACE)
    contents = {
        f"UTKFace/{CROP}": jpeg(1),
        f"copy/{CROP}": jpeg(1),
        f"UTKFace/._{CROP}": b"resource fork",
        f"../../1{CROP}": jpeg(2),
        f"{tmp_path}/0{CROP}": jpeg(3),
        f"UTKFace/9{CROP}": str(tmp_path / "UTKFace.tar.gz"),
        "../outside.txt": b"text",
    }
    printed = get("utkface", "yunet", "--from", write_tar(tmp_path / "UTKFace.tar.gz", contents))
    assert "has 3 crops" in printed and "Left out 1 image" in printed and "Left out 2 other files" in printed
    assert [name for name in files_in(tmp_path) if not name.startswith(("cache/", "data/models/"))] == [
        "UTKFace.tar.gz",
        *(f"data/utkface/{first}{CROP}" for first in ("0", "1", "")),
    ]
    assert set(read_dataset(data / "utkface").table["race"]) == {"asian"}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: whole[: len(whole) // 2], "cut short"),
        (lambda whole: whole[:5000] + b"????" + whole[5004:], "damaged"),
        (lambda whole: b"<html>Quota exceeded</html>", "not a whole zip or tar"),
        (lambda whole: zipped({"part1/25_1_2_20170101120000001.jpg": jpeg(1)}), "aligned and cropped"),
    ],
)
def test_a_bad_utkface_archive_leaves_nothing(server, get, data, tmp_path, spoil, cause):
    server.sources.append(packed.UTKFACE)
    archive = write_tar(tmp_path / "UTKFace.tar.gz", {f"1{CROP}": jpeg(1), CROP: WEIGHTS})
    archive.write_bytes(spoil(archive.read_bytes()))
    assert cause in get("utkface", "--from", archive, status=1) and not data.exists()


def test_fer2013_keeps_its_two_test_sets_apart(server, get, data):
    names = [
        "train/sad/Training_1.jpg",
        "test/happy/PrivateTest_2.jpg",
        "test/happy/PublicTest_3.jpg",
        "../x",
    ]
    server.offer(packed.FER2013, {"fer2013.zip": zipped(dict.fromkeys(names, jpeg(1)))})
    assert "Left out 1 other file" in get("fer2013")
    assert files_in(data / "fer2013") == [names[1], names[0], "valid/happy/PublicTest_3.jpg"]
    assert read_dataset(data / "fer2013", split="test").table["expression"].tolist() == ["happiness"]


def test_fairface_codes_get_their_names(server, get, data):
    images = [{"bytes": jpeg(1), "path": "../1.jpg"}, {"bytes": jpeg(2), "path": None}]
    table = pa.table({"image": images, "age": [8, 0], "gender": [0, 1], "race": [0, 0]})
    pq.write_table(table, stream := io.BytesIO())
    server.offer(packed.FAIRFACE, {"validation.parquet": stream.getvalue()})
    get("fairface")
    faces = read_dataset(data / "fairface", split="valid").table
    assert faces[["gender", "race", "age"]].to_numpy().tolist() == [
        ["male", "east asian", "70+"],
        ["female", "east asian", "0-2"],
    ]
    assert (data / "fairface" / "val" / "2.jpg").read_bytes() == jpeg(2)


def test_london_is_cropped_around_the_pupils(server, get, data):
    # Pupils 100 apart at (200, 200) give the square from (55, 104) to (345, 394).
    picture = Image.new("RGB", (500, 500))
    picture.paste("white", (55, 104, 345, 394))
    picture.save(stream := io.BytesIO(), "PNG")
    contents = {
        "data-raw/london_info.csv": b"face_id,face_age,face_gender,face_eth\n007,NA,male,white\n",
        "inst/neutral_front/007_03.tem": b"3\n150.0\t200.0\n250.0\t200.0\n1.0\t1.0\n",
        "inst/neutral_front/007_03.jpg": stream.getvalue(),
        "inst/smiling_front/007_08.jpg": jpeg(0, 500),
    }
    server.offer(portraits.LONDON, contents)
    get("london")
    faces = read_dataset(data / "london").table
    assert faces["subject"].tolist() == ["007", "007"] and faces["age"].isna().all()
    levels = {row.expression: Image.open(row.path).convert("L").getextrema() for row in faces.itertuples()}
    assert levels == {"neutral": (255, 255), "smiling": (0, 0)}


def test_models_share_a_folder(server, get, weights, data):
    for source in models.MINI_XCEPTION, models.BIG_XCEPTION:
        server.offer(source, {source.files[0].name: source.name.encode()})
    for name in "mini-xception", "yunet", "big_xception":
        get(name)
    for size in "mini", "big":
        path = (data / f"{size}_xception.yml").read_text().splitlines()[0].removeprefix("keras: ")
        assert (data / path).read_text() == f"{size}-xception"
    assert weights.exists()
