import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib.core import images
from fairfer_lib.core.images import check_images, load_image
from fairfer_lib.core.pictures import content_keys, pictures_in

LEVELS = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)
GREY = Image.fromarray(LEVELS)
SAVED_AS = {
    "grey.png": GREY,
    "palette.gif": GREY.convert("P"),
    "opaque.png": GREY.convert("RGBA"),
    "cmyk.tif": GREY.convert("CMYK"),
    "16-bit.png": Image.fromarray(LEVELS.astype(np.uint16) * 257),
    "float.tif": Image.fromarray(LEVELS.astype(np.float32) / 255),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_every_mode_gives_the_same_picture(tmp_path, name):
    SAVED_AS[name].save(tmp_path / name)
    np.testing.assert_array_equal(load_image(tmp_path / name), np.dstack([LEVELS] * 3))


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg_keeps_its_colour(tmp_path, mode):
    Image.new("RGB", (8, 8), (200, 100, 50)).convert(mode).save(tmp_path / "face.JPG")
    assert load_image(tmp_path / "face.JPG").getpixel((4, 4)) == pytest.approx((200, 100, 50), abs=3)


def test_transparency_shows_white(tmp_path):
    Image.new("RGBA", (2, 2), (0, 0, 0, 51)).save(tmp_path / "alpha.png")
    Image.new("P", (2, 2), 0).save(tmp_path / "palette.png", transparency=0)
    assert load_image(tmp_path / "alpha.png").getpixel((0, 0)) == (204, 204, 204)
    assert load_image(tmp_path / "palette.png").getpixel((0, 0)) == (255, 255, 255)


def test_the_box_is_measured_in_the_upright_picture(tmp_path):
    path, exif = tmp_path / "sideways.png", Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    GREY.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
    for box, expected in [
        (None, LEVELS),
        ([np.nan] * 4, LEVELS),
        ((1, 2, 3, 2), LEVELS[2:4, 1:4]),
        ((-2, 1, 100, 1), LEVELS[1:2]),
    ]:
        np.testing.assert_array_equal(np.asarray(load_image(path, box))[..., 0], expected)
    with pytest.raises(InputError, match=r"sideways\.png: the face box .* covers none of the 6 x 4"):
        load_image(path, (6, 0, 2, 2))


def test_unusable_images_are_listed_together(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:1000])
    (tmp_path / "empty.jpg").touch()
    # A header with no pixels behind it: only a refusal made before decoding can speak of its size.
    (tmp_path / "huge.pgm").write_bytes(b"P5 8000 8000 255 ")
    check_images([tmp_path / "good.jpg"])
    with pytest.raises(InputError, match="4 images cannot be read") as refusal:
        check_images([*tmp_path.iterdir(), tmp_path / "gone.jpg"])
    for fault in [
        "cut.jpg: image file is truncated",
        "empty.jpg: empty",
        "huge.pgm: over",
        "gone.jpg: No such",
    ]:
        assert fault in str(refusal.value)


@pytest.mark.parametrize(
    ("kind", "shift"), [("i4", 0), ("u2", 0), ("u2", 2), ("u2", 4), ("i4", 16), ("f4", 8)]
)
def test_narrow_levels_in_a_wide_file_are_not_black(tmp_path, kind, shift):
    Image.fromarray((LEVELS.astype(np.int64) << shift).astype(kind)).save(tmp_path / "wide.tif")
    np.testing.assert_array_equal(np.asarray(load_image(tmp_path / "wide.tif"))[..., 0], LEVELS)


@pytest.mark.parametrize(("kind", "suffix"), [("u2", "png"), ("u2", "tif"), ("u2", "pgm"), ("f4", "tif")])
def test_one_cameras_wide_files_share_one_scale(tmp_path, kind, suffix):
    paths = [str(tmp_path / f"{top}.{suffix}") for top in (250, 1000, 1050, 4000)]
    for path in paths:
        Image.fromarray(np.full((4, 4), int(Path(path).stem), kind)).save(path)
    GREY.save(tmp_path / "ordinary.png")
    pictures = pictures_in(pd.DataFrame({"path": [*paths, tmp_path / "ordinary.png"]}))
    assert [np.max(picture.load()) for picture in pictures] == [15, 62, 65, 250, 230]
    # The cache must not serve a picture as it was scaled in another set.
    assert content_keys(pictures_in(pd.DataFrame({"path": paths[:1]}))) != content_keys(pictures[:1])


def test_heic_is_named(tmp_path):
    (tmp_path / "phone.jpg").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    with pytest.raises(InputError, match=r"a HEIC photograph\. Convert"):
        load_image(tmp_path / "phone.jpg")


def test_a_large_photograph_is_refused_with_no_alarm(tmp_path):
    (tmp_path / "large.pgm").write_bytes(b"P5 12000 9000 255 ")
    with warnings.catch_warnings(record=True) as heard:
        # Each test starts with pytest's own warning filters, so the module must set its own again.
        load = runpy.run_path(images.__file__)["load_image"]
        with pytest.raises(InputError, match="over the limit"):
            load(tmp_path / "large.pgm")
    assert not heard
