"""How far half precision moves a model's embeddings, its predictions, its gaps and its DiA.

It embeds lfw_smile in float32 and in bfloat16. The manual's figures are for the FER2013 ResNet-18 at 64 px,
on all 3,892 faces, and for Swin-T with its last stage trained on FER2013, on 1,000. Their gaps between women
and men are up to 7.1 and 12.5 points. The ResNet-18's 30 DiA estimates are against 500 FairFace faces.
ResNet-50, Swin-T and ViT-S with ImageNet's weights had only their embeddings compared, on 32 faces each.
"""

import argparse
from pathlib import Path

import numpy as np
from embedding import empty_cache

from fairfer_lib import Audit
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import read_model_file


def sample(folder: Path, count: int | None) -> Manifest:
    images = read_dataset(folder)
    return images.select(np.sort(np.random.default_rng(0).permutation(len(images))[:count]))


def embedded(images: Manifest, model: Path, half: bool) -> EmbeddingTable:
    with empty_cache():  # Full precision in the cache would answer a request for half.
        return embed(images, read_model_file(model), fast_gpu=half)


def compare_embeddings(full: EmbeddingTable, half: EmbeddingTable) -> None:
    exact, rounded = (each.embeddings.astype(float) for each in (full, half))
    cosines = (exact * rounded).sum(axis=1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(rounded, axis=1)
    print(f"  {len(full):,} faces: median cosine {np.median(cosines):.5f}, lowest {cosines.min():.5f}")
    if "prediction" in full.table:
        print(f"  {(full.table['prediction'] != half.table['prediction']).sum()} predictions change")


def compare_estimates(name: str, full: Audit, half: Audit, scale: float) -> None:
    """Rows are matched by their pair of groups, whichever of the two is the reference."""
    estimates = []
    for audit in full, half:
        rows = getattr(audit, name)().dropna(subset="estimate")
        pairs = np.sort(rows[["reference", "group"]].to_numpy(str))
        signed = rows["estimate"] * np.where(rows["reference"] == pairs[:, 0], scale, -scale)
        estimates.append(signed.set_axis([rows["attribute"], rows["expression"], *pairs.T]))
    moved = (estimates[0] - estimates[1]).abs().dropna()
    largest = estimates[0].abs().max()
    print(f"  {name}: {len(moved)} estimates, of up to {largest:.3g}, move by at most {moved.max():.2g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="model files")
    parser.add_argument("--data", type=Path, required=True, help="holds lfw_smile and fairface")
    parser.add_argument("--faces", type=int, help="a sample of lfw_smile (default: all)")
    parser.add_argument("--probe-faces", type=int, default=0, help="a sample of fairface, for DiA")
    arguments = parser.parse_args()
    test = sample(arguments.data / "lfw_smile", arguments.faces)
    probe = arguments.probe_faces and sample(arguments.data / "fairface", arguments.probe_faces)
    for model in arguments.models:
        print(model.name)
        tables = [embedded(test, model, half) for half in (False, True)]
        compare_embeddings(*tables)
        if "prediction" not in tables[0].table:
            continue
        smiles = {"happy": "smile", "otherwise": "no_smile"}
        full, half = (
            Audit(table, embedded(probe, model, half) if probe else None, predictions=smiles)
            for table, half in zip(tables, (False, True), strict=True)
        )
        compare_estimates("deo", full, half, scale=100)
        if probe:
            compare_estimates("dia", full, half, scale=1)


if __name__ == "__main__":
    main()
