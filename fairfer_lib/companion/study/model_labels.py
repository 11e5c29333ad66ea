"""Labels that a model gives to a test set whose makers gave none. They are always called model-labelled."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import atomic_path, cache_root
from fairfer_lib.audit.stats.guesses import guess_groups
from fairfer_lib.core.pictures import content_keys, pictures_in, table_of
from fairfer_lib.data.labels import map_predictions
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import ModelSpec


def with_expressions_by(model: ModelSpec, images: Manifest, mapping: Mapping[str, str]) -> Manifest:
    if "expression" in images.table:
        raise InputError("it has expressions of its own, which 'expression_model' would replace")
    shown = map_predictions(embed(images, model), mapping).table["prediction"]
    labelled = replace(images, table=images.table.assign(expression=shown))
    return labelled.noted(f"Its expressions are model-labelled, by {model.describe()}.")


def groups_by(
    model: ModelSpec, test: Manifest, probe: Manifest, attributes: list[str], *, size: int | None
) -> pd.DataFrame:
    """Each test face's likeliest groups, by a linear classifier on the model's embeddings."""
    faces, examples = (
        embed(_shrunk(images, size) if size else images, model).embeddings for images in (test, probe)
    )
    groups = pd.DataFrame(index=test.table.index)
    for attribute in attributes:
        known = probe.table[attribute].notna().to_numpy()
        labels = probe.table[attribute][known].to_numpy()
        groups[attribute] = guess_groups(faces, examples[known], labels).idxmax(axis=1).astype("string")
    return groups


def _shrunk(images: Manifest, size: int) -> Manifest:
    """Small grey copies, in the cache. A labeller's accuracy on sharp faces says little about FER2013's."""
    pictures = pictures_in(images.table)
    paths = [cache_root() / "shrunk" / str(size) / f"{key}.png" for key in content_keys(pictures)]
    for picture, path in zip(pictures, paths, strict=True):
        if not path.exists():
            with atomic_path(path) as partial:
                picture.load().convert("L").resize((size, size)).save(partial, "PNG")
    return Manifest(table_of(paths))
