"""What a reader must know to weigh an audit: what may be wrong, what was not run, and what was left out."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fairfer_lib._utils.wording import counted, sentence, some_of
from fairfer_lib.audit.audit import Audit
from fairfer_lib.audit.controls import CONTROLS
from fairfer_lib.audit.groups import signature
from fairfer_lib.audit.measures import MEASURES, NO_CONTROL
from fairfer_lib.data.columns import canonical_split
from fairfer_lib.data.labels import in_order
from fairfer_lib.data.manifest import EmbeddingTable


def warnings(audit: Audit) -> list[str]:
    """What could make the findings wrong, or their absence meaningless."""
    checks = _chosen_for_another, _training_images, _too_few_shuffles, _unlike_groups, _shared_faces, _logits
    return [*audit.accuracy.warnings, *(warning for check in checks for warning in check(audit))]


def _chosen_for_another(audit: Audit) -> Iterator[str]:
    if set(audit.inputs.chosen_for) - {signature(each) for each in audit.compared_with}:
        yield (
            "The answered faces were chosen with other predictions than these, so they are no fair sample "
            "here and the gaps may be wrong. Add the --model, and use the options, given to fairfer label."
        )


def _training_images(audit: Audit) -> Iterator[str]:
    if canonical_split(audit.inputs.test_name) == "train" or "train" in set(
        audit.test.table.get("split", ())
    ):
        yield "The test images are a training split. A model that learnt from them will look too good."


def _too_few_shuffles(audit: Audit) -> Iterator[str]:
    options, plain = audit.options, audit.table.dropna(subset="estimate")
    plain = plain[plain["control"] == NO_CONTROL]
    # Under the paper's rule DEO's p-value is exact, and takes no shuffles.
    for measure, name in {"dia": "DiA", **({"deo": "DEO"} if options.rule == "corrected" else {})}.items():
        floor = options.smallest_p(len(plain[plain["measure"] == measure].groupby(["probe", "attribute"])))
        if floor > options.alpha:
            needed = math.ceil(floor * (options.n_permutations + 1) / options.alpha)
            yield (
                f"Too few shuffles: with {options.n_permutations:,}, no {name} p-value can reach "
                f"{options.alpha:g}, so nothing can be found. Raise --n-permutations well above {needed:,}."
            )


def _unlike_groups(audit: Audit) -> Iterator[str]:
    for name, probe in audit.probes.items():
        for attribute in audit.compared(name):
            in_probe = in_order(probe.table[attribute])
            if attribute in audit.labelled and (in_test := in_order(audit.test.table[attribute])) != in_probe:
                yield (
                    f"The groups of {attribute} differ: the test set has {', '.join(in_test)}, and {name} "
                    f"has {', '.join(in_probe)}. To compare DEO with DiA, make them the same with --groups."
                )


def _shared_faces(audit: Audit) -> Iterator[str]:
    def people(images: EmbeddingTable) -> set[str]:
        # Two sets that each number their people from 1 share numbers, and no people.
        names = images.table["subject"].dropna().astype(str) if "subject" in images.table else ()
        return {name for name in names if not name.removeprefix("unnamed ").isdigit()}

    in_test = {hash(row.tobytes()) for row in audit.test.embeddings}
    for name, probe in audit.probes.items():
        images = sum(hash(row.tobytes()) in in_test for row in probe.embeddings)
        subjects = len(people(audit.test) & people(probe))
        if images or subjects:
            shared = counted(images, "image") if images else counted(subjects, "subject name")
            yield (
                f"The test set and {name} share {shared}. A face lies near itself, so DiA then finds gaps "
                "that are not there. Use a probe of other people, or leave these out with --exclude."
            )


def _logits(audit: Audit) -> Iterator[str]:
    values, rows = audit.test.embeddings, audit.test.table
    if "prediction" not in rows or not 1 < rows["prediction"].nunique() <= values.shape[1] <= 30:
        return
    predicted = audit.embedded(None).table["prediction"]
    if len(set(zip(np.argmax(values, axis=1), predicted, strict=True))) == predicted.nunique():
        yield (
            f"These embeddings look like logits or class probabilities: they have {values.shape[1]} values, "
            "and the largest always gives the prediction. DiA needs the input of the final classifier."
        )


def not_run(audit: Audit) -> list[str]:
    """Each measure or control that could not run, with where and why."""
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    audit.table  # noqa: B018 - The reasons are gathered while it is computed.
    for (name, probe, attribute), reason in audit.not_run.items():
        if name in CONTROLS:
            places[CONTROLS[name].title, reason].append(f"{attribute} with {probe}")
        elif name in ("deo", "guessed_deo"):
            places[MEASURES[name].title, reason] = []
    everywhere = sum(len(audit.compared(name)) for name in audit.probes)
    return [
        f"{sentence(title)}{f' ({some_of(where, 6)})' if 1 <= len(where) < everywhere else ''}: {reason}."
        for (title, reason), where in places.items()
    ]


def left_out(audit: Audit) -> list[tuple[str, str]]:
    """Each note on what was left out or changed, after the name of the set it is about."""
    inputs, table = audit.inputs, audit.table
    notes = [
        (name, note)
        for name, each in [(inputs.test_name, audit.test), *audit.probes.items()]
        for note in each.notes
    ]
    for name in audit.probes:
        if lacking := [attribute for attribute in audit.attributes if attribute not in audit.compared(name)]:
            notes.append((name, f"No DiA for {', '.join(lacking)}: the probe lacks two labelled groups."))
    images = table.drop_duplicates(["measure", "control", "probe", "attribute", "reference", "group"])
    for (name, attribute), rows in images[images["control"] == "common_mix"].groupby(["probe", "attribute"]):
        used = dict(
            zip([*rows["reference"], *rows["group"]], [*rows["n_reference"], *rows["n_group"]], strict=True)
        )
        if lost := audit.probes[name].table[attribute].count() - sum(used.values()):
            reason = "it needs two subjects with an expression in every group"
            notes.append(
                (name, f"{attribute}: the common probe mix leaves out {counted(lost, 'image')}, as {reason}.")
            )
    if audit.encoder and all(
        isinstance(each, EmbeddingTable) for each in (inputs.test, *inputs.probes.values())
    ):
        notes.append(("--model", "It was not used, because every set is an embedding table."))
    if inputs.second_opinion and "probe_model" not in set(table["probe_labels"]):
        notes.append(
            ("--probe-model", "It was not used: the probes have labels, or it is the audited model.")
        )
    # One set may serve as both the test set and a probe.
    return list(dict.fromkeys(notes))
