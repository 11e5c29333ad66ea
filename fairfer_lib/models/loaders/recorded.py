"""What a model's own files record of it: used where the model file is silent, and never contradicted."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import listed
from fairfer_lib.data.labels import canonical_expression
from fairfer_lib.models.spec import Input, ModelSpec, class_names

# The names under which trainers keep their settings, and those that they give to each setting.
SECTIONS = (
    "args opt opts config cfg params hparams hyper_parameters meta metadata fairfer recipe model data "
    "data_config input preprocessing transform normalize normalization"
)
SPELLINGS = {
    "architecture": "arch architecture model model_name model.name backbone net network",
    "classes": "classes class_names label_names class_to_idx idx_to_class id2label label2id",
    "size": "input.size input_size img_size image_size imgsz",
    "mean": "mean image_mean img_mean norm_mean",
    "std": "std image_std img_std norm_std",
    "greyscale": "greyscale grayscale",
    "interpolation": "interpolation",
    "bgr": "bgr",
    "pad": "input.pad",
}


def settings_in(content: Any) -> dict[str, Any]:
    """A checkpoint's settings by ``name`` and by ``section.name``. The outermost of a name counts."""
    found: dict[str, Any] = {}
    sections = [("", content)]
    for section, values in sections:
        # The stand-in for a Namespace holds attributes.
        items = {**getattr(values, "__dict__", {}), **values} if isinstance(values, Mapping) else {}
        for name, value in ((str(name).lower(), value) for name, value in items.items()):
            if not isinstance(value, Mapping) or name not in SECTIONS.split():
                found.setdefault(name, value)
                found.setdefault(f"{section}.{name}", value)
            elif all(value is not each for _, each in sections):
                sections.append((name, value))
    return found


def _values(settings: Mapping[str, Any], setting: str) -> list[Any]:
    return [settings[name] for name in SPELLINGS[setting].split() if settings.get(name) is not None]


def contradiction(spec: ModelSpec, setting: str, stated: object, recorded: object) -> InputError:
    return InputError(
        f"{spec.checkpoint or spec.source} records the {setting} {recorded}, but the model file gives "
        f"{stated}. Correct the model file or, if it is the record that is wrong, add 'ignore_recorded: true'"
    )


def check_architecture(
    spec: ModelSpec, stated: str, settings: Mapping[str, Any], known: Callable[[str], str | None]
) -> None:
    """Weights can fit an architecture that computes something else. ``known`` gives a library's own name."""
    names = [known(name) for name in _values(settings, "architecture") if isinstance(name, str)]
    if any(names) and stated not in names:
        raise contradiction(spec, "architecture", stated, next(filter(None, names)))


def agreed_classes(spec: ModelSpec, settings: Mapping[str, Any]) -> tuple[str, ...]:
    """The model file may rename the recorded classes, but not put one in another's position."""
    recorded: tuple[str, ...] = ()
    for value in _values(settings, "classes") if spec.seed is None else ():
        with suppress(InputError):  # Such as the number of classes.
            recorded = recorded or class_names(value)
    if spec.classes is None:
        return recorded
    position = {canonical_expression(name): number for number, name in enumerate(recorded)}
    stated = zip(spec.output.columns or range(len(recorded)), spec.classes, strict=False)
    if not spec.ignore_recorded and any(
        position.get(canonical_expression(name), at) != at for at, name in stated
    ):
        raise contradiction(spec, "classes", list(spec.classes), list(recorded))
    return spec.classes


def agreed_input(spec: ModelSpec, settings: Mapping[str, Any]) -> tuple[Input, tuple[str, ...]]:
    """The input of a checkpoint, with a note of what its record supplied."""
    stated, recorded = spec.input, recorded_input(settings)
    taken = {}
    for name, value in recorded.items():
        own = getattr(stated, name)
        if own is None or (stated.lacking and name not in stated.model_fields_set):
            taken[name] = value
        elif name != "interpolation" and not np.allclose(own, value, atol=0.005):
            raise contradiction(spec, f"input's {name}", own, value)
    given = stated.model_copy(update=taken)
    if given.lacking and not given.published:
        raise InputError(
            f"{spec.checkpoint} does not record its input's {listed(given.lacking)}. Say what it was trained "
            "with, as in 'input: {size: 224, mean: 0.5, std: 0.5}'. If that was the published architecture's "
            "own resizing, crop and normalisation, write 'input: {published: true}'"
        )
    notes = []
    if taken:
        words = listed(f"{name} {value}" for name, value in taken.items())
        notes.append(f"The input is as the checkpoint records it: {words}.")
    if isinstance(crop := settings.get("crop_pct"), float) and crop != 1:
        notes.append(
            f"The checkpoint records crop_pct {crop:g}, which was not applied: trainers differ on it."
        )
    return given, tuple(notes)


def recorded_input(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those fields of ``Input`` that the settings give."""
    found: dict[str, Any] = {}
    for name in Input.model_fields.keys() & SPELLINGS.keys():
        for value in _values(settings, name):
            with suppress(ValueError, TypeError):  # Another thing under the same name.
                if name == "size":  # Its channels may be listed too.
                    value = [side for side in np.ravel(value).tolist() if side > 4]
                found.setdefault(name, getattr(Input.model_validate({name: value}), name))
    if {"mean", "std"} <= found.keys() and np.min(found["std"]) > 2:  # On the scale 0-255.
        found |= {name: tuple((np.resize(found[name], 3) / 255).tolist()) for name in ("mean", "std")}
    halves = {"mean", "std"} if ("mean" in found) != ("std" in found) else set()
    return {name: found[name] for name in SPELLINGS if name in found.keys() - halves}
