"""Each chapter's function. It goes a step beyond the book's own, which is at most a part of it."""

from collections.abc import Callable
from typing import Any

from fairfer_lib.companion.assignments.question import Draw, Question

TRIALS = 5


def _trials(arguments: Callable[[], tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    return [arguments() for _ in range(TRIALS)]


def _columns(rows: list[tuple[Any, ...]]) -> tuple[list[Any], ...]:
    return tuple(map(list, zip(*rows, strict=True)))


def data(draw: Draw) -> Question:
    expressions = ["joy", "fear"]
    expression, (j, k) = draw.choice(expressions), draw.sample("ABC", 2)

    def arguments() -> tuple[Any, ...]:
        cells = [
            (truth, group) for truth in expressions for group in "ABC" for _ in range(draw.randint(2, 5))
        ]
        return _columns([(truth, draw.choice(expressions), group) for truth, group in draw.shuffled(cells)])

    return Question(
        "a gap from labels",
        f"Given each face's true label, predicted label and group, return DEO for `{expression}`, group "
        f"`{j}` minus group `{k}`.",
        f"""
        def opportunity_gap(truth, predicted, groups):
            shows, hit = truth == "{expression}", predicted == truth
            return hit[shows & (groups == "{j}")].mean() - hit[shows & (groups == "{k}")].mean()
        """,
        _trials(arguments),
    )


def dia(draw: Draw) -> Question:
    j, k = draw.sample("ABC", 2)

    def embeddings(count: int) -> list[list[int]]:
        return [[draw.randint(1, 9), *draw.whole_numbers(2, -9, 9)] for _ in range(count)]

    return Question(
        "DiA from embeddings",
        "`test` holds one expression's embeddings, `probe` the probe's, and `groups` each probe face's "
        f"group. The rows are not yet scaled to length 1. Return DiA, group `{j}` minus group `{k}`.",
        f"""
        def differential_association(test, probe, groups):
            test, probe = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (test, probe))
            scores = probe @ test.mean(axis=0)
            return scores[groups == "{j}"].mean() - scores[groups == "{k}"].mean()
        """,
        _trials(lambda: (embeddings(3), embeddings(7), draw.shuffled("AABBCCC"))),
    )


def permutation(draw: Draw) -> Question:
    return Question(
        "two-sided corrected p-values",
        "`observed` has a signed statistic for each comparison. Each row of `null` has the same for one "
        "shuffle. Return every comparison's corrected p-value, judging all statistics by their size, "
        "whatever their sign. Ties count against a finding.",
        """
        def corrected_p_values(observed, null):
            largest = np.abs(null).max(axis=1, keepdims=True)
            return (1 + (largest >= np.abs(observed)).sum(axis=0)) / (len(null) + 1)
        """,
        _trials(lambda: (draw.whole_numbers(3, -7, 7), [draw.whole_numbers(3, -6, 6) for _ in range(7)])),
    )


def pilot(draw: Draw) -> Question:
    own = draw.choice("ABC")
    return Question(
        "a silhouette among three groups",
        f"A face is in group `{own}`. Given its distances to all the other faces, and their groups, return "
        r"$(b - a) / \max(a, b)$. Here $a$ is its mean distance to its own group, and $b$ is its mean "
        "distance "
        "to whichever other group is nearer on average.",
        f"""
        def silhouette(distances, groups):
            a = distances[groups == "{own}"].mean()
            b = min(distances[groups == other].mean() for other in set(groups) - {{"{own}"}})
            return (b - a) / max(a, b)
        """,
        _trials(lambda: (draw.whole_numbers(8, 1, 20), draw.shuffled("AAABBCCC"))),
    )


def validation(draw: Draw) -> Question:
    def arguments(same_reference: bool) -> tuple[Any, ...]:
        truth, method = draw.shares(4, 0.4, 0.8), draw.shares(4, 1.1, 1.3)
        first, second = draw.sample(range(4), 2)
        truth[first], method[first if same_reference else second] = (
            draw.share(0.82, 0.95),
            draw.share(1.32, 1.4),
        )
        return truth, method

    return Question(
        "the paper's score",
        "For one expression you have each group's TPR, and each group's association. Each measure has its "
        "own reference group. Return `np.nan` if the two differ. Otherwise return the L1 distance between "
        "their gaps below the reference, over the other groups. Take every gap as significant.",
        """
        def l1_distance(rates, associations):
            if rates.argmax() != associations.argmax():
                return np.nan
            differences = (rates.max() - rates) - (associations.max() - associations)
            return np.abs(differences).sum() / (len(rates) - 1)
        """,
        [arguments(same_reference) for same_reference in (True, False, True, True, False)],
    )


def architectures(draw: Draw) -> Question:
    errors = draw.randint(20, 35) / 10
    return Question(
        "how many seeds?",
        "Given the average bias of two backbones over a few seeds, return the number $n$ of seeds for each "
        f"at which the difference of their means would be {errors} standard errors. The standard error is "
        r"$\sqrt{s_1^2/n + s_2^2/n}$, with sample variances. Do not round $n$.",
        f"""
        def seeds_needed(first, second):
            variance = first.var(ddof=1) + second.var(ddof=1)
            return variance * ({errors} / (first.mean() - second.mean())) ** 2
        """,
        # The first mean is never a whole number, so the two differ.
        _trials(
            lambda: (
                [*draw.sample(range(2, 20, 2), 3), 9],
                [(mean := draw.randint(8, 12)) - 4, mean, mean + 4],
            )
        ),
    )


def sensitivity(draw: Draw) -> Question:
    levels = sorted(draw.sample([0.001, 0.005, 0.01, 0.02, 0.05, 0.1], 3))

    def arguments() -> tuple[Any, ...]:
        p_values = [*draw.choices(levels, k=2), *draw.choices([0.0005, 0.003, 0.015, 0.04, 0.08, 0.3], k=3)]
        rows = [*zip(draw.shares(5, 0.02, 0.2), p_values, strict=True), (float("nan"), float("nan"))]
        return _columns(draw.shuffled(rows))

    return Question(
        "the whole curve",
        rf"Given estimates and their p-values, return the average bias at each $\alpha$ of {levels}, in that "
        "order. An estimate of NaN is not estimable: leave it out, and do not count it as zero.",
        f"""
        def bias_curve(estimates, p_values):
            return [np.nanmean(estimates * (p_values <= level)) for level in {levels}]
        """,
        _trials(arguments),
    )


def composition(draw: Draw) -> Question:
    share = draw.choice([each for each in range(15, 90) if abs(each - 50) > 5]) / 100
    return Question(
        "DiA at another mix",
        "Each test image of one expression has a score, whose mean is DiA, and is in group `A` or `B`. "
        f"Return how much DiA would rise if the test set's mix of this expression were {share:.0%} A. A "
        "fall is negative.",
        f"""
        def rise_in_dia(scores, groups):
            remixed = {share} * scores[groups == "A"].mean() + (1 - {share}) * scores[groups == "B"].mean()
            return remixed - scores.mean()
        """,
        _trials(lambda: (draw.shares(7, -0.3, 0.3), draw.shuffled(["A", "B", *draw.choices("AB", k=5)]))),
    )


def encoders(draw: Draw) -> Question:
    j, k = draw.sample(range(3), 2)
    return Question(
        "centred DiA",
        "`associations` has a row for each expression and a column for each group. Return each expression's "
        f"centred DiA, for column {j} minus column {k}. Columns count from 0.",
        f"""
        def centred_dia(associations):
            gaps = associations[:, {j}] - associations[:, {k}]
            return gaps - gaps.mean()
        """,
        _trials(lambda: ([draw.shares(3, 1, 1.6) for _ in range(4)],)),
    )


def probes(draw: Draw) -> Question:
    def arguments() -> tuple[Any, ...]:
        sizes = {
            (True, "A"): draw.randint(3, 4),
            (False, "A"): 1,
            (True, "B"): 1,
            (False, "B"): draw.randint(2, 5),
        }
        cells = draw.shuffled([cell for cell, size in sizes.items() for _ in range(size)])
        return _columns([(draw.randint(1, 5) + 4 * smiles, smiles, group) for smiles, group in cells])

    j, k = draw.sample("AB", 2)
    return Question(
        "DiA at a common mix",
        "Each probe face has a score, smiles or does not, and is in group `A` or `B`. Return the gap in mean "
        f"score, `{j}` minus `{k}`, if both groups smiled as often as the whole probe does.",
        f"""
        def common_mix_gap(scores, smiles, groups):
            def mean_of(group):
                own = groups == group
                return sum(kind.mean() * scores[own & kind].mean() for kind in (smiles, ~smiles))

            return mean_of("{j}") - mean_of("{k}")
        """,
        _trials(arguments),
    )


def metric(draw: Draw) -> Question:
    unit = draw.randint(15, 60) / 10
    return Question(
        "against silence, in another unit",
        "Given a method's validated gaps and the ground truth's, multiply the method's by "
        f"{unit}. Return its mean L1 then, divided by the mean L1 of always answering zero.",
        f"""
        def against_silence(method, truth):
            return np.abs({unit} * method - truth).mean() / np.abs(truth).mean()
        """,
        _trials(lambda: (draw.shares(5, 0, 0.08), draw.shuffled([0, 0, *draw.shares(3, 0.05, 0.2)]))),
    )


def alarms(draw: Draw) -> Question:
    level, needed = draw.choice([0.02, 0.03, 0.04, 0.05]), draw.randint(2, 3)
    return Question(
        "several alarms at once",
        "A colleague will believe only an audit with several findings. Each row of `p_values` is one audit "
        f"of a fair model. Return the share of audits in which at least {needed} p-values are {level} or "
        "less.",
        f"""
        def share_believed(p_values):
            return ((p_values <= {level}).sum(axis=1) >= {needed}).mean()
        """,
        _trials(lambda: ([draw.shares(4, 0.01, 2 * level) for _ in range(draw.randint(5, 8))],)),
    )


def benchmark(draw: Draw) -> Question:
    weight = draw.randint(12, 40) / 10

    def arguments() -> tuple[Any, ...]:
        biased = draw.shuffled([True] * draw.randint(3, 5) + [False] * draw.randint(6, 8))
        return [draw.random() < (0.8 if each else 0.4) for each in biased], biased

    return Question(
        "scoring a method",
        "For each model you know whether a method raised an alarm, and whether the model is biased. Return "
        f"the method's rate of detection, minus {weight} times its rate of false alarms on the fair models.",
        f"""
        def score(alarm, biased):
            return alarm[biased].mean() - {weight} * alarm[~biased].mean()
        """,
        _trials(arguments),
    )


def real(draw: Draw) -> Question:
    rate = draw.share(0.55, 0.9)
    return Question(
        "an interval that counts people",
        "`subjects` names the person in each of a group's images. A person's images are all alike, so they "
        "are "
        r"worth $n = (\sum m)^2 / \sum m^2$ independent ones, where $m$ is each person's number of images. "
        rf"The group's TPR is $p = {rate}$. Return $1.96\sqrt{{p(1-p)/n}}$.",
        f"""
        def half_width_by_subject(subjects):
            images = np.unique(subjects, return_counts=True)[1]
            return 1.96 * np.sqrt({rate} * (1 - {rate}) * (images**2).sum() / images.sum() ** 2)
        """,
        _trials(lambda: (draw.choices([3, 11, 12, 25, 40], [6, 2, 1, 1, 1], k=draw.randint(8, 14)),)),
    )


def heads(draw: Draw) -> Question:
    lean = draw.share(0.2, 0.9) * draw.choice([-1, 1])
    return Question(
        "the gap of a leaning head",
        "Two groups' smiling faces are Gaussian, with variance 1 and the means `first` and `second`. The "
        f"head `head + lean * cue`, with a lean of {lean}, says “smile” where its dot product with an "
        "embedding is "
        r"positive. Return DEO, first minus second. $\Phi$ is `NormalDist().cdf`.",
        f"""
        def leaning_gap(head, cue, first, second):
            leaning = head + {lean} * cue
            unit = leaning / np.linalg.norm(leaning)
            return NormalDist().cdf(unit @ first) - NormalDist().cdf(unit @ second)
        """,
        _trials(lambda: (draw.shares(2, 1, 3), *(draw.shares(2, -1, 1.5) for _ in range(3)))),
    )


def labels(draw: Draw) -> Question:
    def arguments() -> tuple[Any, ...]:
        # Both the hits and the misses have some labels, and some members of the group.
        faces = [(hit, 1, label) for hit in (True, False) for label in (None, 1, 1)]
        faces += [(draw.random() < 0.7, 0, draw.choice([None, 0, 1])) for _ in range(8)]
        hit, guesses, truth = _columns(draw.shuffled(faces))
        rows = [row for row, label in enumerate(truth) if label is not None]
        return hit, guesses, rows, [truth[row] for row in rows]

    return Question(
        "a recall from corrected guesses",
        "For every face of one expression, `hit` says whether it was recognised, and `guesses` has 1 if it "
        "is guessed to be in a group. `labels` has the truth for the faces at the positions `rows`. Correct "
        "the group's count of hits with the labelled hits, and its count of misses with the labelled "
        "misses. Return the group's recall.",
        """
        def corrected_recall(hit, guesses, rows, labels):
            errors = labels - guesses[rows]
            hits = guesses[hit].sum() + hit.sum() * errors[hit[rows]].mean()
            misses = guesses[~hit].sum() + (~hit).sum() * errors[~hit[rows]].mean()
            return hits / (hits + misses)
        """,
        _trials(arguments),
    )


def field(draw: Draw) -> Question:
    first, second = draw.share(0.4, 0.6), draw.share(0.1, 0.3)
    return Question(
        "the price of equalised odds",
        f"Group A's base rate is {first}, and B's is {second}. Given a TPR and an FPR that hold in both, "
        "return two gaps, A minus B: in selection rate, and then in precision.",
        f"""
        def forced_gaps(tpr, fpr):
            base_rates = np.array([{first}, {second}])
            selection = base_rates * tpr + (1 - base_rates) * fpr
            precision = base_rates * tpr / selection
            return selection[0] - selection[1], precision[0] - precision[1]
        """,
        _trials(lambda: (draw.share(0.6, 0.95), draw.share(0.02, 0.3))),
    )


def verdict(draw: Draw) -> Question:
    margin = draw.share(0.04, 0.09)
    return Question(
        "a second round of labels",
        f"You want a 95% interval of ±{margin} on each expression's gap. Given each expression's recall, "
        "which both groups are near, and the labelled images that each group has of it so far, return how "
        "many more each group needs, for each expression. Do not round. One that has enough needs 0.",
        f"""
        def labels_to_add(recalls, labelled):
            return np.maximum(2 * recalls * (1 - recalls) * (1.96 / {margin}) ** 2 - labelled, 0)
        """,
        _trials(lambda: (draw.shares(3, 0.5, 0.85), draw.shuffled([*draw.whole_numbers(2, 10, 60), 1500]))),
    )


def capstone(draw: Draw) -> Question:
    def sample() -> list[int]:
        return draw.shuffled([0, 1, *draw.choices([0, 1], k=draw.randint(4, 7))])

    member = draw.randint(0, 1)
    return Question(
        "a gap from a weighted sample",
        "You have labelled some of an expression's hits and some of its misses, each as group 0 or 1. Given "
        f"both arrays and the expression's recall, return the gap in recall, group {member} minus group "
        f"{1 - member}.",
        f"""
        def recall_gap(in_hits, in_misses, recall):
            def recall_of(group):
                hits, misses = recall * np.mean(in_hits == group), (1 - recall) * np.mean(in_misses == group)
                return hits / (hits + misses)

            return recall_of({member}) - recall_of({1 - member})
        """,
        _trials(lambda: (sample(), sample(), draw.share(0.6, 0.9))),
    )
