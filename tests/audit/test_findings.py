from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairfer_lib
from fairfer_lib.core.table import COLUMNS

UNLABELLED = {"gender": None}
PREDICTED_ONLY = {"expression": None}


def test_planted_bias_is_reported_as_the_library_measures_it(audit, faces):
    test, probe = faces(), faces(lean=0.6)
    done = audit((test, UNLABELLED), (probe, PREDICTED_ONLY), controls=True)
    expected = fairfer_lib.dia(
        test.embeddings, test.table["expression"], probe.embeddings, probe.table["gender"], n_permutations=199
    )
    pd.testing.assert_frame_equal(done.results[COLUMNS], expected, check_dtype=False)
    assert list(done.results) == [
        *("measure", "attribute", "probe", *COLUMNS, "family", "common_mix", "survives_common_mix"),
        *("untrained", "untrained_seeds_showing", "centred", "balanced", "composition"),
        *("survives_balancing", "format_version"),
    ]
    assert set(done.results["format_version"]) == {1}
    assert "“happiness” nearer to female faces than to male faces" in done.text
    assert done.printed.startswith(
        "This audit cannot say whether the model is biased.\n- Gender was not measured"
    )
    assert "Untrained encoders: it needs the test set and the probe as images" in done.text


def test_chance_in_a_tiny_test_set_is_no_finding(audit, faces):
    sets = faces(happy=(2, 1), neutral=(1, 2)), faces()
    row = audit(*sets).row("dia", "happiness")
    assert row.ci_low < 0 and row.p_paper < 0.01 and not row.significant
    assert "Although it is significant, its interval includes zero" in audit(*sets, "--rule", "paper").text


def test_a_fair_model_has_no_findings(audit, faces):
    done = audit(faces(), faces(), controls=True)
    assert not done.results["significant"].any()
    assert done.results["survives_common_mix"].isna().all()
    assert "0 findings in 2 comparisons" in done.printed


@pytest.mark.parametrize(("lean", "survives"), [(0, False), (0.15, True)])
def test_the_common_mix_is_judged_by_its_own_test(audit, faces, lean, survives):
    done = audit(
        faces((400, 400), (400, 400)), faces(happy=(270, 90), neutral=(90, 270), lean=lean), controls=True
    )
    row = done.row("dia", "happiness")
    assert row.significant and abs(row.common_mix) < row.estimate / 2
    assert row.survives_common_mix == survives
    assert ("so it holds" in done.under("Common probe mix", "happiness")) == survives


def test_the_models_own_labels_give_no_verdict(audit, faces):
    done = audit(faces(), (faces(happy=(90, 30), neutral=(30, 90)), PREDICTED_ONLY), controls=True)
    row = done.row("dia", "happiness")
    assert abs(row.common_mix) < row.estimate / 10 and pd.isna(row.survives_common_mix)
    assert "nothing follows" in done.under("Common probe mix", "happiness")
    assert "model-labelled" in done.text and "--probe-model" in done.text


def test_a_test_set_in_which_women_smile_more_is_told_from_bias(audit, faces):
    done = audit(
        faces(happy=(110, 10), neutral=(10, 110)), faces(happy=(200, 200), neutral=(200, 200)), controls=True
    )
    row = done.row("dia", "happiness")
    assert row.balanced + row.composition == pytest.approx(row.estimate)
    assert "not significant" in done.under("Balanced test set", "happiness") and not row.survives_balancing


def test_a_probe_without_expressions_is_not_passed_as_checked(audit, faces):
    done = audit(faces(), (faces(lean=0.6), {"expression": None, "prediction": None}), controls=True)
    assert done.results["survives_common_mix"].isna().all()
    assert "Common probe mix: it needs an expression for every probe image" in done.text


def test_labels_on_some_rows_give_deo_and_the_split(audit, faces):
    test = faces()
    rows = np.arange(len(test))
    changes = {
        "gender": test.table["gender"].where(rows % 2 == 0),
        "prediction": test.table["prediction"].mask((rows >= 60) & (rows < 90), "neutral"),
    }
    done = audit((test, changes), faces(), "--random-labels", controls=True)
    row = done.row("deo", "happiness")
    assert (row.reference, row.n_reference, row.n_group) == ("female", 30, 30)
    assert row.estimate == pytest.approx(0.5, abs=0.02)
    assert done.results.query("measure == 'dia'")["balanced"].notna().all()
    assert "Labelled: 120 of 240 test images" in done.text


@pytest.mark.parametrize("men", [0, 1])
def test_an_empty_or_single_image_cell_is_not_estimable(audit, faces, men):
    done = audit(faces(happy=(60, men)), faces(), controls=True)
    row = done.row("deo", "happiness")
    assert np.isnan([row.estimate, row.ci_low, row.ci_high, row.validated]).all()
    assert f"male against female not estimable too few faces – n = {men} – n = 60" in done.text
    assert np.isnan(done.row("dia", "happiness").composition)
    assert "too few faces to judge “happiness”" in done.printed


def test_nothing_estimable_still_gives_a_report(audit, faces):
    done = audit(faces(happy=(1, 0), neutral=(0, 1)), faces(happy=(1, 0), neutral=(0, 1)), controls=True)
    assert done.results["estimate"].isna().all()
    assert "0 findings in 0 comparisons; 2 not estimable" in done.text


def test_identical_embeddings_give_p_of_one(audit, faces):
    same = replace(faces(), embeddings=np.ones((240, 8), "float32"))
    assert (audit(same, same).results.query("measure == 'dia'").filter(like="p_") == 1).all(axis=None)


def test_p_is_never_zero(audit, faces):
    row = audit(faces(), faces(lean=3)).row("dia", "happiness")
    assert row.p_paper == row.p_corrected == 1 / 200


def test_several_probes_and_an_intersection_are_one_family(audit, faces):
    race = {"race": ["black", "white"] * 120}
    flags = ["--attribute", "gender", "--attribute", "Gender + race"]
    sets = {"test": faces(), "probe": (faces(lean=3), race), "second": faces(lean=3)}
    done = audit(sets["test"], sets["probe"], *flags, second=sets["second"])
    dia = done.results.query("measure == 'dia'")
    assert dia.groupby(["probe", "attribute"]).size().to_dict() == {
        ("probe", "gender"): 2,
        ("probe", "gender+race"): 6,
        ("second", "gender"): 2,
    }
    assert "male × white" in {*dia["group"], *dia["reference"]}
    assert dia["p_corrected"].min() == pytest.approx(3 / 200)
    assert "No DiA for gender+race" in done.text
    assert "Too few shuffles" not in done.text

    few = audit(sets["test"], sets["probe"], *flags, "--n-permutations", 58, second=sets["second"])
    assert not few.results["significant"].any()
    assert "Too few shuffles" in few.printed


def test_a_wrong_class_order_is_named(audit, faces):
    test = faces()
    done = audit((test, {"prediction": test.table["expression"].to_numpy()[::-1]}), faces())
    assert "accuracy is 0.0%, and would be 100.0%" in done.text
    assert "neutral as happiness" in done.printed


@pytest.mark.parametrize("answer", ["neutral", "fear"])
def test_a_model_with_one_answer_is_near_chance(audit, faces, answer):
    test = replace(faces(), provenance={"classes": ["happiness", "neutral", "fear"]})
    done = audit((test, {"prediction": answer}), faces())
    assert "normalisation" in done.text
    assert ("Gender was not measured" in done.text) == (answer == "fear")


def test_other_classes_keep_dia_and_are_listed_beside_the_expressions(audit, faces):
    test = faces()
    test = test, {"expression": test.table["expression"].map({"happiness": "smile", "neutral": "no_smile"})}
    done = audit(test, faces(), controls=True)
    assert set(done.results["measure"]) == {"dia"}
    assert done.results["common_mix"].notna().all()
    advice = "--predictions happiness=smile,otherwise=no_smile"
    for said in done.printed, done.text:
        assert "never predicted: no_smile, smile." in said and "no expression: happiness, neutral." in said
        assert "--predictions" in said and "=smile" not in said

    half = audit(test, faces(), "--predictions", "happy=smile")
    assert "120 images can only count as missed" in half.text
    assert "Accuracy: 50.0% of 240 images" in half.printed

    mapped = audit(test, faces(), *advice.split())
    assert set(mapped.results["measure"]) == {"dia", "deo"}
    assert "Accuracy: 100.0% of 240 images" in mapped.printed
    assert "--predictions" not in mapped.text


@pytest.mark.parametrize(
    ("prediction", "said"),
    [(None, "has no predictions"), ([None, *["happiness"] * 119, *["neutral"] * 120], "1 image with no pre")],
)
def test_missing_predictions_are_stated(audit, faces, prediction, said):
    assert said in audit((faces(), {"prediction": prediction}), faces()).text
