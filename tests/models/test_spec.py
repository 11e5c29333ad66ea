import pytest

from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.spec import ModelSpec, read_model_file


def test_paths_are_relative_to_the_model_file(spec, tmp_path):
    assert read_model_file(tmp_path / "model.yml") == spec
    assert spec.describe() == "test_resnet, weights from weights.pt, 32 × 32 px colour"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("architecture: resnet18", "where the weights come from"),
        ("{architecture: resnet18, pretrained: true, seed: 0}", "where the weights come from"),
        ("{architecture: resnet18, onnx: a.onnx}", "exactly one of 'architecture'"),
        ("{architecture: resnet18, checkpoint: absent.pt}", "absent.pt, which is not a file"),
        ("{architecture: resnet18, pretrained: true, version: 2}", "upgrade"),
        ("{architecture: resnet18, pretrained: true, clases: [a, b]}", "did you mean classes"),
        ("{architecture: resnet18, pretrained: true, classes: [a, a]}", "all different"),
        ("{architecture: resnet18, seed: 0, classes: [a, b]}", "no 'classes'"),
        ("{architecture: resnet18, seed: 0, input: {std: 0}}", "input.std"),
        ("{architecture: resnet18, pretrained: true, classes: {a, b}}", "is a set"),
        ("{architecture: resnet18, pretrained: true, classes: happy}", "two or more names"),
        ("{architecture: resnet18, pretrained: true, classes: [happy, valence]}", "two or more names"),
        ("{onnx: a.onnx, seed: 0}", "'seed' does not go with 'onnx'"),
        ("{architecture: resnet18, pretrained: true, prompts: {a: x, b: y}}", "'prompts' does not go with"),
        ("{transformers: m, prompts: {a: x}}", "two or more classes"),
        ("{transformers: m, prompts: [x, y]}", "gives each class a text"),
        ("{transformers: m, prompts: {a: a face, smiling, b: y}}", "one text for 'smiling'.*needs quotes"),
        ("{transformers: m, prompts: {a: [x, z], b: y}}", "one text for 'a'"),
        ("{transformers: m, prompts: {a: x, b: y}, classes: [a, c]}", "leave out 'classes'"),
        ("{transformers: m, prompts: {a: x, b: y}, seed: 0}", "no 'classes'"),
        ("{transformers: m, prompts: {a: x, b: y}, output: logits}", "'output' does not go"),
        ("onnx: a.onnx", "a mean and a std"),
    ],
)
def test_faulty_model_files_are_refused(tmp_path, text, cause):
    (tmp_path / "model.yml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_model_file(tmp_path / "model.yml")


@pytest.mark.parametrize("classes", ["{sad: 2, Angry: 0, happy: 1}", "{2: sad, 0: Angry, 1: happy}"])
def test_classes_may_be_a_mapping(spec, tmp_path, classes):
    file = tmp_path / "model.yml"
    file.write_text(file.read_text().replace("[Angry, happy, sad]", classes))
    assert read_model_file(file) == spec


def test_prompts_go_with_classes_by_name():
    spec = ModelSpec(transformers="m", prompts={"a": "x", "b": "y"}, classes=["b", "a"])
    assert (spec.classes, spec.prompts) == (("b", "a"), ("y", "x"))


def test_controls_keep_the_architecture_and_input(spec):
    shared = {
        "architecture": "test_resnet",
        "input": spec.input,
        "classes": (),
        "output": {"columns": [0, 1, 2]},
    }
    assert spec.untrained(3) == ModelSpec(seed=3, **shared)
    assert spec.imagenet() == ModelSpec(pretrained=True, **shared)


def test_controls_that_cannot_be_built_say_so(spec):
    onnx = ModelSpec(onnx="a.onnx", input=spec.input)
    assert not onnx.can_be_untrained
    with pytest.raises(InputError, match="ONNX"):
        onnx.untrained(0)
    with pytest.raises(InputError, match="ImageNet"):
        ModelSpec(architecture="hf-hub:someone/fine-tuned", pretrained=True).imagenet()
