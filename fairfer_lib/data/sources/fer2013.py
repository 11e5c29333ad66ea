"""FER2013 as image files, with its two test sets told apart again."""

import re
from collections.abc import Mapping
from pathlib import Path

from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.data.sources.archives import members
from fairfer_lib.data.sources.source import File, Source

# The archive's test/ holds both of the original test sets. Published accuracies are on the private one.
_SPLITS = {"Training": "train", "PublicTest": "valid", "PrivateTest": "test"}
_IMAGE = re.compile(rf"(?:.*/)?(?P<expression>[a-z]+)/(?P<name>(?P<usage>{'|'.join(_SPLITS)})_\d+\.jpg)")


def prepare(files: Mapping[str, Path], out: Path) -> list[str]:
    others = []
    for name, content in members(files["fer2013.zip"]):
        if image := _IMAGE.fullmatch(name):
            folder = out / _SPLITS[image["usage"]] / image["expression"]
            folder.mkdir(parents=True, exist_ok=True)
            (folder / image["name"]).write_bytes(content)
        else:
            others.append(name)
    return [f"Left out {counted(len(others), 'other file')}: {some_of(others)}."] if others else []


SOURCE = Source(
    name="fer2013",
    about="35,887 faces with seven expressions and no demographic labels",
    terms="no licence statement is known. Kaggle's terms apply to the download.",
    credit="Carrier and Courville; as image files, kaggle.com/datasets/msambare/fer2013.",
    by_hand=(
        "Download the zip file from https://www.kaggle.com/datasets/msambare/fer2013 and give it with "
        "--from. Or put the original fer2013.csv into fer2013/ in the data folder."
    ),
    prepare=prepare,
    files=[
        File(
            "fer2013.zip",
            "https://www.kaggle.com/api/v1/datasets/download/msambare/fer2013?datasetVersionNumber=1",
            63_252_113,
            "9f3422c7a45b676c2965ef4fc5f3099932aa98fd13eaaa2c254f620a9894a6e9",
        )
    ],
)
