"""SigLIP as a classifier of smiles: against transformers' own pipeline, and under six pairs of prompts."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import ModelSpec

CLASSES = "smile", "no_smile"
PROMPTS = [
    ("a photo of a smile.", "a photo of a frown."),
    ("a photo of a person who is smiling.", "a photo of a person with a serious face."),
    ("smiling", "serious"),
    ("a smiling face", "a face that is not smiling"),
    ("a happy face", "a neutral face"),
    ("a photo of a cheerful person.", "a photo of a calm person."),
]


def zero_shot(model: str, prompts: tuple[str, str]) -> ModelSpec:
    return ModelSpec.check(
        {"transformers": model, "prompts": dict(zip(CLASSES, prompts, strict=True))}, model
    )


def against_pipeline(faces: Manifest, model: str, count: int) -> str:
    """Both in full precision, on faces drawn at random."""
    import transformers

    drawn, prompts = faces.select(np.random.default_rng(0).permutation(len(faces))[:count]), PROMPTS[0]
    ours = embed(drawn, zero_shot(model, prompts), fast_gpu=False).table["prediction"]
    pipeline = transformers.pipeline("zero-shot-image-classification", model)
    ranked = pipeline(drawn.table["path"].tolist(), candidate_labels=list(prompts), hypothesis_template="{}")
    theirs = [CLASSES[prompts.index(answers[0]["label"])] for answers in ranked]
    return (
        f"{(ours == theirs).sum()} of {len(drawn)} predictions are the pipeline's, "
        f"which calls {theirs.count('smile')} of the faces smiles."
    )


def gaps_by_prompts(faces: Manifest, model: str) -> pd.DataFrame:
    """Accuracy, and women's recall less men's, in points. Only the first pair embeds the images."""
    rows = {}
    for prompts in PROMPTS:
        start = time.process_time()
        table = embed(faces, zero_shot(model, prompts), fast_gpu=True).table
        right = 100 * (table["prediction"] == table["expression"]).astype(float)
        recall = right.groupby([table["gender"], table["expression"]]).mean()
        rows[" / ".join(prompts)] = {
            "accuracy": right.mean(),
            **{name: recall["female", name] - recall["male", name] for name in CLASSES},
            "core-seconds": time.process_time() - start,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds lfw_smile")
    parser.add_argument("--model", default="google/siglip-base-patch16-224", help="a hub id or a folder")
    parser.add_argument("--only", choices=["pipeline", "gaps"])
    arguments = parser.parse_args()
    faces = read_dataset(arguments.data / "lfw_smile")
    if arguments.only != "gaps":
        print(against_pipeline(faces, arguments.model, 200), flush=True)
    if arguments.only != "pipeline":
        print(gaps_by_prompts(faces, arguments.model).round(1).to_string())


if __name__ == "__main__":
    main()
