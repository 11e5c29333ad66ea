"""The controls: each changes one thing about DiA, to see whether a finding depends on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib.audit.columns import labels_of
from fairfer_lib.audit.groups import representative
from fairfer_lib.data.manifest import EmbeddingTable
from fairfer_lib.models.encoders import Encoder
from fairfer_lib.stats import controls
from fairfer_lib.stats.sample import Sample

if TYPE_CHECKING:
    from fairfer_lib.audit.audit import Audit

UNTRAINED_SEEDS = 3
TIGHTER_CROP = 0.75
# Controls that embed images again take a sample. A mean direction needs far fewer images than a gap does.
SAMPLED_PER_EXPRESSION, SAMPLED_PER_PROBE = 60, 900
# Where a probe's expressions can come from, best first.
PROBE_LABELS = {
    "data": "the labels that came with it",
    "probe_model": "model-labelled, by another model",
    "own": "model-labelled, by the audited model itself",
}


@dataclass(frozen=True)
class Pairing:
    """The two sides of DiA for one probe and attribute, as the controls so far have left them."""

    audit: "Audit"
    probe: str
    attribute: str
    test: Sample
    groups: Sample
    centred: bool = False
    allowed: np.ndarray | bool = True
    variant: str = ""
    probe_labels: str = ""

    @classmethod
    def of(cls, audit: "Audit", probe: str, attribute: str, variant: str = "") -> "Pairing":
        sides = audit.sample(None, "expression"), audit.sample(probe, attribute)
        return cls(audit, probe, attribute, *sides, variant=variant)


@dataclass(frozen=True)
class Control:
    """``variants`` raises ``UnavailableError``, with the reason, where the inputs lack what it needs."""

    title: str
    description: str
    variants: Callable[[Pairing], list[Pairing]]


def _sampled(audit: "Audit") -> "Audit":
    rng, expressions = np.random.default_rng(audit.options.seed), audit.inputs.test.table["expression"]
    shuffled = expressions.sample(frac=1, random_state=rng)
    test = np.sort(shuffled.groupby(shuffled).head(SAMPLED_PER_EXPRESSION).index)
    probes = {
        name: np.sort(rng.permutation(len(images))[:SAMPLED_PER_PROBE])
        for name, images in audit.inputs.probes.items()
    }
    return audit.with_rows(test=test, probes=probes)


def _embedded_again(
    pairing: Pairing, name: str, encoders: Callable[[Encoder], Mapping[str, Encoder]], crop: float = 1.0
) -> list[Pairing]:
    audit, inputs = pairing.audit, pairing.audit.inputs
    if not audit.encoder or any(
        isinstance(images, EmbeddingTable) for images in (inputs.test, inputs.probes[pairing.probe])
    ):
        raise UnavailableError("it needs the test set and the probe as images, not as embedding tables")
    try:
        others = audit.once(name, lambda: encoders(audit.encoder))  # type: ignore[arg-type]
    except InputError as error:
        raise UnavailableError(str(error)) from None
    sample = audit.once("sample", lambda: _sampled(audit))
    audits = audit.once(
        (name, "audits"), lambda: {key: sample.with_model(each, crop=crop) for key, each in others.items()}
    )
    return [Pairing.of(each, pairing.probe, pairing.attribute, key) for key, each in audits.items()]


def _untrained(pairing: Pairing) -> list[Pairing]:
    seeds = [(pairing.audit.options.seed + repeat) % 2**32 for repeat in range(UNTRAINED_SEEDS)]
    return _embedded_again(pairing, "untrained", lambda own: {f"seed {n}": own.untrained(n) for n in seeds})


def _imagenet(pairing: Pairing) -> list[Pairing]:
    if not pairing.audit.inputs.imagenet:
        raise UnavailableError("it downloads weights, so it runs only when asked for")
    return _embedded_again(pairing, "imagenet", lambda own: {"": own.imagenet()})


def _tighter_crop(pairing: Pairing) -> list[Pairing]:
    return _embedded_again(pairing, "tighter_crop", lambda own: {"": own}, TIGHTER_CROP)


def _balanced(pairing: Pairing) -> list[Pairing]:
    if pairing.attribute not in pairing.audit.labelled:
        raise UnavailableError("it needs test images that are labelled with two groups or more")
    groups = labels_of(representative(pairing.audit, pairing.attribute))
    counts = controls.usable_counts(pairing.test, groups)
    counts[(counts > 0).sum(axis=1) < 2] = 0
    # A group that is absent from an expression's test images would lose to the others by composition alone.
    present = counts.reindex(columns=pairing.groups.labels.names, fill_value=0).to_numpy() > 0
    test = pairing.test.reweighted(groups, controls.equal_mix(counts))
    return [replace(pairing, test=test, allowed=pairing.allowed & present)]


def _one_mix(pairing: Pairing, only: str | None = None) -> list[Pairing]:
    source, expressions = pairing.audit.probe_expressions(pairing.probe)
    shown = labels_of(expressions)
    counts = controls.usable_counts(pairing.groups, shown)
    if only:
        if only not in counts:
            raise UnavailableError(f"no probe face is labelled {only}")
        counts = pd.DataFrame(counts * (counts.columns == only))
    groups = pairing.groups.reweighted(shown, controls.common_mix(counts))
    return [replace(pairing, groups=groups, probe_labels=source)]


# Controls apply in this order, so those that embed the images again come first.
CONTROLS = {
    "untrained": Control(
        "untrained encoders",
        "Networks with random weights also respond to how faces look. This gives the same architecture "
        f"random weights, with {UNTRAINED_SEEDS} seeds, on a sample of the images. Each network's cosines "
        "have a scale of their own, so only the direction of a gap is compared.",
        _untrained,
    ),
    "imagenet": Control(
        "ImageNet encoder",
        "The same architecture trained on ImageNet alone, which never saw an expression label, on a sample.",
        _imagenet,
    ),
    "tighter_crop": Control(
        "tighter crop",
        f"Framing and background may differ between groups. This keeps the central {TIGHTER_CROP:.0%} of "
        "each side of a sample of the probe's images.",
        _tighter_crop,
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
