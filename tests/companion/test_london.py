import pytest

from fairfer_lib import Audit
from fairfer_lib.companion import london
from fairfer_lib.companion.checks import answer_key


def test_the_exercises_answers_are_what_an_audit_of_the_counts_gives():
    counts, key = london.counts("mini-Xception"), answer_key()
    faces = counts.loc[counts.index.repeat(counts["faces"])].drop(columns="faces").reset_index(drop=True)
    faces["hit"] = faces["prediction"] == faces["expression"]
    (conclusion,) = Audit(faces, attributes=["gender"], adjust_for=["age"], n_permutations=999).conclusions
    (gap,) = (each for each in conclusion["stratified"] if each["measure"] == "deo" and each["adjusted_for"])
    plain, adjusted, margin = (
        key[f"field-{name}"]["cases"][0]["answer"] for name in ("widest", "adjusted", "margin")
    )
    assert (gap["expression"], gap["worse_off"]) == ("smiling", "male")
    assert [gap["overall"], gap["estimate"]] == pytest.approx([plain, adjusted], abs=1e-4)
    assert gap["high"] - gap["low"] > 2 * margin
