"""What a reader must know to weigh an audit: what may be wrong, what was not run, and what was left out."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fairfer_lib._utils.wording import counted, sentence, some_of
from fairfer_lib.audit.measures.controls import CONTROLS
from fairfer_lib.audit.measures.dia import controlled
from fairfer_lib.audit.measures.groups import signature
from fairfer_lib.audit.measures.inputs import Inputs, is_embedded
from fairfer_lib.audit.measures.registry import MEASURES, every_row, rows_of, why_not
from fairfer_lib.data.columns import canonical_split
from fairfer_lib.data.labels import in_order
from fairfer_lib.data.manifest import EmbeddingTable


def warnings(inputs: Inputs) -> list[str]:
    """What could make the findings wrong, or their absence meaningless."""
    checks = _chosen_for_another, _training_images, _too_few_shuffles, _unlike_groups, _shared_faces, _logits
    return [*inputs.accuracy.warnings, *(warning for check in checks for warning in check(inputs))]


def _chosen_for_another(inputs: Inputs) -> Iterator[str]:
    if set(inputs.sets.chosen_for) - {signature(each) for each in inputs.compared_with}:
        yield (
            "The answered faces were chosen with other predictions than these, so they are no fair sample "
            "here and the gaps may be wrong. Add the --model, and use the options, given to fairfer label."
        )


def _training_images(inputs: Inputs) -> Iterator[str]:
    if canonical_split(inputs.sets.test_name) == "train" or "train" in set(
        inputs.test.table.get("split", ())
    ):
        yield "The test images are a training split. A model that learnt from them will look too good."


def _too_few_shuffles(inputs: Inputs) -> Iterator[str]:
    options = inputs.options
    tables = len(rows_of(inputs, "dia").dropna(subset="estimate").groupby(["probe", "attribute"]))
    floor = options.smallest_p(tables * len(inputs.compared_with))
    if tables and floor > options.alpha:
        needed = math.ceil(floor * (options.n_permutations + 1) / options.alpha)
        yield (
            f"Too few shuffles: with {options.n_permutations:,}, no DiA p-value can reach "
            f"{options.alpha:g}, so DiA can find nothing. Raise --n-permutations well above {needed:,}."
        )


def _unlike_groups(inputs: Inputs) -> Iterator[str]:
    for name, probe in inputs.probes.items():
        for attribute in inputs.compared(name):
            in_probe = in_order(probe.table[attribute])
            if (
                attribute in inputs.labelled
                and (in_test := in_order(inputs.test.table[attribute])) != in_probe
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

    if not inputs.probes:
        return
    in_test = {hash(row.tobytes()) for row in inputs.test.embeddings}
    for name, probe in inputs.probes.items():
        images = sum(hash(row.tobytes()) in in_test for row in probe.embeddings)
        subjects = len(people(inputs.test) & people(probe))
        if images or subjects:
            shared = counted(images, "image") if images else counted(subjects, "subject name")
            yield (
                f"The test set and {name} share {shared}. A face lies near itself, so DiA then finds gaps "
                "that are not there. Use a probe of other people, or leave these out with --exclude."
            )


def _logits(inputs: Inputs) -> Iterator[str]:
    if not inputs.probes:
        return
    values, rows = inputs.test.embeddings, inputs.test.table
    if "prediction" not in rows or not 1 < rows["prediction"].nunique() <= values.shape[1] <= 30:
        return
    predicted = inputs.embedded(None).table["prediction"]
    if len(set(zip(np.argmax(values, axis=1), predicted, strict=True))) == predicted.nunique():
        yield (
            f"These embeddings look like logits or class probabilities: they have {values.shape[1]} values, "
            "and the largest always gives the prediction. DiA needs the input of the final classifier."
        )


def not_run(inputs: Inputs) -> list[str]:
    """Each measure or control that could not run, with where and why."""
    skipped: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, each in MEASURES.items():
        if (each.confirms or name == "dia") and (reason := why_not(inputs, name)):
            skipped[each.title, reason] = []
    for name, reasons in controlled(inputs)[1].items():
        for (probe, attribute), reason in reasons.items():
            skipped[CONTROLS[name].title, reason].append(f"{attribute} with {probe}")
    everywhere = sum(len(inputs.compared(name)) for name in inputs.probes)
    return [
        f"{sentence(title)}{f' ({some_of(where, 6)})' if 1 <= len(where) < everywhere else ''}: {reason}."
        for (title, reason), where in skipped.items()
    ]


def left_out(inputs: Inputs) -> list[tuple[str, str]]:
    """Each note on what was left out or changed, after the name of the set it is about."""
    sets, table = inputs.sets, every_row(inputs)
    notes = [
        (name, note)
        for name, each in [(sets.test_name, inputs.test), *(dict(sets.probes) | inputs.probes).items()]
        for note in each.notes
    ]
    for name in inputs.probes:
        if lacking := [
            attribute for attribute in inputs.attributes if attribute not in inputs.compared(name)
        ]:
            notes.append((name, f"No DiA for {', '.join(lacking)}: the probe lacks two labelled groups."))
    images = table.drop_duplicates(["measure", "control", "probe", "attribute", "reference", "group"])
    for (name, attribute), rows in images[images["control"] == "common_mix"].groupby(["probe", "attribute"]):
        used = dict(
            zip([*rows["reference"], *rows["group"]], [*rows["n_reference"], *rows["n_group"]], strict=True)
        )
        if lost := inputs.probes[name].table[attribute].count() - sum(used.values()):
            reason = "it needs two subjects with an expression in every group"
            notes.append(
                (name, f"{attribute}: the common probe mix leaves out {counted(lost, 'image')}, as {reason}.")
            )
    if inputs.encoder and all(map(is_embedded, (sets.test, *sets.probes.values()))):
        notes.append(("--model", "It was not used, because every set is an embedding table."))
    if inputs.second_opinion and "probe_model" not in set(table["probe_labels"]):
        notes.append(
            ("--probe-model", "It was not used: the probes have labels, or it is the audited model.")
        )
    # One set may serve as both the test set and a probe.
    return list(dict.fromkeys(notes))
