"""One round of labelling: the faces to ask about, the questions, and what the answers could detect."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import listed
from fairfer_lib.audit.measures.accuracy import NO_PREDICTION
from fairfer_lib.audit.measures.attributes import groups_in
from fairfer_lib.audit.measures.gaps import Gaps
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.measures.sets import Sets
from fairfer_lib.audit.measures.views import ordered
from fairfer_lib.audit.stats.alpha import STRATIFIED_SHARE, share_of_alpha
from fairfer_lib.audit.stats.budget import choose_labels, detectable_gap
from fairfer_lib.data.face_names import signature
from fairfer_lib.data.manifest import Manifest


@dataclass(frozen=True)
class Round:
    """``rows`` are positions in ``test``, shuffled. ``earlier`` counts the faces that have every answer.

    ``test`` has every model's predictions. ``guessed`` names the attributes whose groups a probe can guess.
    """

    test: Manifest
    rows: np.ndarray
    earlier: int
    questions: dict[str, list[str]]
    detectable: dict[str, pd.DataFrame]
    guessed: list[str]
    chosen_for: str

    @classmethod
    def of(cls, models: Sequence[Inputs], budget: int, attributes: Sequence[str] = ()) -> "Round":
        """A round that asks about ``attributes``: by default, every audited one that lacks labels."""
        inputs, sets, options = models[0], models[0].sets, models[0].options
        if unscored := [each.model.accuracy for each in models if not each.model.accuracy.images]:
            raise InputError(" ".join(["No face can be chosen.", *unscored[0].warnings]))
        scored = inputs.model.test.table
        predictions = pd.concat([each.model.test.table["prediction"] for each in models], axis=1)
        wanted = attributes or inputs.attributes
        answered = pd.DataFrame({name: sets.labels[name].answered for name in wanted})
        answered = answered.loc[:, lambda columns: ~columns.all()]
        if answered.empty:
            raise InputError(f"Every test face has a label for {listed(wanted)}: run fairfer audit.")
        offered = {column: _groups_of(sets, column) for name in answered for column in sets.attributes[name]}
        done, gaps = answered.all(axis=1).to_numpy(), Gaps(inputs)
        if not options.random_labels and budget < (~done).sum() and inputs.family.chosen_for_others:
            raise InputError(
                "The earlier answers' faces were chosen with other predictions or from other faces, so more "
                "would not make a random sample. Give the same test set, models and options (for sheets of "
                "format_version 1 or 2, the rows in the same order too), or start again in another --out."
            )
        # Labels that are not random stand for no other face, so the rest is sampled in its own right.
        non_random = done & np.any([gaps[name].groups.non_random for name in answered], axis=0)
        known = {
            "subjects": scored.get("subject"),
            "labelled": done,
            "strata": inputs.family.strata * 2 + non_random,
        }
        guesses = {name: each for name in answered if (each := gaps[name].groups.first_guesses) is not None}
        plan = ordered(scored["expression"]), predictions.astype("string").fillna(NO_PREDICTION), budget
        chosen = choose_labels(*plan, guesses=next(iter(guesses.values()), None), seed=options.seed, **known)

        def detectable(name: str) -> pd.DataFrame:
            # The audit shares alpha among its attributes, its models, its rounds and the stratified gaps.
            share = share_of_alpha([*gaps[name].groups.looks, (done.sum() + len(chosen)) / len(done)])
            alpha = options.alpha * share / len(inputs.attributes) / len(models)
            if inputs.attributes[1:] or options.adjust_for:
                alpha *= 1 - 2 * STRATIFIED_SHARE
            names = list(
                map(" × ".join, itertools.product(*(offered[each] for each in sets.attributes[name])))
            )
            chances = guesses[name] if name in guesses else pd.DataFrame(1 / len(names), scored.index, names)
            return detectable_gap(*plan, guesses=chances, alpha=alpha, decide_on=options.decide_on, **known)

        said = {
            f"prediction_{index}": each.model.unmapped.table["prediction"]
            for index, each in enumerate(models)
        }
        return cls(
            replace(sets.test, table=sets.test.table.assign(**said)),
            np.random.default_rng(options.seed).permutation(chosen),
            int(done.sum()),
            {column: names for column, names in offered.items() if not sets.labels[column].answered.all()},
            {name: detectable(name) for name in answered},
            list(guesses),
            " ".join(sorted({*sets.chosen_for, *(signature(each.model.test) for each in models)})),
        )


def _groups_of(sets: Sets, column: str) -> list[str]:
    if len(found := sets.choices[column] or groups_in([sets.test], column)) < 2:
        raise InputError(
            f"Nothing says which groups of {column} to offer: the test set's labels have "
            f"{f'only {found[0]}' if found else 'none'}. Name them, as in --ask {column}=GROUP,GROUP."
        )
    return found
