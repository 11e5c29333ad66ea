import pytest

from fairfer_lib._utils.errors import InputError
from fairfer_lib.cli import main
from fairfer_lib.companion import STUDIES
from fairfer_lib.companion.study.file import Parameters, read_study_file
from fairfer_lib.companion.study.run import Study


@pytest.mark.parametrize("name", [path.stem for path in STUDIES.glob("*.yml")])
def test_built_in_studies_are_valid(name):
    study = read_study_file(Parameters(study=name))
    assert len(study.probes) == (1 if name in ("crema-d", "paper-small") else 2) and study.about


def test_the_papers_study_has_its_design():
    study = Study(Parameters(study="affectnet"))
    assert study.file.training.recipe.architecture.startswith("swin_base")
    assert (study.attributes, study.options.n_permutations) == (["gender", "race", "age"], 10_000)
    assert len(study.file.architectures) == 8 and len(study.jobs()) == 24


def test_an_override_changes_one_key_even_where_yaml_shares_it():
    study = read_study_file(Parameters(overrides="dials.bias=0; training.recipe.input.size=32"))
    assert (study.dials.bias, study.dials.test_mix) == (0, 0.3)
    assert (study.training.recipe.input.size, study.second_model.input.size) == (32, 48)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "alpah", "0.01"], "alpah: unknown name (did you mean alpha?)"),
        (["-p", "alpha", "five"], "alpha: Input should be a valid number"),
        (["-p", "seed", "1.5"], "seed: Input should be a valid integer"),
        (["-p", "n_permutations", "100000000"], "less than or equal to 10000000"),
        (["-p", "overrides", "dials.bais=0"], "dials.bais: unknown name"),
        (["-p", "overrides", "dials"], "KEY=VALUE"),
        (["-p", "backbone", "resnet180"], "resnet180"),
        (["--study", "drawn", "-p", "study", "london"], "given twice"),
        (["--study", "lfw"], "nor one of affectnet, crema-d, drawn"),
        (["--only", "nothing"], "there is no chapter"),
    ],
)
def test_bad_parameters_are_refused_before_anything_runs(arguments, message, tmp_path, empty_cache, capsys):
    assert main(["book", "--out", str(tmp_path / "site"), *arguments]) == 1
    assert message in capsys.readouterr().err
    assert not empty_cache.exists() and not (tmp_path / "site").exists()


def test_all_missing_data_is_reported_together(tmp_path):
    with pytest.raises(InputError) as failure:
        Study(Parameters(study="lfw-smile", model="mine.yml", data=str(tmp_path))).check()
    for name in "lfw_smile", "utkface", "fairface", "mine.yml", "-p model trained":
        assert name in str(failure.value)


def test_groups_that_differ_between_test_and_probe_are_refused(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.png").touch()
    (tmp_path / "test.csv").write_text("path,expression,gender\na.png,happy,f\nb.png,sad,m\n")
    (tmp_path / "probe.csv").write_text("path,gender\na.png,female\nb.png,male\n")
    (tmp_path / "model.yml").write_text("{architecture: test_resnet, seed: 0}")
    file = tmp_path / "study.yml"
    file.write_text(
        "{test: {path: test.csv}, probes: {p: {path: probe.csv}}, attributes: {gender: {}}, model: model.yml}"
    )
    parameters = {"study": str(file), "data": str(tmp_path)}
    with pytest.raises(InputError, match=r"groups \['f', 'm'\], and p has \['female', 'male'\]"):
        Study(Parameters(**parameters)).check()
    mended = Study(Parameters(**parameters, overrides="attributes.gender.groups={female: [f], male: [m]}"))
    mended.check()
    assert mended.labelled == ["gender"]
