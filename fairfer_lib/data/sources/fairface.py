"""FairFace's validation set, from one Parquet file into the layout that its makers publish."""

import json
from collections.abc import Mapping
from pathlib import Path

import pyarrow.parquet as pq

from fairfer_lib.data.sources.source import File, Source

_LABELS = ["age", "gender", "race"]


def prepare(files: Mapping[str, Path], out: Path) -> list[str]:
    faces = pq.read_table(files["validation.parquet"])
    features = json.loads(faces.schema.metadata[b"huggingface"])["info"]["features"]
    table = faces.select(_LABELS).to_pandas()
    for label in _LABELS:
        table[label] = table[label].map(dict(enumerate(features[label]["names"])))
    table.insert(0, "file", [f"val/{number}.jpg" for number in range(1, len(table) + 1)])
    (out / "val").mkdir()
    for name, image in zip(table["file"], faces["image"].to_pylist(), strict=True):
        (out / name).write_bytes(image["bytes"])
    table.to_csv(out / "fairface_label_val.csv", index=False, lineterminator="\n")
    return []


_FILE = File(
    "validation.parquet",
    "https://huggingface.co/datasets/HuggingFaceM4/FairFace/resolve/54d573cdb8b5af490ba8da9da2799628f6e5c496"
    "/0.25/validation-00000-of-00001-951dbd63c8724ee1.parquet",
    63_189_799,
    "d0cfac2888356b3d3fa3d837bc30961d8c860934e4c5df862e8cb87812bfa137",
)
SOURCE = Source(
    name="fairface",
    about="a probe of 10,954 faces, with gender, race and age as crowd workers saw them",
    terms="CC BY 4.0.",
    credit="Kärkkäinen and Joo (github.com/joojs/fairface).",
    by_hand=(
        f"Download {_FILE.url} and give it with --from. Or follow the links at github.com/joojs/fairface "
        "(padding 0.25), and put val/ and fairface_label_val.csv into fairface/ in the data folder."
    ),
    prepare=prepare,
    files=[_FILE],
)
