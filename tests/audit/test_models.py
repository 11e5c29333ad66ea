import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

from fairfer_lib import Audit
from fairfer_lib.cli import main
from tests import replicas

SETTINGS = "classes: [happy, sad]\ninput: {size: 32, mean: 0.5, std: 0.5}\n"
UNTRAINED = ["untrained", "untrained_seeds_showing"]


def write_set(folder, random, tinted):
    """Pictures that are red where the column ``tinted`` has its first label, and blue elsewhere."""
    folder.mkdir()
    table = pd.DataFrame(
        {
            "path": [f"{number}.png" for number in range(24)],
            "expression": ["happy", "sad"] * 12,
            "gender": ["female"] * 12 + ["male"] * 12,
        }
    )
    pictures = random.integers(0, 100, (24, 32, 32, 3), np.uint8)
    for picture, name, red in zip(pictures, table["path"], table[tinted] == table[tinted][0], strict=True):
        picture[..., 0 if red else 2] += 150
        Image.fromarray(picture).save(folder / name)
    table.to_csv(folder / "labels.csv", index=False)
    return torch.from_numpy(pictures).permute(0, 3, 1, 2) / 127.5 - 1


def test_timm_onnx_and_stored_embeddings_give_one_table(audit, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setenv("FAIRFER_DEVICE", "cpu")
    random, sets = np.random.default_rng(0), [tmp_path / "test", tmp_path / "probe"]
    pixels = write_set(sets[0], random, "expression")
    write_set(sets[1], random, "gender")
    torch.manual_seed(7)
    model = timm.create_model("test_resnet", num_classes=2).eval()
    with torch.no_grad():
        model.fc.bias -= model(pixels).mean(0)
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    torch.onnx.export(model, pixels[:8], tmp_path / "model.onnx", dynamo=False)
    timm_file, onnx_file = tmp_path / "timm.yml", tmp_path / "onnx.yml"
    timm_file.write_text(f"architecture: test_resnet\ncheckpoint: weights.pt\n{SETTINGS}")
    onnx_file.write_text(f"onnx: model.onnx\n{SETTINGS}")
    for folder in sets:
        assert main(["embed", str(folder), "--model", str(timm_file), "--out", f"{folder}.parquet"]) == 0

    by_timm = audit(*sets, "--model", timm_file, out="by_timm", controls=True)
    by_onnx = audit(*sets, "--model", onnx_file, out="by_onnx", controls=True)
    stored = audit(*(folder.with_suffix(".parquet") for folder in sets), out="stored", controls=True)

    assert set(by_timm.results["measure"]) == {"dia", "deo"}
    for other in (by_onnx, stored):
        assert other.results[UNTRAINED].isna().all(axis=None)
        pd.testing.assert_frame_equal(
            other.results.drop(columns=UNTRAINED), by_timm.results.drop(columns=UNTRAINED), atol=1e-6
        )
    assert "an ONNX model cannot be rebuilt with random weights" in by_onnx.text
    # Colour alone ties happy to female here, and any network sees colour.
    assert "3 of 3 show it too" in by_timm.under("Untrained encoders", "happiness")

    options = {"size": 32, "mean": 0.5, "std": 0.5, "classes": ["happy", "sad"]}
    from_module = Audit(*sets, (model, options), n_permutations=199)
    assert "untrained" in set(from_module.table["control"])
    together = from_module.dia("untrained", "tighter_crop")
    assert list(together["variant"].unique()) == ["seed 0", "seed 1", "seed 2"]
    assert together["estimate"].nunique() == len(together) == 6
    np.testing.assert_allclose(from_module.dia()["estimate"], by_timm.results["estimate"][:2], atol=1e-5)

    with torch.no_grad():
        model.fc.bias[0] += 1000
    torch.save(model.state_dict(), tmp_path / "glad.pt")
    (glad := tmp_path / "glad.yml").write_text(f"architecture: test_resnet\ncheckpoint: glad.pt\n{SETTINGS}")
    both = audit(*sets, "--model", timm_file, "--model", glad, out="both")
    assert both.results.groupby("model").size().to_dict() == {"glad": 4, "timm": 4}
    accuracy = pd.read_csv(both.out / "differences.csv").iloc[0]
    assert accuracy["estimate"] == pytest.approx(0.5 - from_module.accuracy.overall)

    labels = sets[1] / "labels.csv"
    pd.read_csv(labels).drop(columns="expression").to_csv(labels, index=False)
    for second, source in (timm_file, "own"), (glad, "probe_model"):
        done = audit(*sets, "--model", timm_file, "--probe-model", second, controls=True)
        assert set(pd.read_csv(done.out / "table.csv")["probe_labels"].dropna()) == {source}


def test_hu_labels_and_a_damaged_image_need_no_other_command(audit, tmp_path):
    random = np.random.default_rng(0)
    write_set(tmp_path / "probe", random, "gender")
    faces = pd.read_csv(tmp_path / "probe" / "labels.csv").assign(
        path=lambda rows: [tmp_path / "probe" / name for name in rows["path"]],
        expression=["happiness", "sadness"] * 12,
        gender=[1] * 12 + [0] * 12,
        split=["train"] * 4 + ["test"] * 20,
        race=0,
        age=2,
    )
    images = replicas.write_affectnet(faces, tmp_path / "images")
    torch.save(timm.create_model("test_resnet", num_classes=2).state_dict(), tmp_path / "weights.pt")
    (tmp_path / "model.yml").write_text(f"architecture: test_resnet\ncheckpoint: weights.pt\n{SETTINGS}")
    flags = [
        "--model",
        tmp_path / "model.yml",
        "--labels",
        replicas.write_hu_affectnet(faces, tmp_path / "hu"),
    ]
    (tmp_path / "probe" / "7.png").write_bytes(b"")
    assert "Replace or exclude" in audit(images, tmp_path / "probe", *flags).error

    (tmp_path / "skip.txt").write_text("7.png\n")
    done = audit(images, tmp_path / "probe", *flags, "--exclude", tmp_path / "skip.txt", controls=True)
    counts = done.results.query("expression == 'happiness'").set_index("measure")[["n_reference", "n_group"]]
    assert counts.sum(axis=1).to_dict() == {"dia": 23, "deo": 10}
    assert not done.row("dia", "happiness").significant
    assert "Untrained encoders: DiA has no finding for it to check" in done.text
