import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, selection_rate
from scipy.stats import binomtest, norm, sem

from benchmarks.designs import Population, asked, audited, looks
from fairfer_lib import Audit


def faces(seed=0, **population):
    return Population(**population).draw(np.random.default_rng(seed)).drop(columns="answer")


def counted(**groups):
    """For each group, its (hits, images) of each of two expressions."""
    rows = [
        (shown, shown if image < hits else other, group)
        for group, cells in groups.items()
        for (shown, other), (hits, images) in zip([("anger", "fear"), ("fear", "anger")], cells, strict=True)
        for image in range(images)
    ]
    return pd.DataFrame(rows, columns=["expression", "prediction", "group"])


def found(table, **options):
    (only,) = Audit(table, attributes="group", **options).result.conclusions
    return only


def test_false_positives_are_compared_at_one_mix_of_expressions():
    table = faces(recalls=(0.65,) * 4, angry=0.8, skewed=True)
    gaps = Audit(table, attributes="group").conclusions[0]["gaps"]
    gap = next(each for each in gaps if each["measure"] != "confusion")
    others = table[table["expression"] != "anger"]
    rates = (
        MetricFrame(
            metrics=selection_rate,
            y_true=others["expression"] == "anger",
            y_pred=others["prediction"] == "anger",
            sensitive_features=others[["group", "expression"]],
        )
        .by_group.groupby("group")
        .mean()
    )
    assert (gap["measure"], gap["expression"], gap["worse_off"]) == ("false_positive", "anger", "b")
    assert gap["estimate"] == pytest.approx(rates["b"] - rates["a"]) and 0 < gap["low"] < gap["estimate"]


def test_a_fair_model_is_not_accused_for_its_groups_mix_of_expressions():
    assert found(faces(recalls=(0.7, 0.3, 0.95), skewed=True, images=20_000)).status == "no gap found"


def test_two_classes_have_no_false_positives_but_a_third_predicted_class_has():
    table = faces()
    assert set(Audit(table, attributes="group").table["measure"]) == {"deo", "mean_recall"}
    table.loc[(table["group"] == "b") & (table["expression"] != table["prediction"]), "prediction"] = "fear"
    gaps = found(table).confirmed[["measure", "expression", "group"]]
    assert ["false_positive", "fear", "b"] in gaps.to_numpy().tolist()


def test_recalls_are_wilsons_and_their_average_the_textbooks():
    table = faces(gap=0.1)
    audit, hits = (
        Audit(table, attributes="group"),
        table["expression"].eq(table["prediction"]).groupby([table["expression"], table["group"]]),
    )
    recalls = audit.recalls("group").set_index(["expression", "group"])
    for key, each in hits:
        wilson = binomtest(each.sum(), len(each)).proportion_ci(method="wilson")
        assert recalls.loc[key].tolist() == pytest.approx([each.mean(), *wilson, len(each), len(each)])
    gap, margin = (
        -hits.mean().groupby("group").mean().diff().iloc[1],
        1.96 * np.sqrt((hits.sem() ** 2).sum()) / 2,
    )
    average = audit.measure("mean_recall").iloc[0][["estimate", "ci_low", "ci_high"]]
    assert average.tolist() == pytest.approx([gap, gap - margin, gap + margin], abs=0.002)


def test_the_measures_and_attributes_share_alpha_and_need_no_shuffles():
    table = counted(a=[(8200, 10_000), (5000, 10_000)], b=[(8000, 10_000), (5000, 10_000)])
    error = np.sqrt((0.82 * 0.18 + 0.8 * 0.2) / 10_000)
    for attributes in 1, 4:
        wide = table.assign(**{f"copy{n}": table["group"] for n in range(1, attributes)})
        (gap,) = Audit(wide, attributes=list(wide.filter(regex="group|copy")), n_permutations=1).conclusions[
            -1
        ]["gaps"]
        # Recall has three quarters of alpha, for four one-sided tests.
        assert gap["low"] == pytest.approx(0.02 - norm.isf(0.05 * 0.75 / 4 / attributes) * error, abs=1e-4)


def test_an_interval_excludes_zero_exactly_where_a_gap_is_confirmed():
    pairs = found(faces(recalls=(0.9, 0.7, 0.5), shares=(0.4, 0.3, 0.3), gap=0.3, subjects=900)).pairs
    assert pairs["significant"].any() and pairs["significant"].equals(pairs["simultaneous_low"] > 0)
    assert (pairs["simultaneous_low"] <= pairs["ci_low"]).all() and (
        pairs["ci_high"] <= pairs["simultaneous_high"]
    ).all()


def test_the_bound_covers_the_direction_that_was_not_seen():
    answer = found(counted(a=[(900, 1000), (900, 1000)], b=[(11, 12), (900, 1000)]))
    row = answer.measured.query("measure == 'deo' and expression == 'anger'").iloc[0]
    assert (
        answer.largest_possible == pytest.approx(-row["ci_low"])
        and row["ci_high"] < answer.largest_possible / 2
    )


def test_a_tiny_group_is_named_and_is_never_the_reference():
    table = counted(a=[(900, 1000)] * 2, b=[(890, 1000)] * 2, tiny=[(2, 2), (3, 7)])
    audit = Audit(table, attributes="group", tolerance=10)
    (answer,) = audit.conclusions
    assert (
        answer["left_out"] == ["tiny"] and answer["largest_possible"] < 0.05 and answer["decision"] != "pass"
    )
    # With a tolerance, the table also has the pair that decides, whichever way round that is.
    assert set(Audit(table, attributes="group").table["reference"]) == {"a"}


def test_a_small_group_on_top_does_not_hide_a_gap_between_large_ones():
    answer = found(counted(a=[(900, 1000)] * 2, b=[(800, 1000), (900, 1000)], small=[(11, 12)] * 2))
    assert answer.confirmed.iloc[0][["expression", "reference", "group"]].tolist() == ["anger", "a", "b"]


def test_an_expression_without_labels_is_named_and_stops_a_pass():
    table = faces(gap=0.4, images=6000)
    table["group"] = table["group"].mask(table["expression"] == "anger")
    answer = found(table, tolerance=10, random_labels=True)
    assert (answer.status, answer.left_out_expressions, answer.decision) == (
        "no gap found",
        ("anger",),
        "undecided",
    )
    assert answer.labels_needed


def test_labels_on_the_errors_alone_measure_nothing():
    table = faces()
    audit = Audit(
        table.assign(group=table["group"].mask(table["expression"] == table["prediction"])),
        attributes="group",
    )
    assert (
        audit.conclusions[0]["status"] == "not measured" and audit.conclusions[0]["largest_possible"] is None
    )
    assert audit.summary()


def test_labels_picked_for_convenience_are_not_taken_as_random():
    table = faces()
    chance = np.where(
        table["expression"] != table["prediction"], 1, np.where(table["group"] == "a", 0.3, 0.1)
    )
    table["group"] = table["group"].where(np.random.default_rng(0).random(len(table)) < chance)
    answer, trusting = found(table), found(table, random_labels=True)
    assert (answer.status, answer.estimator, answer.counts.non_random) == (
        "gap not confirmed",
        "worst case",
        answer.counts.labels,
    )
    assert answer.measured["if_random"].any()
    assert (trusting.status, trusting.estimator, trusting.counts.non_random) == (
        "confirmed",
        "weighted sample",
        0,
    )


def test_a_few_blanks_cost_little():
    table = faces(gap=0.12)
    whole, blanks = found(table), found(table.assign(group=table["group"].mask(table.index % 100 == 0)))
    assert blanks.status == "confirmed" and blanks.largest_possible < whole.largest_possible + 0.01


def test_cannot_tell_is_a_missing_label_and_a_dropped_group_is_not():
    table = Population((0.7875,) * 2, hard=(0.1, 0.7)).draw(np.random.default_rng(0))
    table["group"] = table.pop("answer")
    answer = found(table)
    assert (
        answer.status == "gap not confirmed"
        and answer.measured["if_random"].any()
        and answer.counts.cannot_tell > 100
    )
    dropped = found(table.replace("cannot tell", "c"), groups={"group": {"drop": ["c"]}})
    assert (dropped.status, dropped.estimator) == ("confirmed", "full count")


def test_later_rounds_get_less_of_alpha():
    table = faces(gap=0.25).assign(answer=lambda rows: rows["group"])
    rounds = asked(table, np.zeros(len(table), int), 600, 0)
    once, thrice = (
        audited(table, each).result.conclusions[0] for each in (rounds, rounds * (1 + table.index % 3))
    )
    assert (once.rounds, thrice.rounds, once.estimator) == (1, 3, "weighted sample")
    assert (
        0 < thrice.confirmed["simultaneous_low"].iloc[0] < once.confirmed["simultaneous_low"].iloc[0] - 0.01
    )


@pytest.mark.parametrize(
    ("gap", "images", "status", "decision"),
    [
        (0, 6000, "no gap found", "pass"),
        (0.05, 30_000, "confirmed", "pass"),
        (0.25, 6000, "confirmed", "fail"),
        (0, 200, "no gap found", "undecided"),
    ],
)
def test_the_decision(gap, images, status, decision):
    answer = found(faces(gap=gap, images=images), tolerance=10)
    assert (answer.status, answer.decision, answer.labels_needed) == (status, decision, None)
    assert answer.too_small == (decision == "undecided")


def test_the_advice_follows_the_tolerance_and_the_size_of_the_set():
    def advice(images, **options):
        table = faces(images=images)
        answer = found(
            table.assign(group=table["group"].where(table.index < 100)), random_labels=True, **options
        )
        return answer.labels_needed, answer.too_small

    assert advice(20_000, tolerance=20)[0] < advice(20_000, tolerance=10)[0] < advice(20_000, tolerance=5)[0]
    assert advice(204, tolerance=5) == (None, True)


def test_the_advice_before_any_label_counts_the_help_of_guesses():
    table, rng = faces(images=12_000), np.random.default_rng(0)

    def advice(shift):
        seen = looks(table, rng, shift=shift)
        test, probe = (seen, table.drop(columns="group")), (seen[:500], table[["group"]][:500])
        return Audit(test, probe, tolerance=10).result.conclusions[0].labels_needed

    assert advice(shift=3) <= advice(shift=0) / 2


def test_differences_between_models_are_paired():
    table = faces(gap=0.15)
    mended = (table["group"] == "b") & (table.index % 3 == 0)
    second = table.assign(prediction=table["prediction"].mask(mended, table["expression"]))
    audits = {
        "first": Audit(table, attributes="group"),
        "second": Audit(second, attributes="group"),
        "same": Audit(table, attributes="group"),
    }
    rows = Audit.compare(audits).differences.fillna({"expression": ""}).query("reference != 'b'")
    rows = rows.set_index(["model", "expression"])
    gains = second["prediction"] != table["prediction"]
    in_b = gains[(table["group"] == "b") & (table["expression"] == "anger")]
    for key, change, sign in (("second", ""), gains, 1), (("second", "anger"), in_b, -1):
        expected = sign * change.mean() + 1.96 * sem(change) * np.array([0, -1, 1])
        assert rows.loc[key, ["estimate", "ci_low", "ci_high"]].tolist() == pytest.approx(expected, abs=0.005)
    assert rows.loc[("second", "anger"), "simultaneous_low"] < rows.loc[("second", "anger"), "ci_low"]
    # Tango's interval where no pair is discordant, joined across the two groups.
    tango = 1.96**2 / (table.loc[table["expression"] == "anger", "group"].value_counts() + 1.96**2)
    assert rows.loc[("same", "anger"), ["estimate", "ci_high"]].tolist() == pytest.approx(
        [0, np.hypot(*tango)], abs=1e-5
    )


def test_the_change_in_accuracy_is_the_difference_of_the_accuracies():
    first, second = (faces(recalls=(recall,) * 4) for recall in (0.6, 0.75))
    table = first.rename(columns={"prediction": "prediction_a"}).assign(prediction_b=second["prediction"])
    change = Audit(table, attributes="group").differences.query("measure == 'accuracy'").iloc[0]
    paired = table["prediction_b"].eq(table["expression"]) * 1.0 - table["prediction_a"].eq(
        table["expression"]
    )
    expected = paired.mean() + 1.96 * sem(paired) * np.array([0, -1, 1])
    assert change[["estimate", "ci_low", "ci_high"]].tolist() == pytest.approx(expected, abs=0.001)


def test_the_models_own_guesses_keep_their_rows_and_give_no_lead():
    table, rng = faces(gap=0.3), np.random.default_rng(0)
    embeddings = 3 * np.eye(2)[(table["group"] == "b") * 1] + rng.normal(size=(len(table), 2))
    audit = Audit((embeddings, table.drop(columns="group")), (embeddings, table[["group"]]), controls=False)
    (own,) = audit.result.conclusions
    assert audit.measure("guessed_deo")["significant"].any() and own.leads.empty
    assert (own.status, own.labels_needed) == ("not measured", 400)
