"""The drawn study without PyTorch: the faces are drawn as ever, and the networks' outputs come with the kit.

These files travel with the library that wrote them, so their layout needs no version.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import yaml

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.extras import what_to_install
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.audit.measures.controls import TIGHTER_CROP, UNTRAINED_SEEDS
from fairfer_lib.audit.measures.sets import Sets
from fairfer_lib.companion import STUDIES
from fairfer_lib.companion.study.file import Parameters, read_study_file
from fairfer_lib.companion.study.run import Study
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.models.encoders import encoder_of

NAME = Parameters().study
INDEX = "index.json"
ABOUT = (
    "Its networks were trained and run when the kit was made, so the seed changes only samples and shuffles."
)


def study_for(parameters: Parameters, studies: Path = STUDIES) -> Study:
    """The stored study if the parameters ask for that one, and otherwise a study that runs its networks."""
    study, in_kit = Study(parameters), (studies / NAME / INDEX).exists()
    if in_kit and study.file == read_study_file(Parameters(study=str(studies / f"{NAME}.yml"))):
        return StoredStudy(parameters, studies / NAME)
    if not study.file.test.embeddings and not find_spec("torch"):
        instead = (
            f'The kit has the embeddings of the study "{NAME}" alone: use the kit\'s copy of this notebook, '
            "and leave its study, model, backbone and overrides as they are."
            if in_kit
            else "The student kit, which is on the book's site, runs every chapter without PyTorch."
        )
        raise InputError(f"{instead} Otherwise, {what_to_install('torch', 'this study')}")
    return study


@dataclass(frozen=True, eq=False)
class StoredEncoder:
    """A network that has been run already. Its files number the faces by their places in ``paths``."""

    name: str
    folder: Path
    paths: pd.Index

    @property
    def classes(self) -> tuple[str, ...] | None:
        with np.load(_file(self.folder, self.name)) as stored:
            return tuple(json.loads(stored["provenance"].item())["classes"])

    @property
    def can_be_untrained(self) -> bool:
        return self.name == "model"

    def embed(self, images: Manifest, crop: float = 1.0) -> EmbeddingTable:
        if not (file := _file(self.folder, self.name, crop)).exists():
            raise InputError(f"the kit has no embeddings by {self.name} with a crop of {crop:g}")
        with np.load(file) as stored:
            rows = self.paths[stored["faces"]].get_indexer(images.table["path"])
            if (rows < 0).any():
                raise InputError(f"the kit has no embeddings by {self.name} of these images")
            table = images.table.drop(columns="prediction", errors="ignore")
            if "predictions" in stored:
                table["prediction"] = pd.array(stored["predictions"][rows], dtype="string")
            provenance = json.loads(stored["provenance"].item())
            return EmbeddingTable(
                table, images.notes, embeddings=stored["embeddings"][rows], provenance=provenance
            )

    def untrained(self, seed: int) -> Self:
        """One of the stored networks with random weights. Consecutive seeds give different ones."""
        if not self.can_be_untrained:
            raise InputError("the kit has random weights for the audited model's architecture alone")
        return replace(self, name=_untrained_name(seed))

    def imagenet(self) -> Self:
        raise InputError("the kit has no embeddings by an ImageNet encoder")


class StoredStudy(Study):
    """Each of a study's networks is a ``StoredEncoder``, so the chapters run as they are."""

    def __init__(self, parameters: Parameters, folder: Path) -> None:
        super().__init__(parameters)
        self.folder, self.index = folder, json.loads((folder / INDEX).read_bytes())
        if self.second_opinion:
            self.second_opinion = cache(lambda probe: self.encoder("second-model").embed(self.images(probe)))

    @cached_property
    def sets(self) -> Sets:
        """Without any test faces that the audit left out, as too like those that the model was trained on."""
        return self._drawn.with_rows(np.delete(np.arange(len(self._drawn.test)), self.index["left out"]), {})

    @cached_property
    def _drawn(self) -> Sets:
        sets = Study(self.parameters.model_copy(update={"seed": self.index["seed"]})).sets
        if _labels_fingerprint(sets) != self.index["labels"]:
            raise InputError(
                "These are not the faces that the kit has embeddings of: this NumPy draws other random "
                "numbers. In the kit's folder, run: pip install -r requirements.txt"
            )
        return sets

    def check(self) -> None:
        self.images("test")

    def encoder(self, name: str) -> StoredEncoder:
        return StoredEncoder(name, self.folder, _paths(self._drawn))

    @cached_property
    def model(self) -> Any:
        return self.encoder("model")

    def backbones(self) -> Iterator[tuple[dict[str, Any], Any]]:
        return ((about, self.encoder(name)) for name, about in self.index["backbones"].items())

    def retrained(self) -> dict[str, Any]:
        return {name: self.encoder(name) for name in self.index["retrained"]}

    def pseudo_labels(self, probe: str) -> pd.DataFrame:
        return pd.read_parquet(_pseudo_labels_file(self.folder, self.probes.index(probe)))

    def family_files(self) -> list[Path]:
        """The arrays of each family of the benchmark on drawn faces."""
        return sorted(self.folder.glob("family-*.npz"))


def store_study(study: Study, families: list[dict[str, Any]], studies: Path) -> None:
    """Write a study of drawn faces as the default one in ``studies``, with all that its networks give."""
    (folder := studies / NAME).mkdir()
    paths, test, probes = _paths(study.sets), study.images("test"), [study.images(p) for p in study.probes]

    def store(name: str, model: Any, sets: list[Manifest], crop: float = 1.0) -> None:
        _write([encoder_of(model).embed(images, crop) for images in sets], paths, _file(folder, name, crop))

    store("model", study.model, [test, *probes])
    store("model", study.model, probes, TIGHTER_CROP)
    for seed in range(study.options.seed, study.options.seed + UNTRAINED_SEEDS):
        store(_untrained_name(seed), study.model.untrained(seed), [test, *probes])
    for name, model in (retrained := study.retrained()).items():
        store(name, model, [test, *probes])
    backbones = {}
    for number, (about, model) in enumerate(study.backbones(), 1):
        backbones[name := f"backbone {number}"] = about
        store(name, model, [test, probes[0]])  # Backbones are compared with the first probe alone.
    if study.second_opinion:
        _write([study.second_opinion(probe) for probe in study.probes], paths, _file(folder, "second-model"))
    if study.file.attribute_classifier:
        for number, probe in enumerate(study.probes):
            study.pseudo_labels(probe).to_parquet(_pseudo_labels_file(folder, number))
    for number, family in enumerate(families):
        np.savez_compressed(folder / f"family-{number}.npz", **family)

    audited = test.table["path"].isin(study.audit().test.table["path"])
    index = {
        "seed": study.options.seed,
        "labels": _labels_fingerprint(study.sets),
        "left out": np.flatnonzero(~audited).tolist(),
        "backbones": backbones,
        "retrained": list(retrained),
    }
    (folder / INDEX).write_text(json.dumps(index))
    file = study.file.model_dump(mode="json", exclude_unset=True) | {"about": f"{study.file.about} {ABOUT}"}
    (studies / f"{NAME}.yml").write_text(yaml.safe_dump(file, sort_keys=False), encoding="utf-8")


def _write(tables: list[EmbeddingTable], paths: pd.Index, file: Path) -> None:
    rows = pd.concat([each.table for each in tables])
    arrays: dict[str, Any] = {
        "faces": paths.get_indexer(rows["path"]),
        "embeddings": np.concatenate([each.embeddings for each in tables]),
        "provenance": json.dumps(tables[0].provenance),
    }
    if "prediction" in rows:
        arrays["predictions"] = np.array(rows["prediction"].tolist())
    np.savez_compressed(file, **arrays)


def _file(folder: Path, network: str, crop: float = 1.0) -> Path:
    return folder / (f"{network}.npz" if crop == 1 else f"{network} crop {crop:g}.npz").replace(" ", "-")


def _pseudo_labels_file(folder: Path, probe: int) -> Path:
    return folder / f"pseudo-labels-{probe + 1}.parquet"


def _untrained_name(seed: int) -> str:
    return f"untrained {seed % UNTRAINED_SEEDS}"


def _tables(sets: Sets) -> list[pd.DataFrame]:
    return [images.table for images in (sets.test, *sets.probes.values())]


def _paths(sets: Sets) -> pd.Index:
    return pd.Index(pd.concat([table["path"] for table in _tables(sets)]))


def _labels_fingerprint(sets: Sets) -> str:
    return fingerprint([table["expression"].tolist() for table in _tables(sets)])
