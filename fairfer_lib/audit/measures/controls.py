"""The controls: each changes one thing about DiA, to see whether a finding depends on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib.audit.measures.groups import representative
from fairfer_lib.audit.measures.inputs import Inputs, is_embedded, labels_of, remembered
from fairfer_lib.core.sample import Sample, common_mix, equal_mix, usable_counts

UNTRAINED_SEEDS = 3
TIGHTER_CROP = 0.75
# Controls that embed images again take a sample. A mean direction needs far fewer images than a gap does.
SAMPLED_PER_EXPRESSION, SAMPLED_PER_PROBE = 60, 900


@dataclass(frozen=True)
class Pairing:
    """DiA's two samples for one probe and attribute, as the controls so far have left them."""

    inputs: Inputs
    probe: str
    attribute: str
    test: Sample
    groups: Sample
    centred: bool = False
    allowed: np.ndarray | bool = True
    variant: str = ""
    probe_labels: str = ""

    @classmethod
    def of(cls, inputs: Inputs, probe: str, attribute: str, variant: str = "") -> "Pairing":
        samples = inputs.sample(None, "expression"), inputs.sample(probe, attribute)
        return cls(inputs, probe, attribute, *samples, variant=variant)


@dataclass(frozen=True)
class Control:
    """``variants`` raises ``UnavailableError``, with the reason, where the inputs lack what it needs.

    One that ``embeds`` images again is costly, so an audit runs it only where DiA has a finding to check.
    """

    title: str
    description: str
    variants: Callable[[Pairing], list[Pairing]]
    embeds: bool = False


@remembered
def _sampled(inputs: Inputs) -> Inputs:
    rng, expressions = np.random.default_rng(inputs.options.seed), inputs.sets.test.table["expression"]
    shuffled = expressions.sample(frac=1, random_state=rng)
    test = np.sort(shuffled.groupby(shuffled).head(SAMPLED_PER_EXPRESSION).index)
    probes = {
        name: np.sort(rng.permutation(len(images))[:SAMPLED_PER_PROBE])
        for name, images in inputs.sets.probes.items()
    }
    return inputs.with_rows(test, probes)


@remembered
def _embedded_again(inputs: Inputs, control: str) -> dict[str, Inputs]:
    """A sample of the images as each of the control's networks sees it, by the name of the variant."""
    own, seeds = inputs.encoder, (inputs.options.seed + np.arange(UNTRAINED_SEEDS)) % 2**32
    assert own
    if control == "tighter_crop":
        return {"": _sampled(inputs).with_model(own, TIGHTER_CROP)}
    if control == "imagenet" and not inputs.imagenet:
        raise UnavailableError("it downloads weights, so it runs only when asked for")
    try:
        others = (
            {"": own.imagenet()}
            if control == "imagenet"
            else {f"seed {n}": own.untrained(int(n)) for n in seeds}
        )
    except InputError as error:
        raise UnavailableError(str(error)) from None
    return {variant: _sampled(inputs).with_model(each) for variant, each in others.items()}


def _another_view(control: str, pairing: Pairing) -> list[Pairing]:
    inputs = pairing.inputs
    if not inputs.encoder or is_embedded(inputs.sets.test) or is_embedded(inputs.sets.probes[pairing.probe]):
        raise UnavailableError("it needs the test set and the probe as images, not as embedding tables")
    views = _embedded_again(inputs, control)
    return [Pairing.of(each, pairing.probe, pairing.attribute, variant) for variant, each in views.items()]


def _balanced(pairing: Pairing) -> list[Pairing]:
    if pairing.attribute not in pairing.inputs.labelled:
        raise UnavailableError("it needs test images that are labelled with two groups or more")
    groups = labels_of(representative(pairing.inputs, pairing.attribute))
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
