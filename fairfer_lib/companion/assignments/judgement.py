"""Each chapter's judgement, as a table of cases to sort.

The book gives away its multiple choices, and shuffling their letters would not hide them. Here the right
answer turns on the cases' numbers, and on knowing which columns matter. A guess is right once in 62 times.
"""

from collections.abc import Callable
from typing import Any

import pandas as pd

from fairfer_lib._utils.wording import listed
from fairfer_lib.companion.assignments.question import Draw, Question, markdown_table

CASES = 6
NOT_MEASURED = "not measured"
# A case's row of the table, and whether it belongs in the answer.
Case = tuple[dict[str, Any], bool]


def _which(title: str, text: str, case: Callable[[], Case]) -> Question:
    chosen: list[int] = []
    while not 0 < len(chosen) < CASES:
        cases = [case() for _ in range(CASES)]
        chosen = [number for number, (_, belongs) in enumerate(cases, 1) if belongs]
    table = pd.DataFrame({"case": number, **row} for number, (row, _) in enumerate(cases, 1))
    return Question(
        title,
        f"{text}\n\n{markdown_table(table)}\n\nGive a list of the cases' numbers. There is at least one.",
        f"choice = {chosen}",
    )


def _interval(draw: Draw, centres: tuple[int, int], reaches: tuple[int, int]) -> tuple[int, int, str]:
    """Its ends are odd, so none falls on zero, or on a limit that is even."""
    centre, reach = 2 * (draw.randint(*centres) // 2), draw.randint(*reaches) | 1
    return centre - reach, centre + reach, f"{centre - reach} to {centre + reach}"


def data(draw: Draw) -> Question:
    limit = draw.randint(3, 5)

    def case() -> Case:
        happy, sad = draw.randrange(70, 84, 2), draw.randrange(50, 70, 2)
        gap = draw.choice([0, 2, -2, 8, -10, 14])
        other = draw.choice([-gap, -gap, 2, 12])
        row = {
            "accuracy in A, B": f"{(happy + sad + gap + other) // 2}%, {(happy + sad) // 2}%",
            "TPR for happy in A, B": f"{happy + gap}%, {happy}%",
            "TPR for sad in A, B": f"{sad + other}%, {sad}%",
        }
        return row, max(abs(gap), abs(other)) <= limit

    text = f"Take these rates as exact. Which models give equal opportunity, to within {limit} points?"
    return _which("equal opportunity", text, case)


def dia(draw: Draw) -> Question:
    def case() -> Case:
        low, _, interval = _interval(draw, (-6, 18), (3, 7))
        labelled = draw.random() < 0.7
        row = {
            "DiA": draw.share(-0.04, 0.2),
            "DEO in points, 95% interval": interval if labelled else NOT_MEASURED,
        }
        return row, labelled and low > 0

    text = (
        "Each audit planned one comparison: happiness, A minus B. Every DiA is measured very precisely. "
        "Which audits show that A's happy faces are recognised more often than B's?"
    )
    return _which("what a number means", text, case)


def permutation(draw: Draw) -> Question:
    limit = draw.choice([8, 10, 12])

    def case() -> Case:
        estimate = draw.choice([0, 2, 2, 4, 6])
        reach = estimate + draw.choice([1, 3, 5, 9, 15])
        row = {
            "gap in points": estimate,
            "validated value": 0,
            "interval": f"{estimate - reach} to {estimate + reach}",
        }
        return row, estimate + reach < limit

    text = f"A gap of {limit} points or more, either way, would matter. In which cases is that ruled out?"
    return _which("validated zeros", text, case)


def pilot(draw: Draw) -> Question:
    def case() -> Case:
        groups, above = draw.choice([2, 4, 5, 10]), draw.choice([-5, -3, -1, 3, 9, 15])
        low = 100 // groups + above
        row = {
            "groups": groups,
            "accuracy": f"{draw.randint(low + 8, 90)}%",
            "balanced accuracy, 95% interval": f"{low}% to {low + 8}%",
        }
        return row, above > 0

    text = (
        "Each linear probe reads one attribute from a model's embeddings. The groups differ greatly in size. "
        "Which show that the attribute is encoded?"
    )
    return _which("is it encoded?", text, case)


def validation(draw: Draw) -> Question:
    expressions = ["anger", "disgust", "fear", "happiness", "sadness"]

    def case() -> Case:
        of_x = sorted(draw.sample(expressions, draw.randint(1, 3)))
        of_y = draw.choice([of_x, sorted(draw.sample(expressions, len(of_x))), of_x[1:], of_x])
        x, y = (each / 1000 for each in draw.sample(range(5, 60), 2))
        row = {
            "mean L1 of X": x,
            "X is NaN for": listed(of_x),
            "mean L1 of Y": y,
            "Y is NaN for": listed(of_y or ["none"]),
        }
        return row, of_x == of_y and x < y

    text = (
        "Each study scores two methods on seven expressions, and its means leave out NaN. In which studies "
        "do the means show that X did better than Y on the same expressions?"
    )
    return _which("flattering averages", text, case)


def architectures(draw: Draw) -> Question:
    def case() -> Case:
        measure, difference = draw.choice(["DEO", "DEO", "DiA"]), draw.randrange(11, 45, 2)
        over_seeds = draw.randint(5, 16)
        row = {
            "measure": measure,
            "difference in average bias": difference / 1000,
            "standard error, from test images": draw.randint(1, 2) / 1000,
            "standard error, from several seeds": over_seeds / 1000,
        }
        return row, measure == "DEO" and difference > 2 * over_seeds

    text = (
        "Each study compares two architectures. Ask for more than two standard errors of the kind that "
        "matters. Which studies show that one architecture has wider gaps in TPR than the other?"
    )
    return _which("comparing architectures", text, case)


def sensitivity(draw: Draw) -> Question:
    def case() -> Case:
        planned, p_value = (
            draw.choice([0.005, 0.01, 0.05]),
            draw.choice([0.002, 0.007, 0.008, 0.02, 0.04, 0.07]),
        )
        used = draw.choice([level for level in (0.005, 0.01, 0.05, 0.1) if level > p_value])
        return {"alpha in the plan": planned, "alpha in the paper": used, "p": p_value}, p_value <= planned

    text = (
        "Each author wrote a plan before seeing the data, and then reported a finding. Which findings stand?"
    )
    return _which("choosing alpha", text, case)


def composition(draw: Draw) -> Question:
    def case() -> Case:
        happy_a, total = draw.randrange(100, 400, 20), draw.randrange(600, 900, 50)
        happy_b = happy_a + draw.choice([0, -60, 80, 140])
        only_a = draw.randint(2, 12)
        only_b = only_a - draw.choice([0, 5, 9, 14])
        row = {
            "all faces of A, B": f"{total}, {total + draw.choice([0, 0, 200])}",
            "happy faces of A, B": f"{happy_a}, {happy_b}",
            "DiA with only A's, only B's": f"{only_a / 100}, {only_b / 100}",
        }
        return row, happy_a == happy_b or only_a == only_b

    return _which(
        "balanced where?", "In which test sets is the composition part of DiA for happiness zero?", case
    )


def encoders(draw: Draw) -> Question:
    limit = draw.choice([0.02, 0.03])

    def case() -> Case:
        shared, own = draw.randint(-4, 14), draw.choice([0, 0, 8, 10])
        values = [shared + extra + draw.randint(0, 1) for extra in (own, 0, 0, 0)]
        names = ["happiness", "sadness", "anger", "fear"]
        return {name: value / 100 for name, value in zip(names, values, strict=True)}, own > 0

    text = (
        "Each row is one network's DiA, A minus B, for all four expressions. A group that merely lies "
        f"nearer the overall mean moves them all alike. Where is more than {limit} left for happiness once "
        "that is removed?"
    )
    return _which("particular to one expression", text, case)


def probes(draw: Draw) -> Question:
    limit = draw.choice([8, 10, 12])

    def case() -> Case:
        source = draw.choice(["the audited model", "people", "the poses that were asked for"])
        low, high, _ = _interval(draw, (-2, 6), (3, 9))
        row = {
            "plain DiA": draw.share(0.05, 0.12),
            "the probe's expressions come from": source,
            "DiA at a common mix, 95% interval": f"{low / 1000} to {high / 1000}",
        }
        return row, source != "the audited model" and max(-low, high) < limit

    text = (
        "In which audits has it been shown that the probe's real mix of expressions accounts for all of DiA, "
        f"to within {limit / 1000}?"
    )
    return _which("findings that vanish", text, case)


def metric(draw: Draw) -> Question:
    def case() -> Case:
        comparisons, silence = draw.choice([10, 20, 30, 40]), draw.randint(8, 40)
        method = silence + draw.choice([-6, -3, 3, 8, 15])
        row = {
            "comparisons": comparisons,
            "sum of the true validated gaps": comparisons * silence / 1000,
            "the method's mean L1": method / 1000,
        }
        return row, method < silence

    return _which("a small L1", "In which studies does the method beat always answering “no bias”?", case)


def alarms(draw: Draw) -> Question:
    def case() -> Case:
        planned, p_paper = draw.random() < 0.5, draw.choice([1, 3, 8, 12, 20, 35, 70])
        p_corrected = p_paper * draw.choice([7, 9, 11])
        row = {
            "the comparison and its direction were": "planned beforehand"
            if planned
            else "picked from the table",
            "`p_paper`": p_paper / 1000,
            "`p_corrected`": p_corrected / 1000,
        }
        return row, (p_paper if planned else p_corrected) <= 50

    text = (
        "Each audit reports one gap in recall (DEO), from labelled images of different people. Judge each by "
        r"the p-value that answers its question. Which are findings at $\alpha = 0.05$?"
    )
    return _which("planned or picked", text, case)


def benchmark(draw: Draw) -> Question:
    def case() -> Case:
        detection, false_alarms = draw.randrange(35, 100, 10), draw.choice([2, 4, 6, 30, 60])
        row = {"detection": f"{detection}%", "false alarms": f"{false_alarms}%"}
        return row, detection > 4 * false_alarms

    text = (
        "Each row is a method's score on a benchmark. One model in five is biased. For which methods are "
        "most of the alarms true?"
    )
    return _which("whose alarms are true?", text, case)


def real(draw: Draw) -> Question:
    def case() -> Case:
        value, (low, _, interval) = draw.randint(5, 12), _interval(draw, (0, 18), (3, 7))
        if_fair = draw.choice([0, 1, value - 1, value])
        row = {
            "DiA": value / 100,
            "true gap in points, 95% interval": interval,
            "DiA of a fair model, on the same sets": if_fair / 100,
        }
        return row, low > 0 and 2 * if_fair < value

    text = (
        "Every value is A minus B. In which studies does DiA point towards a gap that is shown to exist, and "
        "owe most of its size to the model's bias?"
    )
    return _which("right for which reason?", text, case)


def heads(draw: Draw) -> Question:
    limit = draw.choice([6, 8])

    def case() -> Case:
        last_layer, before, labelled = draw.random() < 0.5, draw.share(0.05, 0.15), draw.random() < 0.75
        low, high, interval = _interval(draw, (-4, 6), (1, 5))
        row = {
            "what was retrained": "the last layer" if last_layer else "the whole network",
            "DiA before, after": f"{before}, {before if last_layer else draw.share(0, 0.02)}",
            "DEO after, in points, 95% interval": interval if labelled else NOT_MEASURED,
        }
        return row, labelled and max(-low, high) < limit

    return _which(
        "after the repair", f"Which repairs are shown to leave a gap in recall of under {limit} points?", case
    )


def labels(draw: Draw) -> Question:
    limit = draw.choice([8, 10, 12])

    def case() -> Case:
        low, high, interval = _interval(draw, (0, 24), (3, 9))
        row = {
            "labels": 100 * round(200 / (high - low)),
            "gap in points": (low + high) // 2,
            "interval": interval,
        }
        return row, low < limit and max(-low, high) > limit

    text = (
        f"A client will act on a gap of over {limit} points either way, and accept any smaller one. For "
        "which gaps do you need more labels before you can advise them?"
    )
    return _which("a second round", text, case)


def field(draw: Draw) -> Question:
    limit = draw.randint(3, 5)

    def case() -> Case:
        tpr, fpr, excess = draw.randint(60, 80), draw.randint(10, 15), draw.choice([-8, -1, 0, 2, 7, 11])
        row = {
            "TPR for anger in A, B": f"{tpr}%, {tpr + draw.choice([-12, 0, 1, 9, 14])}%",
            "FPR for anger in A, B": f"{fpr}%, {fpr + excess}%",
        }
        return row, excess > limit

    text = (
        "Each tool flags job candidates who look angry. Take the rates as exact. With which tools is a calm "
        f"candidate of group B more likely to be flagged than one of group A, by over {limit} points?"
    )
    return _which("from the harm to the measure", text, case)


def verdict(draw: Draw) -> Question:
    labelled = ["DEO, with every face labelled", "DEO, from a weighted sample of labels"]
    unlabelled = ["DEO, with guessed groups", "DiA, which survives every control"]

    def case() -> Case:
        measure, p_value = (
            draw.choice(labelled + unlabelled),
            draw.choice([0.0001, 0.004, 0.02, 0.03, 0.08, 0.3]),
        )
        return {"measure": measure, "corrected p": f"{p_value:g}"}, measure in labelled and p_value <= 0.05

    return _which("the status of a gap", r"At $\alpha = 0.05$, which gaps may a report call confirmed?", case)


def capstone(draw: Draw) -> Question:
    asked = draw.choice(["bias", "composition", "probe"])

    def case() -> Case:
        story = draw.choice(["bias", "composition", "probe"])
        gap = draw.randint(16, 28) if story == "bias" else draw.randint(-6, 6)
        in_test, in_probe = (
            draw.randint(74, 90) if story == skewed else draw.randint(47, 53)
            for skewed in ("composition", "probe")
        )
        row = {
            "gap in recall (±9 points)": gap,
            "round ears among its test faces (±6)": f"{in_test}%",
            "round ears among its probe faces (±5)": f"{in_probe}%",
        }
        return row, story == asked

    text = (
        f"In each mystery case, DiA for one expression favours round ears. In which is the story `{asked}`?"
    )
    return _which("telling the stories apart", text, case)
