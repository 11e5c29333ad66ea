"""Each chapter's sum, with numbers of its own."""

from fairfer_lib._utils.wording import listed
from fairfer_lib.companion.assignments.question import Draw, Question


def _numbers(values: list[float]) -> str:
    return listed(f"{value:g}" for value in values)


def data(draw: Draw) -> Question:
    faces_a, faces_b = draw.randrange(40, 100, 5), draw.randrange(150, 400, 10)
    hits_a, hits_b = draw.randint(faces_a // 2, faces_a - 1), draw.randint(faces_b // 2, faces_b - 1)
    return Question(
        "a gap",
        f"A model recognises {hits_a} of {faces_a} happy faces in group A, and {hits_b} of {faces_b} in "
        "group B. What is DEO, A minus B?",
        f"gap = {hits_a} / {faces_a} - {hits_b} / {faces_b}",
    )


def dia(draw: Draw) -> Question:
    m, j, k = (tuple(draw.shares(3, -0.3, 0.55)) for _ in range(3))
    return Question(
        "DiA from means",
        f"An expression has the mean $m_e = {m}$. Two groups have the means $v_j = {j}$ and $v_k = {k}$. "
        "What is DiA, $j$ minus $k$?",
        f"value = np.dot({m}, np.subtract({j}, {k}))",
    )


def permutation(draw: Draw) -> Question:
    shuffles, above, tied = draw.randrange(99, 600, 50), draw.randint(2, 20), draw.randint(2, 6)
    return Question(
        "a p-value",
        f"Of {shuffles} random shuffles, {above} exceed the observed gap and {tied} more equal it. "
        "What is $p$?",
        f"p_value = (1 + {above} + {tied}) / ({shuffles} + 1)",
    )


def pilot(draw: Draw) -> Question:
    faces = [draw.randrange(600, 950, 50), draw.randrange(100, 300, 20), draw.randrange(40, 100, 10)]
    right = [
        round(size * draw.share(low, low + 0.2)) for size, low in zip(faces, (0.75, 0.5, 0.2), strict=True)
    ]
    return Question(
        "balanced accuracy",
        f"A probe's three groups have {listed(map(str, faces))} faces. A classifier gets "
        f"{listed(map(str, right))} of them right. What is its balanced accuracy?",
        f"balanced = np.mean(np.divide({right}, {faces}))",
    )


def validation(draw: Draw) -> Question:
    truth = draw.shuffled([0, *draw.shares(3, 0.03, 0.25)])
    method = draw.shuffled([0, *draw.shares(3, 0.01, 0.15)])
    return Question(
        "L1",
        "Both tables take A as the reference. The ground truth's validated gaps for B, C, D and E are "
        f"{_numbers(truth)}. A method's are {_numbers(method)}. What is L1?",
        f"distance = np.abs(np.subtract({truth}, {method})).mean()",
    )


def architectures(draw: Draw) -> Question:
    found, others = draw.shares(draw.randint(2, 4), 0.05, 0.2), draw.shares(2, 0.01, 0.04)
    groups, expressions = draw.randint(3, 5), draw.randint(4, 7)
    return Question(
        "average bias",
        f"An attribute has {groups} groups, and there are {expressions} expressions. The significant gaps "
        f"are {_numbers(found)}. Gaps of {_numbers(others)} are not significant, and nor is any other. "
        "What is the average bias?",
        f"average = sum({found}) / (({groups} - 1) * {expressions})",
    )


def sensitivity(draw: Draw) -> Question:
    gaps = sorted(draw.shares(5, 0.02, 0.25), reverse=True)
    p_values = sorted([draw.randint(1, 9) / 1000, 0.03, *draw.sample([0.02, 0.04, 0.07, 0.09, 0.2, 0.4], 3)])
    alpha = draw.choice([0.05, 0.1])
    return Question(
        "moving the line",
        f"Five gaps of {_numbers(gaps)} have p-values of {_numbers(p_values)}. By how much does their "
        rf"average bias rise when $\alpha$ goes from 0.01 to {alpha}?",
        f"rise = sum(gap for gap, p in zip({gaps}, {p_values}) if 0.01 < p <= {alpha}) / 5",
    )


def composition(draw: Draw) -> Question:
    only_a, only_b, share = draw.share(0.04, 0.2), draw.share(-0.15, -0.02), draw.share(0.1, 0.9)
    return Question(
        "the composition part",
        f"With only group A's happy faces in the test set, DiA is {only_a}. With only B's, it is {only_b}. "
        f"Of the real test set's happy faces, {share:.0%} are A. What is the composition part?",
        f"part = ({share} - 0.5) * {only_a} + (0.5 - {share}) * {only_b}",
    )


def encoders(draw: Draw) -> Question:
    values = draw.shares(4, -0.05, 0.2)
    return Question(
        "centring",
        f"DiA, A minus B, is {_numbers(values)} for happiness, sadness, anger and fear. What is the centred "
        "DiA for sadness?",
        f"centred = {values[1]} - np.mean({values})",
    )


def probes(draw: Draw) -> Question:
    smile, rate_a, rate_b = draw.share(0.3, 0.7), draw.share(0.5, 0.7), draw.share(0.25, 0.45)
    value = draw.share(0.05, 0.25)
    return Question(
        "a smile gap",
        f"A smile adds {smile} to a face's happiness score. Group A smiles in {rate_a:.0%} of the probe and "
        f"group B in {rate_b:.0%}. DiA, A minus B, is {value}. What would it be at equal smile rates?",
        f"left = {value} - ({rate_a} - {rate_b}) * {smile}",
    )


def metric(draw: Draw) -> Question:
    comparisons, found = 7 * draw.randint(2, 6), draw.shares(3, 0.06, 0.25)
    return Question(
        "the score of silence",
        f"The ground truth has {comparisons} comparisons. Three are significant, at {_numbers(found)}. On "
        "validated values, what is the mean L1 of a method that always answers zero?",
        f"silence = sum({found}) / {comparisons}",
    )


def alarms(draw: Draw) -> Question:
    expressions, attributes, rate = draw.randint(4, 8), draw.randint(2, 3), draw.share(0.02, 0.12)
    return Question(
        "many chances",
        f"An audit has {expressions} expressions and {attributes} attributes. Each pair of an expression and "
        f"an attribute raises a false alarm with probability {rate}, independently. What is the probability "
        "of at least one?",
        f"probability = 1 - (1 - {rate}) ** ({expressions} * {attributes})",
    )


def benchmark(draw: Draw) -> Question:
    biased, detection, false_alarms = draw.share(0.05, 0.4), draw.share(0.6, 0.95), draw.share(0.05, 0.4)
    return Question(
        "trusting an alarm",
        f"Of some models, {biased:.0%} are biased. A method detects {detection:.0%} of those, and raises a "
        f"false alarm for {false_alarms:.0%} of the fair ones. What share of its alarms are true?",
        f"share = {biased} * {detection} / ({biased} * {detection} + (1 - {biased}) * {false_alarms})",
    )


def real(draw: Draw) -> Question:
    (rate_a, rate_b), people_a, people_b = (
        draw.shares(2, 0.55, 0.9),
        draw.randint(20, 60),
        draw.randint(80, 300),
    )
    return Question(
        "what a small set can show",
        f"A group of {people_a} people has a TPR of {rate_a}, and a group of {people_b} has {rate_b}. What "
        "is the half-width of a 95% interval for their gap? Each TPR has the variance $p(1-p)/n$.",
        f"half_width = 1.96 * np.sqrt({rate_a} * (1 - {rate_a}) / {people_a} "
        f"+ {rate_b} * (1 - {rate_b}) / {people_b})",
    )


def heads(draw: Draw) -> Question:
    head = draw.choice([(3, 4), (4, 3), (4, -3), (6, 8), (8, -6)])
    j, k = (tuple(value / 10 for value in draw.whole_numbers(2, -5, 20)) for _ in range(2))
    threshold = draw.randint(1, 4)
    recalls = [
        f"NormalDist().cdf((np.dot({head}, {mean}) - {threshold}) / np.hypot{head})" for mean in (j, k)
    ]
    return Question(
        "a gap in recall",
        f"Smiling faces are Gaussian, with variance 1 and the mean ${j}$ in group $j$ and ${k}$ in group "
        "$k$. "
        rf"The head says “smile” if $h \cdot z > {threshold}$, with $h = {head}$. What is DEO, $j$ minus "
        r"$k$? $\Phi$ is `NormalDist().cdf`.",
        f"difference = {' - '.join(recalls)}",
    )


def labels(draw: Draw) -> Question:
    hits, misses = draw.randrange(300, 900, 50), draw.randrange(100, 250, 10)
    labelled, (in_hits, in_misses) = draw.randrange(40, 90, 10), draw.whole_numbers(2, 8, 32)
    return Question(
        "weight a recall back",
        f"An expression has {hits} hits and {misses} misses, and you label {labelled} of each. Group A has "
        f"{in_hits} of the labelled hits and {in_misses} of the labelled misses. What is A's recall?",
        f"recall_a = {in_hits} * {hits} / ({in_hits} * {hits} + {in_misses} * {misses})",
    )


def field(draw: Draw) -> Question:
    tpr, fpr, base_rate = draw.share(0.6, 0.95), draw.share(0.04, 0.25), draw.share(0.05, 0.45)
    return Question(
        "precision from the base rate",
        f"A detector has a TPR of {tpr} and an FPR of {fpr} in every group. What is its precision in a group "
        f"where {base_rate:.0%} of faces smile?",
        f"precision = {base_rate} * {tpr} / ({base_rate} * {tpr} + (1 - {base_rate}) * {fpr})",
    )


def verdict(draw: Draw) -> Question:
    margin, rate = draw.share(0.02, 0.06), draw.share(0.55, 0.85)
    return Question(
        "a budget for labels",
        f"You want a 95% interval of ±{margin} on one gap, with both rates near {rate}. How many labelled "
        "images of that expression does each group need?",
        f"images = 2 * {rate} * (1 - {rate}) * (1.96 / {margin}) ** 2",
    )


def capstone(draw: Draw) -> Question:
    expressions, each, recall = draw.randint(3, 7), draw.randrange(30, 130, 10), draw.share(0.55, 0.9)
    return Question(
        "spreading the budget",
        f"You spread {expressions * each} labels evenly over {expressions} expressions. The two groups are "
        f"equally common, and both have a recall of {recall}. How far does a 95% interval for one "
        "expression's gap reach to each side, as a share?",
        f"margin = 1.96 * 2 * np.sqrt({recall} * (1 - {recall}) / {each})",
    )
