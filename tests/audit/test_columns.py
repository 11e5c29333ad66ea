"""What the columns and rows of a test table are taken to mean. Recalls are exact, so the gaps are too."""

import csv
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairfer_lib import Audit
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.limits import MAX_ATTRIBUTES, MAX_COLUMNS, MAX_MODELS
from fairfer_lib.audit.measures.face_labels import LabelState
from fairfer_lib.audit.measures.sets import read_sets

OTHER = {"fear": "joy", "joy": "fear"}


def results(size=400, women=0.5, men=0.8):
    """``size`` faces of each gender and expression. The recalls of fear are given, and joy's are 0.8."""
    table = pd.MultiIndex.from_product(
        [["female", "male"], ["fear", "joy"], range(size)], names=["gender", "expression", "rank"]
    ).to_frame(index=False)
    recall = np.where(table["expression"] == "joy", 0.8, np.where(table["gender"] == "female", women, men))
    hit = table.pop("rank") < np.round(recall * size)
    return table.assign(prediction=table["expression"].where(hit, table["expression"].map(OTHER)))


BIASED, FAIR = results(), results(women=0.8)
FILES = [f"faces/{row}.png" for row in BIASED.index]


def gaps(table, **options):
    """Each model's and attribute's largest confirmed gap, or None."""
    return {
        (each["model"], each["attribute"]): next((round(gap["estimate"], 6) for gap in each["gaps"]), None)
        for each in Audit(table, **options).conclusions
    }


def sets_of(table, **options):
    return read_sets(
        table, None, **{"attributes": (), "groupings": {}, "predictions": {}, "images": False} | options
    )


def refusal(table, **options):
    with pytest.raises(InputError) as caught:
        Audit(table, **options)
    return str(caught.value)


def advised(message):
    """Each --columns that a message offers, as the keyword."""
    options = re.findall(r'--columns ("[^"]+"|\S+)', message)
    return [dict(pair.split("=") for pair in shlex.split(each)[0].split(",")) for each in options]


THIRTY, NONE = {("model", "gender"): 0.3}, {("model", "gender"): None}


def test_only_demographic_columns_are_audited_and_the_rest_are_listed():
    table = FAIR.assign(
        correct=FAIR["expression"] == FAIR["prediction"], config="a", gender_right=[0, 1] * 800
    )
    assert gaps(table) == NONE
    sets = sets_of(table.assign(**{"Skin Tone": ["i", "vi"] * 800}))
    assert list(sets.attributes) == ["gender", "skin_tone"]
    assert "Columns that were not audited: correct, config, gender_right." in sets.test.notes
    assert "gender_right" in sets.caveats[0] and not sets_of(FAIR.assign(config="a")).caveats


def test_with_no_demographic_column_the_user_is_asked():
    table = BIASED.rename(columns={"gender": "cohort"})
    assert "to be audited: cohort? Name it with --attribute" in refusal(table)
    assert (
        gaps(table, attributes=["Cohort"]) == gaps(table, groups={"cohort": {}}) == {("model", "cohort"): 0.3}
    )


@pytest.mark.parametrize("name", ["Pred Gender", "gender_pred", "dominant_gender", "PredictedSex"])
def test_guessed_groups_are_audited_only_by_name_and_are_marked(name):
    table = BIASED.rename(columns={"gender": name})
    assert "A model's guesses" in refusal(table)
    assert len(sets_of(table, attributes=[name]).guessed) == 1
    both = table.assign(race=["a", "b"] * 800)
    assert list(sets_of(both).attributes) == ["race"] and not sets_of(both).guessed
    assert len(sets_of(both, attributes=[f"race+{name}", "race"]).guessed) == 1


@pytest.mark.parametrize("name", ["prediction_gender_balanced", "prediction_age", "gender_balanced_pred"])
def test_a_model_may_have_any_name(name):
    table = FAIR.rename(columns={"prediction": "prediction_old"}).assign(**{name: BIASED["prediction"]})
    assert list(gaps(table, attributes=["gender"]).values()) == [None, 0.3]


POLISH = BIASED.set_axis(["gender", "Klasa", "mój wynik"], axis=1)
ROLES = {"expression": "Klasa", "prediction": "mój wynik"}


def test_columns_may_have_any_names_in_every_kind_of_test_set(tmp_path):
    # These would take roles by their names.
    table = POLISH.assign(expression="x", label="y", prediction_raw="z", actor="w")
    embeddings = np.random.default_rng(0).normal(size=(len(table), 3))
    (tmp_path / "t.csv").write_text("Wyniki\n" + table.to_csv(index=False), encoding="utf-8")
    table.assign(embedding=list(embeddings)).to_parquet(tmp_path / "e.parquet")
    table.to_csv(tmp_path / "n.csv", index=False)
    np.save(tmp_path / "n.npy", embeddings)
    for source in table, (embeddings, table), *(tmp_path / each for each in ("t.csv", "e.parquet", "n.npy")):
        sets = sets_of(source, columns=ROLES)
        columns = ["gender", "expression", "prediction"]
        assert sets.test.table[columns].equals(sets_of(BIASED).test.table) and not sets.subjects_known
    assert gaps(table, columns=ROLES) == THIRTY


def test_columns_of_a_label_table_of_images(tmp_path):
    rows = pd.DataFrame(
        {"plik": list("abcd"), "klasa": ["fear", "joy"] * 2, "kto": list("ppqq"), "sex": list("ffmm")}
    )
    for name in rows["plik"]:
        (tmp_path / name).write_text(name)
    rows.to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(InputError, match="--columns path=COLUMN"):
        sets_of(tmp_path, images=True)
    table = sets_of(
        tmp_path, images=True, columns={"path": "plik", "expression": "klasa", "subject": "kto"}
    ).test.table
    assert table.iloc[2].tolist() == [str(tmp_path / "c"), "fear", "q", "m"]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (ROLES | {"gender": "gender"}, "no role gender"),
        (ROLES | {"subject": "kto"}, "no column named kto"),
        ({"expression": "Klasa", "prediction": "klasa"}, "no other"),
        ({"prediction": "mój wynik"}, "No column of true expressions"),
        (["Klasa"], "maps roles to columns"),
    ],
)
def test_wrong_columns_are_refused(columns, cause):
    assert cause in refusal(POLISH, columns=columns)


@pytest.mark.parametrize("role", ["subject", "split", "path"])
def test_columns_cannot_overlook_what_would_change_the_count(role):
    table = POLISH.assign(**{role: ["train", "test"] * 800})
    assert f"Add {role}={role}" in refusal(table, columns=ROLES)
    assert len(sets_of(table, columns=ROLES | {role: None}).test) == 1600


def test_a_table_with_no_predictions_says_that_first(tmp_path):
    table = BIASED.set_axis(["gender", "true_emotion", "dominant_emotion"], axis=1).assign(file=FILES)
    table.to_csv(path := tmp_path / "t.csv", index=False)
    message = refusal(path)
    assert message.startswith("No column of predictions") and "true_emotion, dominant_emotion" in message
    assert gaps(path, columns=advised(message)[0] | {"prediction": "dominant_emotion"}) == THIRTY


@pytest.mark.parametrize(
    "extra",
    [
        {"prediction_raw": [f"{{'joy': {row}}}" for row in BIASED.index]},
        {"pred_idx": (BIASED["prediction"] == "joy").astype(int)},
        {"prediction_gender": BIASED["gender"]},
    ],
)
def test_other_output_beside_the_answer_can_be_left_out(extra):
    table = BIASED.assign(**extra)
    assert gaps(table, columns=advised(refusal(table))[0]) == THIRTY


def test_two_columns_that_could_have_one_role_are_not_chosen_between():
    table = BIASED.rename(columns={"expression": "label"})
    assert "label or emotion could be the expression" in refusal(table.assign(emotion=BIASED["prediction"]))
    assert gaps(table.assign(emotion=(table["label"] == "joy").astype(int))) == THIRTY


def test_a_mapping_is_checked_against_all_the_models_at_once():
    table = BIASED.assign(prediction_b=BIASED["prediction"].replace("fear", "alarm"))
    assert list(gaps(table, predictions={"alarm": "fear"}).values()) == [0.3, 0.3]
    assert "alram" in refusal(table, predictions={"alram": "fear"})


def test_no_answer_keeps_its_row_and_is_never_mapped_to_a_hit():
    table = BIASED.copy()
    table.loc[:5, "prediction"] = ["", "  ", None, "Unknown", "N/A", "none"]
    predictions = sets_of(table, predictions={"joy": "joy", "otherwise": "fear"}).test.table["prediction"]
    assert len(predictions) == 1600 and predictions.isna().tolist()[:7] == [True] * 6 + [False]
    assert sets_of(table, predictions={"None": "fear"}).test.table["prediction"][5] == "none"
    assert sets_of((np.ones((1600, 2)), table)).test.table["prediction"].isna().sum() == 6


@pytest.mark.parametrize("form", ["{}", "prob_{}"])
def test_a_prediction_from_scores_that_are_nan_is_refused(form):
    table = BIASED.assign(**{form.format(name): (BIASED["prediction"] == name) * 0.8 + 0.1 for name in OTHER})
    table.iloc[2, -2:] = np.nan
    assert re.search(r"scores are NaN.*\n.*row 3", refusal(table))
    table.loc[2, "prediction"] = None
    assert sets_of(table).test.table["prediction"].isna().sum() == 1


@pytest.mark.parametrize("name", ["sample_weight", "Weight", "count"])
def test_weights_are_refused(name):
    assert "weights are not used" in refusal(FAIR.assign(**{name: [1, 4] * 800}))
    assert len(sets_of(FAIR.assign(**{name: 1})).test) == 1600


@pytest.mark.parametrize(
    ("ids", "column"), [({"path": FILES}, "net"), ({}, "model_name"), ({"subject": BIASED.index // 2}, "net")]
)
def test_stacked_models_are_refused(ids, column):
    parts = {"a": results(women=0.6), "b": results(women=0.8, men=0.6)}
    stacked = pd.concat(
        [part.assign(**ids, **{column: name}) for name, part in parts.items()], ignore_index=True
    )
    assert "one column for each model" in refusal(stacked)


def test_the_same_people_in_several_pictures_are_no_stack():
    people = [part.assign(subject=part.index, light=str(n)) for n, part in enumerate([BIASED, FAIR])]
    table = pd.concat(people, ignore_index=True)
    assert len(sets_of(table.assign(path=table.index)).test) == 3200


def test_an_image_that_is_listed_again_counts_once():
    table = BIASED.assign(path=FILES)
    twice = pd.concat([table, table[200:400]], ignore_index=True)
    assert gaps(twice) == THIRTY and sets_of(twice).uncounted == {"listed twice": 200}


FEW = results(50, women=0.6)


@pytest.mark.parametrize("form", ["p{0}/{1}.png", "all\\p{0}\\{1}.png"])
def test_a_folder_of_frames_is_asked_about(form):
    frames = [FEW.assign(file=[form.format(row, frame) for row in FEW.index]) for frame in range(6)]
    table = pd.concat(frames, ignore_index=True)
    yes, no = advised(refusal(table))
    assert gaps(table, columns=yes) == NONE and gaps(table, columns=no) == {("model", "gender"): 0.2}


def test_people_above_their_clips_are_asked_about():
    table = BIASED.assign(path=[f"p{row // 40}/{row}/first.png" for row in BIASED.index])
    assert re.search("is the folder, such as .*p0, the subject", refusal(table))


def test_folders_that_only_repeat_the_labels_raise_no_question():
    table = BIASED.assign(race=["a", "b"] * 800)
    paths = table["race"] + "/" + table["gender"] + "/" + table["expression"] + "/" + table.index.astype(str)
    assert "subject" not in sets_of(table.assign(path=paths)).test.table


@pytest.mark.parametrize("kind", ["csv", "parquet", "frame"])
@pytest.mark.parametrize("names", [FILES[:200], range(200)])
def test_repeats_in_the_row_names_are_asked_about(tmp_path, kind, names):
    source = pd.concat([FEW.set_axis(names)] * 6)
    if kind != "frame":
        getattr(source, f"to_{kind}")(source := tmp_path / f"t.{kind}")
    assert sets_of(source, columns=advised(refusal(source))[0]).test.table["subject"].nunique() == 200


def test_a_counter_that_starts_again_is_no_subject():
    parts = [part.reset_index(drop=True) for _, part in BIASED.groupby("expression")]
    assert list(sets_of(pd.concat(parts)).test.table) == list(BIASED)


def test_row_names_that_have_no_header_are_named_as_the_cause(tmp_path):
    BIASED.to_csv(tmp_path / "t.tsv", sep="\t", index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    assert "row.names = FALSE" in refusal(tmp_path / "t.tsv")


@pytest.mark.slow
def test_a_thousand_columns_are_read(tmp_path):
    table = results(10).join(pd.DataFrame(0.5, range(40), range(1010)).add_prefix("f"))
    table.to_csv(tmp_path / "t.csv", index=False)
    assert sets_of(tmp_path / "t.csv").test.table[list(BIASED)].equals(sets_of(results(10)).test.table)


def test_limits(tmp_path):
    def widened(count, prefix, value):
        return FEW.join(pd.DataFrame(value, FEW.index, range(count)).add_prefix(prefix))

    (wide := widened(MAX_COLUMNS, "f", 1)[:2]).to_csv(tmp_path / "t.csv", index=False)
    assert all(f"limit is {MAX_COLUMNS:,}" in refusal(each) for each in (wide, tmp_path / "t.csv"))
    assert f"limit is {MAX_MODELS} models" in refusal(widened(MAX_MODELS, "prediction_", "joy"))
    many = widened(MAX_ATTRIBUTES + 1, "a", "x")
    assert f"limit is {MAX_ATTRIBUTES}" in refusal(many, attributes=list(many)[3:])


def test_a_home_folder_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    FEW.assign(path=FILES[:200], embedding=[[1.0, row] for row in FEW.index]).to_parquet(
        tmp_path / "e.parquet"
    )
    FEW.assign(path=FILES[:200]).to_parquet(tmp_path / "t.parquet")
    (tmp_path / "skip.txt").write_text("3.png")
    for name in "e", "t":
        assert len(sets_of(f"~/{name}.parquet", exclude="~/skip.txt").test) == 199


@pytest.fixture
def pictures(tmp_path):
    """Forty pictures of noise. The last three are the first one again: twice as a file, once as pixels."""
    table = results(10).assign(path=[str(tmp_path / f"{row}.png") for row in range(40)])
    noise = np.random.default_rng(0).integers(256, size=(40, 24, 24), dtype="u1")
    for row, path in enumerate(table["path"]):
        Image.fromarray(noise[row if row < 37 else 0]).save(path, format="BMP" if row == 39 else "PNG")
    return table


def copies_of_the_first(sets):
    subjects = sets.test.table["subject"]
    return subjects.index[subjects == subjects[0]].tolist()


def test_exact_copies_are_one_subject_however_few(pictures):
    sets = sets_of(pictures)
    assert copies_of_the_first(sets) == [0, 37, 38, 39] and not sets.caveats and not sets.subjects_known
    assert copies_of_the_first(sets_of(pictures.assign(subject=pictures.index // 2))) == [
        0,
        1,
        36,
        37,
        38,
        39,
    ]


def test_copies_of_one_missed_picture_do_not_accuse_a_fair_model(tmp_path):
    missed = FAIR.query("gender == 'female' and expression == 'fear' and prediction == 'joy'")[:1]
    table = pd.concat([FAIR, *[missed] * 65], ignore_index=True)
    paths = [tmp_path / f"{row}.png" for row in table.index]
    for path in paths[1600:]:
        path.write_bytes(b"one picture")
    assert gaps(table) != NONE == gaps(table.assign(path=paths))


def test_a_search_for_copies_that_is_cut_short_is_said(pictures, monkeypatch):
    pictures.loc[1, "path"] += ".absent"
    sets = sets_of(pictures)
    assert copies_of_the_first(sets) == [0, 37, 38, 39] and "1 of 40 pictures" in sets.caveats[0]
    monkeypatch.setattr("fairfer_lib.data.copies.MOST_COMPARED", 20)
    sets = sets_of(pictures)
    assert copies_of_the_first(sets) == [0, 37, 38] and "beyond identical files" in sets.caveats[1]


def test_each_face_has_one_state():
    table = results(2).assign(race=["a", "b", "c", "cannot tell", None, "a", "b", "c"])
    table.loc[7, "gender"] = None
    labels = Audit(
        table, attributes=["race", "gender+race"], groups={"race": {"drop": "c"}}
    ).inputs.sets.labels
    known, dropped = LabelState.LABELLED, LabelState.DROPPED
    states = [known, known, dropped, LabelState.CANNOT_TELL, LabelState.UNLABELLED, known, known, dropped]
    for each in labels["race"], labels["gender+race"]:
        assert each.state.tolist() == states and each.dropped == {"c": 2}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("images", [False, True])
def test_every_row_is_counted_or_named(tmp_path, seed, images):
    rng = np.random.default_rng(seed)
    table = FEW.assign(path=[f"{row}.png" for row in FEW.index], split=rng.choice(["test", "train", ""], 200))
    table["expression"] = table["expression"].mask(rng.random(200) < 0.1)
    table = pd.concat([table, table.sample(30, random_state=seed)])
    for name in table["path"]:
        (tmp_path / name).write_text(name)
    table.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "skip.txt").write_text("\n".join(table["path"][:20]))
    sets = sets_of(
        tmp_path / "t.csv", images=images, exclude=tmp_path / "skip.txt", split=[None, "test"][seed % 2]
    )
    assert len(sets.test) + sum(sets.uncounted.values()) == 230 and len(sets.uncounted) == 5
    assert len(sets.test) == table[20:200].query("split == 'test'")["expression"].count()


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_rows_and_unrelated_columns_change_no_conclusion(seed):
    rng = np.random.default_rng(seed)
    table = results(int(rng.integers(100, 400)), *rng.uniform(0.55, 0.9, 2))
    size = len(table)
    table = table.assign(subject=np.arange(size) // 2) if seed % 2 else table
    unrelated = {
        "correct": table["expression"] == table["prediction"],
        "batch": np.arange(size) % 2,
        "camera": rng.integers(12, size=size),
        "confidence": rng.random(size),
        "pred_score": rng.random(size),
        "name": rng.choice(["a", "b"], size),
        "comment": rng.choice(["", "blurred", "dark; small"], size),
        "id": rng.permutation(size),
        "run": "first",
    }
    changed = (
        table.assign(**unrelated).sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    )
    (before,), (after,) = (Audit(each, tolerance=10).conclusions for each in (table, changed))
    assert all(before[key] == after[key] for key in ("attribute", "status", "decision", "left_out"))
    assert after["largest_possible"] == pytest.approx(before["largest_possible"])
    assert after["gaps"] == [pytest.approx(gap) for gap in before["gaps"]]
