"""CREMA-D: the middle frame of each clip, cropped to the actor's face."""

import dataclasses
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.extras import import_extra
from fairfer_lib._utils.progress import progress
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.data.faces import DETECTOR, crop_faces, yunet
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.sources.models import YUNET
from fairfer_lib.data.sources.source import File, Repository, Source

_REPOSITORY = Repository("CheyneyComputerScience/CREMA-D", "1658cd342dff90010aa843eaeebd53610a08b1dc")
_MIRROR = "https://gitlab.com/cs-cooper-lab/crema-d-mirror"
_ACTORS = "VideoDemographics.csv"
# Two of the sentences that all 91 actors speak once with each emotion.
_DEFAULT_SENTENCES = ("DFA", "IOM")
_BROKEN = ("1064_IEO_DIS_MD", "1064_TIE_SAD_XX", "1076_MTI_NEU_XX", "1076_MTI_SAD_XX")
_EMOTIONS = {
    "ANG": "anger",
    "DIS": "disgust",
    "FEA": "fear",
    "HAP": "happiness",
    "NEU": "neutral",
    "SAD": "sadness",
}
# The probes call their column gender, and a study compares columns of the same name.
_COLUMNS = {"Sex": "gender", "Race": "race", "Ethnicity": "ethnicity", "Age": "age"}


def middle_frame(clip: Path) -> Image.Image | None:
    import cv2

    video = cv2.VideoCapture(str(clip))
    for _ in range(int(video.get(cv2.CAP_PROP_FRAME_COUNT)) // 2):
        video.grab()
    decoded, frame = video.read()
    video.release()
    return Image.fromarray(frame[..., ::-1]) if decoded else None


def prepare(files: Mapping[str, Path], out: Path) -> list[str]:
    actors = pd.read_csv(files[_ACTORS], dtype=str).set_index("ActorID")
    actors = actors[list(_COLUMNS)].rename(columns=_COLUMNS).map(str.lower)
    clips = {Path(name).stem: path for name, path in files.items() if name.endswith(".flv")}
    rows, broken = [], []
    with tempfile.TemporaryDirectory(prefix="fairfer-") as frames:
        for name in progress(sorted(clips), desc="frames", unit=" clips"):
            if name in _BROKEN or (frame := middle_frame(clips[name])) is None:
                broken.append(name)
                continue
            actor, _, emotion, _ = name.split("_")
            frame.save(path := f"{frames}/{name}.png", compress_level=1)
            rows.append(
                {"path": path, "expression": _EMOTIONS[emotion], **actors.loc[actor], "subject": actor}
            )
        if not rows:
            raise InputError("this build of OpenCV cannot decode the clips. Use opencv-python-headless.")
        notes = ["Each image is the middle frame of a clip, labelled with the emotion that was acted."]
        if broken:
            notes.append(f"Left out {counted(len(broken), 'broken clip')}: {some_of(broken)}.")
        return crop_faces(Manifest(pd.DataFrame(rows), tuple(notes)), out, yunet(files[DETECTOR.name]))


def _files(sentences: Collection[str] | None) -> list[File]:
    # The clips are kept in Git LFS, which has a host of its own, and a budget that runs out.
    clips = [file for file in _REPOSITORY.files("media.githubusercontent.com/media") if file.name != _ACTORS]
    return [
        *(file for file in _REPOSITORY.files() if file.name == _ACTORS),
        *YUNET.files,
        *(
            dataclasses.replace(clip, mirror=f"{_MIRROR}/-/raw/main/{clip.name}")
            for clip in clips
            if sentences is None or clip.name.split("_")[1] in sentences
        ),
    ]


SOURCE = Source(
    name="crema-d",
    about="91 actors with six expressions, with sex, race and age: a frame from each of 1,092 clips",
    terms=(
        "Open Database License 1.0. Its makers ask users to fill in the form that is linked from "
        f"github.com/{_REPOSITORY.name}."
    ),
    credit=f"Cao et al. (2014). Faces are found with YuNet (MIT licence), by {YUNET.credit}",
    by_hand=(
        f"Clone {_MIRROR} with Git LFS and give the folder with --from. "
        f"For the face detector: {YUNET.by_hand}"
    ),
    prepare=prepare,
    files=_files(_DEFAULT_SENTENCES),
    check=lambda: import_extra("cv2", "reading clips"),
)
ALL_CLIPS = dataclasses.replace(
    SOURCE, name="crema-d-all", about="CREMA-D, with a frame from each of its 7,442 clips", files=_files(None)
)
