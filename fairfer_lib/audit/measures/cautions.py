"""What a reader must know to weigh an audit: what may be wrong, what was not run, and what was left out."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fairfer_lib._utils.limits import MAX_CLASSES
from fairfer_lib._utils.wording import counted, sentence, some_of
from fairfer_lib.audit.measures.controls import CONTROLS
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.measures.registry import MEASURES, Measures
from fairfer_lib.audit.measures.views import is_embedded
from fairfer_lib.data.columns import canonical_split
from fairfer_lib.data.labels import OTHERWISE, canonical_expression, in_order, model_classes
from fairfer_lib.data.manifest import EmbeddingTable


def warnings(inputs: Inputs) -> list[str]:
    """What could make the findings wrong, or their absence meaningless."""
    checks = (
        _otherwise,
        _chosen_for_another,
        _training_images,
        _too_few_shuffles,
        _unlike_groups,
        _shared_faces,
        _logits,
    )
    found = (warning for check in checks for warning in check(inputs))
    return [*inputs.model.accuracy.warnings, *inputs.sets.caveats, *found]


def _otherwise(inputs: Inputs) -> Iterator[str]:
    """A table's classes are free text, and ``otherwise`` would turn "no face found" into hits unseen."""
    mapping = {canonical_expression(name): to for name, to in inputs.sets.predictions.items()}
    if OTHERWISE in mapping and not inputs.model.views:
        taken = [name for name in model_classes(inputs.sets.test) if name not in mapping]
        if taken:
            yield f"These predictions count as “{mapping[OTHERWISE]}”: {some_of(taken, MAX_CLASSES)}."


def _chosen_for_another(inputs: Inputs) -> Iterator[str]:
    if inputs.family.chosen_for_others:
        yield (
            "The answered faces were chosen with other predictions or from other faces than these, so they "
            "count as no random sample. Give the test set, --model and options that fairfer label had (for "
            "sheets of format_version 1 or 2, the rows in the same order too)."
        )


def _training_images(inputs: Inputs) -> Iterator[str]:
    if canonical_split(inputs.sets.test_name) == "train" or "train" in set(
        inputs.model.test.table.get("split", ())
    ):
        yield "The test images are a training split. A model that learnt from them will look too good."


def _too_few_shuffles(inputs: Inputs) -> Iterator[str]:
    options = inputs.options
    tables = sum(len(inputs.compared(name)) for name in inputs.model.views if name is not None)
    floor = options.smallest_p(tables * len(inputs.family))
    if tables and floor > options.alpha:
        needed = math.ceil(floor * (options.n_permutations + 1) / options.alpha)
        yield (
            f"Too few shuffles: with {options.n_permutations:,}, no DiA p-value can reach "
            f"{options.alpha:g}, so DiA can find nothing. Raise --n-permutations well above {needed:,}."
        )


def _unlike_groups(inputs: Inputs) -> Iterator[str]:
    for name, probe in inputs.model.probes.items():
        for attribute in inputs.compared(name):
            in_probe = in_order(probe.table[attribute])
            if (
                attribute in inputs.labelled
                and (in_test := in_order(inputs.model.test.table[attribute])) != in_probe
            ):
                yield (
                    f"The groups of {attribute} differ: the test set has {', '.join(in_test)}, and {name} "
                    f"has {', '.join(in_probe)}. To compare DEO with DiA, make them the same with --groups."
                )


def _shared_faces(inputs: Inputs) -> Iterator[str]:
    def people(images: EmbeddingTable) -> set[str]:
        # Two sets that each number their people from 1 share numbers, and no people.
        names = images.table["subject"].dropna().astype(str) if "subject" in images.table else ()
        return {name for name in names if not name.removeprefix("unnamed ").isdigit()}

    if not inputs.model.probes:
        return
    in_test = {hash(row.tobytes()) for row in inputs.model.test.embeddings}
    for name, probe in inputs.model.probes.items():
        images = sum(hash(row.tobytes()) in in_test for row in probe.embeddings)
        subjects = len(people(inputs.model.test) & people(probe))
        if images or subjects:
            shared = counted(images, "image") if images else counted(subjects, "subject name")
            yield (
                f"The test set and {name} share {shared}. A face lies near itself, so DiA then finds gaps "
                "that are not there. Use a probe of other people, or leave these out with --exclude."
            )


def _logits(inputs: Inputs) -> Iterator[str]:
    if not inputs.model.probes:
        return
    values, rows = inputs.model.test.embeddings, inputs.model.test.table
    if "prediction" not in rows or not 1 < rows["prediction"].nunique() <= values.shape[1] <= 30:
        return
    predicted = inputs.model.unmapped.table["prediction"]
    if len(set(zip(np.argmax(values, axis=1), predicted, strict=True))) == predicted.nunique():
        yield (
            f"These embeddings look like logits or class probabilities: they have {values.shape[1]} values, "
            "and the largest always gives the prediction. DiA needs the input of the final classifier."
        )


def not_run(measures: Measures) -> list[str]:
    """Each measure or control that could not run, with where and why."""
    skipped: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, each in MEASURES.items():
        if (each.confirms or name == "dia") and (reason := measures.why_not(name)):
            skipped[each.title, reason] = []
    for name, measured in measures.dia.controlled.items():
        for (probe, attribute), reason in measured.not_run.items():
            skipped[CONTROLS[name].title, reason].append(f"{attribute} with {probe}")
    inputs = measures.inputs
    everywhere = sum(len(inputs.compared(name)) for name in inputs.model.probes)
    return [
        f"{sentence(title)}{f' ({some_of(where, 6)})' if 1 <= len(where) < everywhere else ''}: {reason}."
        for (title, reason), where in skipped.items()
    ]


def left_out(measures: Measures) -> list[tuple[str, str]]:
    """Each note on what was left out or changed, after the name of the set it is about."""
    inputs, sets, table = measures.inputs, measures.inputs.sets, measures.table
    notes = [
        (name, note)
        for name, each in [
            (sets.test_name, inputs.model.test),
            *(dict(sets.probes) | inputs.model.probes).items(),
        ]
        for note in each.notes
    ]
    for name in inputs.model.probes:
        if lacking := [
            attribute for attribute in inputs.attributes if attribute not in inputs.compared(name)
        ]:
            notes.append((name, f"No DiA for {', '.join(lacking)}: the probe lacks two labelled groups."))
    images = table.drop_duplicates(["measure", "control", "probe", "attribute", "reference", "group"])
    for (name, attribute), rows in images[images["control"] == "common_mix"].groupby(["probe", "attribute"]):
        used = dict(
            zip([*rows["reference"], *rows["group"]], [*rows["n_reference"], *rows["n_group"]], strict=True)
        )
        if lost := inputs.model.probes[name].table[attribute].count() - sum(used.values()):
            reason = "it needs two subjects with an expression in every group"
            notes.append(
                (name, f"{attribute}: the common probe mix leaves out {counted(lost, 'image')}, as {reason}.")
            )
    if inputs.model.encoder and all(map(is_embedded, (sets.test, *sets.probes.values()))):
        notes.append(("--model", "It was not used, because every set is an embedding table."))
    if inputs.second_opinions and "probe_model" not in set(table["probe_labels"]):
        notes.append(
            (
                "--probe-model",
                "It was not used: the probes have labels, or it shares the audited model's encoder.",
            )
        )
    if inputs.group_views and not inputs.has_independent_guesses:
        notes.append(("--group-model", "It gives no leads, because it has the audited model's encoder."))
    # One set may serve as both the test set and a probe.
    return list(dict.fromkeys(notes))
