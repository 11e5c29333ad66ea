import pandas as pd
import pytest

from fairfer_lib._utils.errors import InputError
from fairfer_lib.data.predictions import read_predictions

CLEAN = pd.DataFrame(
    {
        "expression": ["happiness", "anger", "anger"],
        "prediction": ["happiness", "no face", None],
        "gender": ["female", "male", None],
        "subject": ["01", "B", "01"],
    }
)
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, sep="\t", encoding="utf-16"),
    "txt": lambda table, path: path.write_text("Results, May\n\n" + table.to_csv(sep=";", index=False)),
    "xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_kind_of_file_equals_the_dataframe(tmp_path, suffix):
    WRITERS[suffix](CLEAN.replace("happiness", "Happy"), path := tmp_path / f"results.{suffix}")
    pd.testing.assert_frame_equal(read_predictions(path).table, CLEAN)
    pd.testing.assert_frame_equal(read_predictions(CLEAN).table, CLEAN)


@pytest.mark.parametrize(
    "names",
    [
        ("y_true", "y_pred"),
        ("gt", "y_hat"),
        ("True Label", "Predicted Label"),
        ("emotion", "pred"),
        ("actual", "predicted_emotion"),
    ],
)
def test_other_spellings_of_the_columns(names):
    table = CLEAN.rename(columns=dict(zip(["expression", "prediction"], names, strict=True)))
    pd.testing.assert_frame_equal(read_predictions(table).table, CLEAN)


def test_several_models_are_told_from_scores_and_predicted_groups():
    others = {"ViT_pred": "Angry", "prediction_b": "joy", "pred_gender": "male", "prediction_happy": 0.3}
    others |= {"wearing_hat": "no"}
    faces = read_predictions(CLEAN.assign(**others))
    assert faces.prediction_columns == ["prediction", "prediction_vit", "prediction_b"]
    assert faces.table.loc[0, faces.prediction_columns].tolist() == ["happiness", "anger", "happiness"]
    assert faces.attributes == ["gender", "pred_gender", "score_happy", "wearing_hat"]


def test_the_images_need_not_exist(tmp_path):
    CLEAN.assign(file=["a.jpg", "x\\b.jpg", "c.jpg"]).to_csv(tmp_path / "results.csv")
    assert read_predictions(tmp_path / "results.csv").table["path"][1] == str(tmp_path / "x" / "b.jpg")


def test_numbered_expressions():
    table = pd.DataFrame({"y_true": [0, 1], "y_pred": [1.0, None]})
    assert read_predictions(table).table.iloc[0].tolist() == ["0", "1"]
    assert read_predictions(table, classes=["sad", "happy"]).table.iloc[0].tolist() == [
        "sadness",
        "happiness",
    ]
    with pytest.raises(InputError, match="Give 'classes'"):
        read_predictions(table.assign(y_true="sad"))


@pytest.mark.parametrize(
    ("column", "what"), [("expression", "true expressions"), ("prediction", "predictions")]
)
def test_a_column_that_is_needed_is_named(column, what):
    with pytest.raises(InputError, match=f"No column of {what} was found"):
        read_predictions(CLEAN.drop(columns=column))
