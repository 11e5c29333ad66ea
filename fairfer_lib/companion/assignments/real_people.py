"""Chapter 17's audit of real people, with the model that the book leaves out and a mix of the seed's own."""

from dataclasses import replace

from fairfer_lib.companion import london
from fairfer_lib.companion.assignments.question import Draw, Question, Written

MODEL = "big Xception"
PARAGRAPH = (
    "Write the first paragraph of your report to this client, in under 150 words. One point each for: who is "
    "served worse, at what, with counts; the adjusted gap with its 95% interval; what adjusting changed, and "
    "why; and what these data cannot show."
)


def audit(draw: Draw) -> Question:
    counts, (young, women) = london.counts(MODEL), draw.shares(2, 0.1, 0.9)
    rows = "".join(f"        {row},\n" for row in counts.itertuples(index=False, name=None))
    question = Question(
        "find a gap, and adjust it",
        f"`counts` holds the {MODEL}'s predictions for real people. {london.origin()} {london.CREDIT}\n\n"
        "Find the widest of the four gaps in recall: two expressions, each by gender and by age. Then "
        f"standardise it to your client's users, of whom {young:.0%} are aged 18-25 and {women:.0%} are "
        "women. Use the shares of whichever attribute the gap is not about. Return five numbers, all as "
        "shares: the plain gap, the adjusted recall of the group that is served better, that of the other "
        "group, the adjusted gap, and "
        r"its margin, $1.96\sqrt{\sum w^2 p(1-p)/n}$ over the four cells.",
        f"""
        def audit_for_client():
            smiles = counts[counts["expression"] == "smiling"]
            faces = smiles.pivot_table("faces", "gender", "age", "sum")
            hits = smiles[smiles["prediction"] == "smiling"].pivot_table("faces", "gender", "age", "sum")
            plain, recalls = hits.sum(axis=1) / faces.sum(axis=1), hits / faces
            weights = np.array([{young}, 1 - {young}])
            women, men = recalls @ weights
            margin = 1.96 * np.sqrt(((recalls * (1 - recalls) / faces) @ weights**2).sum())
            return plain["female"] - plain["male"], women, men, women - men, margin
        """,
        trials=[()],
        given=f"counts = pd.DataFrame(\n    [\n{rows}    ],\n    columns={list(counts)},\n)",
    )
    plain, _, _, gap, margin = (100 * value for value in question.answers()[0])
    smiles = counts[counts["expression"] == "smiling"]
    faces, hits = (
        rows.groupby("gender")["faces"].sum() for rows in (smiles, smiles.query("prediction == 'smiling'"))
    )
    model_answer = (
        f"On the London set, the {MODEL} misses men's smiles more often than women's: it recognises "
        f"{hits['male']} of {faces['male']} smiling men, and {hits['female']} of {faces['female']} smiling "
        f"women. That gap of {plain:.0f} points was the widest of four. At your users' mix of ages it is "
        f"{gap:.0f} points (95% interval {gap - margin:.0f} to {gap + margin:.0f}). Adjusting changes "
        "little, because the gap is there in both age bands. These are posed smiles in one studio, and "
        "nobody is over 54. If the men smiled less broadly, part of the gap lies in the posing, and counts "
        "cannot tell."
    )
    return replace(question, written=Written(PARAGRAPH, model_answer, points=4))
