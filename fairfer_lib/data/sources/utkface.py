"""UTKFace's aligned crops, from an archive that the user brings."""

import re
from collections.abc import Mapping
from pathlib import Path

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.data.sources.archives import members
from fairfer_lib.data.sources.source import Source

PUBLISHED_CROPS = 23_708
# Loose enough for the few malformed names, which the reader reports, but never more than a file's name.
_CROP = re.compile(r"(?:.*/)?(\d+_[\w. ]*\.chip\.jpg)")
_BY_HAND = (
    "Download the aligned and cropped faces, UTKFace.tar.gz, from https://susanqq.github.io/UTKFace/ "
    "and give it with --from."
)


def prepare(files: Mapping[str, Path], out: Path) -> list[str]:
    others, repeats, crops = [], 0, 0
    for name, content in members(files["archive"]):
        if not (crop := _CROP.fullmatch(name)):
            others.append(name)
        elif (out / crop[1]).exists():
            repeats += 1
        else:
            (out / crop[1]).write_bytes(content)
            crops += 1
    if not crops:
        raise InputError(
            f"{files['archive']} is not a whole zip or tar file, or a folder, of images named like "
            f"age_gender_race_timestamp.jpg.chip.jpg. {_BY_HAND}"
        )
    notes = [
        f"No checksum is known for UTKFace. This copy has {counted(crops, 'crop')}, "
        f"and the publisher's has {PUBLISHED_CROPS:,}."
    ]
    if repeats:
        notes.append(f"Left out {counted(repeats, 'image')} whose name also occurs in another folder.")
    if others:
        notes.append(f"Left out {counted(len(others), 'other file')}: {some_of(others)}.")
    return notes


SOURCE = Source(
    name="utkface",
    about=f"a probe of {PUBLISHED_CROPS:,} faces, with estimated gender, race and age",
    terms="non-commercial research only.",
    credit="Zhang, Song and Qi (susanqq.github.io/UTKFace).",
    by_hand=_BY_HAND,
    prepare=prepare,
)
