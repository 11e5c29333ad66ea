"""The controls: each changes one thing about DiA, to see whether a finding depends on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.measures.views import is_embedded, labels_of
from fairfer_lib.core.sample import Sample, common_mix, equal_mix, usable_counts

UNTRAINED_SEEDS = 3
TIGHTER_CROP = 0.75
# Controls that embed images again take a sample. A mean direction needs far fewer images than a gap does.
SAMPLED_PER_EXPRESSION, SAMPLED_PER_PROBE = 60, 900
# Hits and misses that were labelled at rates closer than this still make a fair sample.
EVEN_ENOUGH = 1.25


class Reembedding:
    """Some inputs, and a sample of their images as each control's networks see it, embedded once."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.under = cache(self._under)

    @cached_property
    def _sampled(self) -> Inputs:
        sets, rng = self.inputs.sets, np.random.default_rng(self.inputs.options.seed)
        shuffled = sets.test.table["expression"].sample(frac=1, random_state=rng)
        test = np.sort(shuffled.groupby(shuffled).head(SAMPLED_PER_EXPRESSION).index)
        probes = {
            name: np.sort(rng.permutation(len(images))[:SAMPLED_PER_PROBE])
            for name, images in sets.probes.items()
        }
        return self.inputs.with_rows(test, probes)

    def _under(self, control: str) -> dict[str, "Reembedding"]:
        """By the name of the control's variant."""
        own, options = self.inputs.model.encoder, self.inputs.options
        assert own
        if control == "tighter_crop":
            return {"": Reembedding(self._sampled.with_model(own, TIGHTER_CROP))}
        if control == "imagenet" and not options.imagenet:
            raise UnavailableError("it downloads weights, so it runs only when asked for")
        seeds = (options.seed + np.arange(UNTRAINED_SEEDS)) % 2**32
        try:
            others = (
                {"": own.imagenet()}
                if control == "imagenet"
                else {f"seed {n}": own.untrained(int(n)) for n in seeds}
            )
        except InputError as error:
            raise UnavailableError(str(error)) from None
        return {variant: Reembedding(self._sampled.with_model(each)) for variant, each in others.items()}


@dataclass(frozen=True)
class Pairing:
    """DiA's two samples for one probe and attribute, as the controls so far have left them."""

    source: Reembedding
    probe: str
    attribute: str
    test: Sample
    groups: Sample
    centred: bool = False
    allowed: np.ndarray | bool = True
    variant: str = ""
    probe_labels: str = ""

    @classmethod
    def of(cls, source: Reembedding, probe: str, attribute: str, variant: str = "") -> "Pairing":
        model = source.inputs.model
        samples = model.view(None).sample("expression"), model.view(probe).sample(attribute)
        return cls(source, probe, attribute, *samples, variant=variant)

    @property
    def inputs(self) -> Inputs:
        return self.source.inputs


@dataclass(frozen=True)
class Control:
    """``variants`` raises ``UnavailableError``, with the reason, where the inputs lack what it needs.

    One that ``embeds`` images again is costly, so an audit runs it only where DiA has a finding to check.
    """

    title: str
    description: str
    variants: Callable[[Pairing], list[Pairing]]
    embeds: bool = False


def _another_view(control: str, pairing: Pairing) -> list[Pairing]:
    encoder, sets = pairing.inputs.model.encoder, pairing.inputs.sets
    if not encoder or is_embedded(sets.test) or is_embedded(sets.probes[pairing.probe]):
        raise UnavailableError("it needs the test set and the probe as images, not as embedding tables")
    return [
        Pairing.of(source, pairing.probe, pairing.attribute, variant or pairing.variant)
        for variant, source in pairing.source.under(control).items()
    ]


def _representative(inputs: Inputs, attribute: str) -> pd.Series:
    """The labels, thinned until each expression's hits and misses are labelled at the same rate.

    Labels that were chosen favour misses, whose embeddings are not typical of their expression.
    """
    test = inputs.model.test.table
    known = pd.Series(inputs.sets.labels[attribute].answered)
    if known.all() or "prediction" not in test:
        return test[attribute]
    rate = known.groupby([test["expression"], inputs.model.hits]).transform("mean")
    lowest = rate.groupby(test["expression"]).transform("min")
    draws = np.random.default_rng(inputs.options.seed).random(len(test))
    return test[attribute].where((rate <= EVEN_ENOUGH * lowest) | (draws * rate < lowest))


def _balanced(pairing: Pairing) -> list[Pairing]:
    if pairing.attribute not in pairing.inputs.labelled:
        raise UnavailableError("it needs test images that are labelled with two groups or more")
    groups = labels_of(_representative(pairing.inputs, pairing.attribute))
    counts = usable_counts(pairing.test, groups)
    counts[(counts > 0).sum(axis=1) < 2] = 0
    # A group that is absent from an expression's test images would lose to the others by composition alone.
    present = counts.reindex(columns=pairing.groups.labels.names, fill_value=0).to_numpy() > 0
    test = pairing.test.reweighted(groups, equal_mix(counts))
    return [replace(pairing, test=test, allowed=pairing.allowed & present)]


def _one_mix(pairing: Pairing, only: str | None = None) -> list[Pairing]:
    source, expressions = pairing.inputs.probe_expressions(pairing.probe)
    shown = labels_of(expressions)
    counts = usable_counts(pairing.groups, shown)
    if only:
        if only not in counts:
            raise UnavailableError(f"no probe face is labelled {only}")
        counts = pd.DataFrame(counts * (counts.columns == only))
    groups = pairing.groups.reweighted(shown, common_mix(counts))
    return [replace(pairing, groups=groups, probe_labels=source)]


# Controls apply in this order, so those that embed the images again come first.
CONTROLS = {
    "untrained": Control(
        "untrained encoders",
        "Networks with random weights also respond to how faces look. This gives the same architecture "
        f"random weights, with {UNTRAINED_SEEDS} seeds, on a sample of the images. Each network's cosines "
        "have a scale of their own, so only the direction of a gap is compared.",
        partial(_another_view, "untrained"),
        embeds=True,
    ),
    "imagenet": Control(
        "ImageNet encoder",
        "The same architecture trained on ImageNet alone, which never saw an expression label, on a sample.",
        partial(_another_view, "imagenet"),
        embeds=True,
    ),
    "tighter_crop": Control(
        "tighter crop",
        f"Framing and background may differ between groups. This keeps the central {TIGHTER_CROP:.0%} of "
        "each side of a sample of the probe's images.",
        partial(_another_view, "tighter_crop"),
        embeds=True,
    ),
    "balanced": Control(
        "balanced test set",
        "DiA averages over whoever is in the test set, so a fair model shows it if one group supplies most "
        "of an expression's images. This gives equal weight to the groups present in each expression.",
        _balanced,
    ),
    "common_mix": Control(
        "common probe mix",
        "Probe faces have expressions of their own, and a group that smiles more lies nearer to smiles in a "
        "fair model too. This reweights every group to one mix of expressions.",
        _one_mix,
    ),
    "neutral_only": Control(
        "neutral probe faces",
        "The same concern as for the common mix, met by keeping only the probe faces labelled neutral.",
        lambda pairing: _one_mix(pairing, "neutral"),
    ),
    "centred": Control(
        "centred",
        "A group that lies nearer the overall mean wins for every expression. This removes what a group's "
        "associations have in common across expressions, and with it any bias common to all of them.",
        lambda pairing: [replace(pairing, centred=True)],
    ),
}
