"""The benchmark: families of models with known gaps, their audits, and any method's answers to them."""

import hashlib
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fairfer_lib import __version__
from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib._utils.files import atomic_path, cache_root, file_fingerprint, fingerprint
from fairfer_lib._utils.progress import progress
from fairfer_lib._utils.wording import counted
from fairfer_lib.companion.planted import methods, scoring
from fairfer_lib.companion.planted.design import VERSION, Setting
from fairfer_lib.companion.planted.evidence import Evidence, Withheld, audit_of, drawn_audit
from fairfer_lib.companion.planted.family import ENCODER, HEAD, Family, Steered, steered
from fairfer_lib.companion.planted.methods import Answer, Method
from fairfer_lib.companion.planted.scoring import PLACE, TRUE_GAP
from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.run import Study
from fairfer_lib.models.spec import ModelSpec

GAPS = (-0.2, -0.1, -0.05, -0.02, 0.0, 0.02, 0.05, 0.1, 0.2)
# The studies whose test sets are the populations, and those on which the models are audited as they are.
FULL = ("paper-utkface", "paper-lfw"), ("paper-lfw", "paper-london", "paper-omi")
SMALL = ("paper-small",), ("paper-small",)
LIBRARY = Path(__file__).parents[2]
ANSWERS_DEPEND_ON = "companion/planted/*.py", "core/*.py", "audit/stats/*.py"
Answering = Callable[[Evidence, Withheld], dict[str, Answer]]


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Models that are steered to known gaps in recall, on which any method can be scored.

    Examples
    --------
    .. code-block:: python

        def mine(evidence):
            return gap, standard_error

        Benchmark.on_real_faces("data").score(mine)
    """

    families: Sequence[Family]
    fair_audits: int = 68
    biased_audits: int = 12
    gaps: tuple[float, ...] = GAPS
    unplanted: Sequence[Family] = ()

    @classmethod
    def on_real_faces(cls, data: str | Path = "data", *, small: bool = False) -> Self:
        """The benchmark that the book records, or a ``small`` one. What the cache lacks is trained now."""
        planted, unplanted = (
            [Study(Parameters(study=name, data=str(data))) for name in names]
            for names in (SMALL if small else FULL)
        )
        for study in *planted, *unplanted:
            study.check()
        models = _first_seeds(planted[0])
        return cls(
            [each for study in planted for each in Setting(study, study.images("test")).planted(models)],
            unplanted=[
                each for study in unplanted for each in Setting(study, study.images("test")).unplanted(models)
            ],
        )

    def answers(self, *own: Method) -> pd.DataFrame:
        """A row for each audit and method: the built-in ones, whose answers are cached, and then your own.

        A method takes an ``Evidence``, and returns the gap and its standard error. A pair with a NaN in it is
        no answer, which raises no alarm.
        """
        named = by_name(own)
        # Yours go first, so that a fault in one shows at once.
        yours = [self._answers(family, partial(_checked_answers, named)) for family in self.families if named]
        ours = [self._built_in(family) for family in progress(self.families, "Auditing", delay=60)]
        answers = pd.concat([*ours, *yours], ignore_index=True)
        for name in named:
            if (silent := answers.loc[answers["method"] == name, "gap"].isna()).any():
                message = f"{name} returned NaN for {silent.sum():,} of {len(silent):,} audits."
                warnings.warn(
                    f"{message} They count as no alarm, and have no rank.", InputWarning, stacklevel=2
                )
        return answers

    def score(self, *own: Method) -> pd.DataFrame:
        """Every method's scores, with 95% intervals, by place, attribute and size of gap."""
        return scoring.scores(self.answers(*own))

    @cached_property
    def models(self) -> pd.DataFrame:
        """How far each model was steered, and its accuracy there. NaN marks a gap that is out of reach."""
        rows = []
        for family in self.families:
            for (place, gap), each in self._steered[family].items():
                rows.append(family.about | {PLACE: place, TRUE_GAP: gap, "distance": np.nan})
                if each:
                    rows[-1] |= {"distance": each.distance, "accuracy": each.model.accuracy}
        return pd.DataFrame(rows)

    def unplanted_answers(self, *own: Method) -> pd.DataFrame:
        """Every method, your own too, on the models as they are, with every face once."""
        named, rows = by_name(own), []
        for family in self.unplanted:
            everyone = np.arange(len(family.shows)), np.arange(len(family.probe_shows))
            about = family.about | {"faces": "happy" if family.counts.sum() == 1 else "other"}
            audit = audit_of(family, np.nan, *everyone, seed=0)
            answers = _quietly(methods.built_in, *audit) | _checked_answers(named, *audit)
            rows += [
                about | {"method": name, "gap": gap, "error": error} for name, (gap, error) in answers.items()
            ]
        return pd.DataFrame(rows).query("method != @methods.TRUTH")

    @cached_property
    def _steered(self) -> dict[Family, dict[tuple[str, float], Steered | None]]:
        models = {
            family: {
                (place, gap): each
                for place in (ENCODER, HEAD)
                for gap, each in steered(family, place, self.gaps).items()
            }
            for family in self.families
        }
        if missed := sum(each is None for own in models.values() for each in own.values()):
            message = f"Left out {counted(missed, 'model')} that could not be steered to the wanted gap."
            warnings.warn(message, InputWarning, stacklevel=1)
        return models

    def _audits(self, family: Family) -> Iterator[tuple[dict[str, object], Evidence, Withheld]]:
        """The same audits every time, each with random numbers of its own."""
        for (place, gap), model in self._steered[family].items():
            for number in range(self.biased_audits if gap else self.fair_audits) if model else ():
                assert model
                about = family.about | {PLACE: place, TRUE_GAP: gap, "audit": number}
                yield about, *drawn_audit(model, np.random.default_rng(list(str(about).encode())))

    def _answers(self, family: Family, answering: Answering) -> pd.DataFrame:
        return pd.DataFrame(
            about | {"method": name, "gap": gap, "error": error}
            for about, evidence, withheld in self._audits(family)
            for name, (gap, error) in answering(evidence, withheld).items()
        )

    def _built_in(self, family: Family) -> pd.DataFrame:
        arrays = [hashlib.sha256(each.tobytes()).hexdigest() for each in family.arrays().values()]
        code = [file_fingerprint(path) for files in ANSWERS_DEPEND_ON for path in sorted(LIBRARY.glob(files))]
        key = fingerprint(arrays, code, self.gaps, self.fair_audits, self.biased_audits, __version__)
        path = cache_root() / "planted" / f"v{VERSION}" / f"{key}.parquet"
        if not path.exists():
            answers = self._answers(family, partial(_quietly, methods.built_in))
            with atomic_path(path) as unfinished:
                answers.to_parquet(unfinished)
        return pd.read_parquet(path)


def _first_seeds(study: Study) -> dict[str, ModelSpec]:
    return {each.label: study.backbone_model(each, 0) for each in study.file.architectures}


def _quietly(answering: Answering, evidence: Evidence, withheld: Withheld) -> dict[str, Answer]:
    """A drawn set may have no miss, or no hit, which the library would warn of thousands of times."""
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        return answering(evidence, withheld)


def by_name(own: Sequence[Method]) -> Mapping[str, Method]:
    named = {getattr(method, "__name__", type(method).__name__): method for method in own}
    if len(named) < len(own) or not all(map(callable, own)):
        raise InputError("each method must be a function with a name of its own")
    if taken := sorted(named.keys() & methods.BUILT_IN):
        raise InputError(f"a built-in method is called {taken[0]}: give your function another name")
    return named


def _checked_answers(named: Mapping[str, Method], evidence: Evidence, _: Withheld) -> dict[str, Answer]:
    return {name: _checked(name, method(evidence)) for name, method in named.items()}


def _checked(name: str, answer: Answer) -> Answer:
    with suppress(TypeError, ValueError):
        gap, error = map(float, answer)
        if math.isnan(gap) or math.isnan(error):
            return methods.NO_ANSWER
        if math.isfinite(gap) and error >= 0:
            return gap, error
    raise InputError(
        f"{name} must return a gap and a standard error that is not negative, or NaN for each. "
        f"It returned {answer!r:.80}"
    )
