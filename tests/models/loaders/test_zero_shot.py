"""Tiny SigLIP and CLIP models with random weights, against transformers' own zero-shot pipeline."""

import io
import string
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from fairfer_lib import Audit
from fairfer_lib._utils.errors import InputError
from fairfer_lib.data.embedding_table import check_comparable
from fairfer_lib.models.cache.cards import prompt_embeddings
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import ModelSpec, read_model_file

transformers = pytest.importorskip("transformers")
sentencepiece = pytest.importorskip("sentencepiece")

LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = LAYERS | {"image_size": 32, "patch_size": 8}
PROMPTS = {"anger": "a very angry face indeed", "happiness": "joy", "sadness": "somebody who is sad"}


def siglip(folder):
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([string.ascii_lowercase]),
        model_writer=pieces,
        model_type="char",
        vocab_size=30,
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(pieces.getvalue())
    tokenizer = transformers.SiglipTokenizer(str(folder / "spiece.model"), model_input_names=["input_ids"])
    text = LAYERS | {"vocab_size": 30, "bos_token_id": 1, "eos_token_id": 2}
    model = transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=VISION))
    return model, tokenizer, transformers.SiglipImageProcessor(size={"height": 32, "width": 32})


def clip(folder):
    letters = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase]
    vocabulary = {token: n for n, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    text = LAYERS | {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53}
    config = transformers.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=8)
    processor = transformers.CLIPImageProcessor(size={"shortest_edge": 34}, crop_size=32)
    return transformers.CLIPModel(config), transformers.CLIPTokenizer(vocabulary, []), processor


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    made = {}
    for build in siglip, clip:
        torch.manual_seed(0)
        made[build.__name__] = folder = tmp_path_factory.mktemp(build.__name__)
        model, *processors = build(folder)
        for weights in model.parameters():  # Large enough for the texts and the pictures to matter.
            if weights.ndim > 1:
                torch.nn.init.normal_(weights, std=0.5)
        for part in model, *processors:
            part.save_pretrained(folder)
    return made


@pytest.fixture
def zero_shot(folders):
    return lambda kind="siglip", **keys: ModelSpec(transformers=str(folders[kind]), **keys)


@pytest.mark.parametrize("kind", ["siglip", "clip"])
def test_predictions_are_the_pipelines(zero_shot, images, kind):
    spec = zero_shot(kind, prompts=PROMPTS)
    table = embed(images, spec)
    pipeline = transformers.pipeline("zero-shot-image-classification", spec.transformers, device="cpu")
    pictures = [Image.open(path) for path in images.table["path"]]
    ranked = pipeline(pictures, candidate_labels=list(PROMPTS.values()), hypothesis_template="{}")
    assert table.table["prediction"].map(PROMPTS).tolist() == [answers[0]["label"] for answers in ranked]
    assert table.table["prediction"].nunique() > 1

    unit = torch.nn.functional.normalize(torch.tensor(table.embeddings))
    logits = unit @ torch.tensor(prompt_embeddings(spec)).T * pipeline.model.logit_scale.exp()
    scores = logits.softmax(1) if kind == "clip" else (logits + pipeline.model.logit_bias).sigmoid()
    expected = [{answer["label"]: answer["score"] for answer in answers} for answers in ranked]
    expected = [[row[prompt] for prompt in PROMPTS.values()] for row in expected]
    np.testing.assert_allclose(scores.detach(), expected, atol=1e-4)


def test_files_that_share_an_encoder_embed_each_image_once(zero_shot, images, computed):
    first = embed(images, zero_shot(prompts=PROMPTS))
    turned = dict(zip(["happy", "sad", "Angry"], PROMPTS.values(), strict=True))
    second = embed(images, zero_shot(prompts=turned))
    pair = embed(images, zero_shot(prompts={"Sad": "a town", "happy": "a valley"}, target="home"))
    encoders = [embed(images, zero_shot(classes=[], **keys)) for keys in ({}, {"prompts": PROMPTS})]
    assert sum(computed) == 48

    renamed = {"anger": "happiness", "happiness": "sadness", "sadness": "anger"}
    assert second.table["prediction"].tolist() == first.table["prediction"].map(renamed).tolist()
    assert (first.provenance["prompts"], second.provenance["prompts"]) == (PROMPTS, turned)
    assert (pair.provenance["classes"], pair.provenance["target"]) == (["Sad", "happy"], "home")
    assert "happiness is “joy”" in first.notes[-1]
    for encoder in encoders:
        assert "prediction" not in encoder.table and "prompts" not in encoder.provenance
        check_comparable(first, encoder)


def test_other_prompts_on_the_audited_encoder_are_no_second_opinion(zero_shot, images, tmp_path):
    images.table.to_csv(tmp_path / "test.csv", index=False)
    images.table[["path", "home"]].to_csv(tmp_path / "probe.csv", index=False)
    others = PROMPTS | {"happiness": "a smile"}
    for kind, source in ("siglip", "own"), ("clip", "probe_model"):
        audit = Audit(
            tmp_path / "test.csv",
            tmp_path / "probe.csv",
            zero_shot(prompts=PROMPTS),
            probe_model=zero_shot(kind, prompts=others),
            attributes=["home"],
        )
        assert audit.probe_expressions("probe")[0] == source


def test_an_encoder_alone_guesses_groups(zero_shot, images, spec, tmp_path):
    images.table.drop(columns="home").to_csv(tmp_path / "test.csv", index=False)
    audit = Audit(
        tmp_path / "test.csv",
        tmp_path / "labels.csv",
        spec,
        group_model=zero_shot(classes=[]),
        attributes=["home"],
        controls=False,
    )
    assert "guesses from the group model" in set(audit.measure("guessed_deo")["estimator"])


def test_a_second_run_imports_no_torch(folders, images, tmp_path):
    file = tmp_path / "model.yml"
    file.write_text(f"transformers: {folders['clip']}\nprompts: {{smile: a smile, no_smile: a frown}}\n")
    embed(images, read_model_file(file))
    script = "import sys, fairfer_lib.cli as cli; sys.exit(cli.main(sys.argv[1:]) or 'torch' in sys.modules)"
    arguments = ["embed", tmp_path / "labels.csv", "--model", file, "--out", tmp_path / "out.parquet"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)


def test_the_untrained_control_has_no_prompts(zero_shot, images):
    spec = zero_shot(prompts=PROMPTS)
    control, own = embed(images, spec.untrained(0)), embed(images, spec)
    assert "prediction" not in control.table
    assert control.embeddings.shape == own.embeddings.shape
    assert control.provenance["model"] != own.provenance["model"]


@pytest.mark.parametrize(
    ("prompts", "cause"),
    [
        ({"a": "a smile", "b": "A smile!"}, "reads the prompts 'a smile' and 'A smile!' as the same"),
        ({"a": "a smile", "b": "a 微笑"}, "cannot spell the prompt 'a 微笑'"),
        ({"a": "a smile", "b": ""}, "cannot spell the prompt ''"),
        ({"a": "a smile", "b": "o" * 63}, "has 65 tokens, and the model reads 64"),
        ((), r"has no classifier.*prompts.*classes: \[\]"),
    ],
)
def test_prompts_that_the_model_would_misread_are_refused(zero_shot, images, computed, prompts, cause):
    with pytest.raises(InputError, match=cause):
        embed(images, zero_shot(prompts=prompts))
    assert not computed


def test_a_classifier_trained_from_siglip_stays_a_classifier(images, tmp_path):
    config = transformers.SiglipConfig(vision_config=VISION, id2label={0: "happy", 1: "sad"})
    transformers.SiglipForImageClassification(config).save_pretrained(tmp_path / "model")
    keys = {"transformers": str(tmp_path / "model"), "input": {"size": 32, "mean": 0.5, "std": 0.5}}
    assert embed(images, ModelSpec(**keys)).provenance["classes"] == ["happiness", "sadness"]
    with pytest.raises(InputError, match=r"needs the text encoder.*is a SiglipForImageClassification"):
        embed(images, ModelSpec(**keys, prompts=PROMPTS))
