"""The front: it opens the sets, and holds their result. The command, the book and users all come this way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.limits import MAX_MODELS
from fairfer_lib.audit.measures.accuracy import Accuracy
from fairfer_lib.audit.measures.covariates import further_covariates
from fairfer_lib.audit.measures.inputs import Inputs, in_one_family
from fairfer_lib.audit.measures.options import AuditOptions
from fairfer_lib.audit.measures.rows import stacked
from fairfer_lib.audit.measures.sets import by_model, read_sets
from fairfer_lib.audit.measures.views import require_images
from fairfer_lib.audit.report.answer import summary
from fairfer_lib.audit.report.report import report_writer
from fairfer_lib.audit.report.report_charts import report_charts
from fairfer_lib.audit.result import ModelResult, Result
from fairfer_lib.core.association import associations
from fairfer_lib.data.labels import read_groups
from fairfer_lib.data.manifest import EmbeddingTable
from fairfer_lib.models.encoders import encoder_of


class Comparison:
    """One or more models on one test set, whose p-values are corrected together."""

    def __init__(self, result: Result) -> None:
        self.result = result

    @property
    def audits(self) -> dict[str, "Audit"]:
        """Each model's audit, by name."""
        return {model.name: Audit.of(Result([model])) for model in self.result.models}

    @property
    def conclusions(self) -> list[dict[str, Any]]:
        """The list in ``conclusion.json``: for each model and attribute, its status, decision and gaps."""
        return self.result.records

    @property
    def table(self) -> pd.DataFrame:
        """Every measure, and DiA under every control, as one long table. Controls keep plain DiA's pairs."""
        return self.result.table

    @property
    def differences(self) -> pd.DataFrame:
        """Each later model's accuracy and gaps, less the first's, with paired intervals."""
        return self.result.differences.copy()

    @property
    def attributes(self) -> list[str]:
        """The attributes that are audited."""
        return self.result.models[0].inputs.attributes

    @property
    def labelled(self) -> list[str]:
        """The attributes of which the test set has two labelled groups or more."""
        return list(self.result.models[0].inputs.labelled)

    def measure(self, name: str) -> pd.DataFrame:
        """One measure's rows of ``table``. If the inputs lack what it needs, a ``ValueError`` says what."""
        return stacked({model.name: model.measures.rows(name) for model in self.result.models})

    def deo(self) -> pd.DataFrame:
        """Short for ``measure("deo")``."""
        return self.measure("deo")

    def summary(self) -> str:
        """The conclusion in plain words, as ``fairfer audit`` prints it."""
        return summary(self.result)

    def charts(self) -> dict[str, Any]:
        """The report's charts by name, the conclusion's first. :func:`save_chart` writes one to a file."""
        return {name: chart for name, (chart, _) in report_charts(self.result).items()}

    def save(self, folder: str | Path, *, faces: bool = False) -> None:
        """Write what ``fairfer audit`` writes: the report, ``conclusion.json`` and the tables.

        Parameters
        ----------
        folder : path
            Files there that an audit did not write, or that were edited since, are never replaced.
        faces : bool
            Put pictures of the misread faces behind each confirmed gap in the report.
        """
        if faces:
            self.result.require_pictures()
        with report_writer(Path(folder).expanduser(), faces) as write:
            write(self.result)


class Audit(Comparison):
    """Measure a model's bias with every measure and control that the inputs allow.

    The inputs are checked at once. Images are embedded, and results computed, when first asked for.

    Parameters
    ----------
    test : set
        Faces labelled with expressions, and with groups where they are known. A *set* is the path of a
        data set, label table or embedding table; what :func:`embed` returns; or a tuple
        ``(embeddings, labels)``, where ``labels`` is a DataFrame or a dict of columns such as
        ``expression``, ``prediction``, ``subject`` and ``gender``. The test set may also be a table of
        predictions, as a path or a DataFrame. Several columns of predictions are compared as models.
    probes : set, list of sets, or dict of sets by name, optional
        Faces labelled with groups. They add DiA, and guesses that make a few labels go further.
    model : path, or (module, options), optional
        A model file, or a torch module with a dict of the options of :func:`embed`. Embeddings need none.
    probe_model : as ``model``, optional
        Another model of expressions, to say what the probe's faces show if the probe does not.
    group_model : as ``model``, optional
        An independent encoder, to guess the test faces' groups with. Only its guesses give leads.
    attributes : list of str, optional
        Columns to audit, or intersections such as ``"gender+race"``. By default, all of the probes',
        or the test set's demographic columns if there is no probe.
    groups : path, dict or "utkface-fairface", optional
        How to merge, bin or drop groups.
    predictions : dict, optional
        The test expression that each class counts as: ``{"happy": "smile", "otherwise": "no_smile"}``.
    answers : path or list of paths, optional
        Sheets of labels for some test faces, from ``fairfer label``.
    tolerance : float, optional
        The gap that matters, in points. Each attribute then passes, fails or is undecided.
    decide_on : {"deo", "mean_recall", "false_positive", "confusion"}, optional
        The one measure that decides. It has all of alpha. Choose it before you see the results.
    adjust_for : list of str, optional
        Columns of the test set, of labels or numbers, at a common mix of which each gap is given too, as it
        is for the other attributes.
    unknown_odds : float, optional
        Assume that a face of unknown group has at most this many times the odds of being in a group, or this
        many times less, that a labelled face has. By default nothing is assumed.
    random_labels : bool
        Say that the test set's own group labels, if it has only some, are a random sample.
    controls : bool
        Run DiA's controls.
    imagenet : bool
        Also run the control that downloads the architecture's ImageNet weights.
    rule, alpha, n_permutations, seed
        As for :func:`dia`.
    columns : dict, optional
        The test table's column for each role: ``{"expression": "truth", "prediction": "answer"}``.
    split, format, labels, exclude, classes
        As the options of ``fairfer audit``.
    ask : dict, optional
        As ``fairfer label --ask``: the groups of each attribute that no set has yet.

    Examples
    --------
    >>> table = pd.DataFrame({"expression": ["calm", "fear"] * 40, "coat": ["a"] * 40 + ["b"] * 40})
    >>> table["prediction"] = ["calm", "fear"] * 20 + ["calm"] * 40
    >>> gap = Audit(table, attributes=["coat"]).conclusions[0]["gaps"][0]
    >>> gap["expression"], gap["worse_off"], gap["estimate"]
    ('fear', 'b', 1.0)

    >>> test = [[1, 0], [4, 3], [0, 1], [3, 4]], {"expression": ["calm", "calm", "fear", "fear"]}
    >>> probe = [[1, 0], [4, 3], [12, 5], [0, 1], [3, 4], [5, 12]], {"coat": list("aaabbb")}
    >>> Audit(test, probe).dia()[["expression", "reference", "group", "estimate"]].round(3)
      expression reference group  estimate
    0       calm         a     b     0.348
    1       fear         b     a     0.348
    """

    def __init__(
        self,
        test: Any,
        probes: Any = None,
        model: Any = None,
        *,
        probe_model: Any = None,
        group_model: Any = None,
        attributes: Sequence[str] = (),
        groups: Any = None,
        predictions: Mapping[str, str] | None = None,
        answers: Any = (),
        tolerance: float | None = None,
        decide_on: str | None = None,
        adjust_for: Sequence[str] = (),
        unknown_odds: float | None = None,
        random_labels: bool = False,
        controls: bool = True,
        imagenet: bool = False,
        rule: str = "corrected",
        alpha: float = 0.05,
        n_permutations: int = 10_000,
        seed: int = 0,
        columns: Mapping[str, str | None] | None = None,
        split: str | None = None,
        format: str | None = None,
        labels: str | Path | None = None,
        exclude: str | Path | None = None,
        classes: Sequence[str] | None = None,
        ask: Mapping[str, list[str]] | None = None,
    ) -> None:
        options = AuditOptions(
            rule,
            alpha,
            n_permutations,
            seed,
            tolerance=tolerance,
            decide_on=decide_on,
            adjust_for=adjust_for,
            unknown_odds=unknown_odds,
            random_labels=random_labels,
            controls=controls,
            imagenet=imagenet,
        )
        encoder, second, guesser = (
            None if each is None else encoder_of(each) for each in (model, probe_model, group_model)
        )
        sets = read_sets(
            test,
            probes,
            attributes=attributes,
            groupings={} if groups is None else read_groups(groups),
            predictions=predictions or {},
            answers=answers,
            images=bool(encoder or guesser),
            columns=columns,
            split=split,
            format=format,
            labels=labels,
            exclude=exclude,
            classes=classes,
            ask=ask,
        ).unseen_by(encoder)
        further_covariates(sets, options.adjust_for)  # Refuses a column that cannot be adjusted for.
        if second:
            if second.classes == ():
                raise InputError("The probe model must predict expressions: name its 'classes'.")
            require_images("The probe model", sets.probes)
        opinion = cache(lambda probe: second.embed(sets.probes[probe])) if second else None
        name = Path(model).name if isinstance(model, str | Path) else encoder and encoder.name
        models = {
            name: Inputs.of(each, options, encoder, group_encoder=guesser, second_opinion=opinion)
            for name, each in ({name: sets} if name else by_model(sets)).items()
        }
        super().__init__(Result.of(in_one_family(models)))

    @classmethod
    def of(cls, models: Result | Mapping[str, Inputs]) -> Self:
        """From a result, or from inputs that have been read already, by the model's name."""
        audit = cls.__new__(cls)
        Comparison.__init__(audit, models if isinstance(models, Result) else Result.of(models))
        return audit

    @staticmethod
    def compare(audits: Mapping[str, "Audit"]) -> Comparison:
        """Audits of one test set by several named models.

        It has ``table``, ``conclusions``, ``differences``, ``summary``, ``charts`` and ``save``.
        """
        if not audits:
            raise InputError("There are no audits to compare.")
        check_model_count(len(audits))
        encoders = [each.inputs.model.encoder for each in audits.values()]
        models = {name: each.inputs.unseen_by(*encoders) for name, each in audits.items()}
        first, *others = models.values()
        for other in others:
            first.check_comparable(other)
        return Comparison(Result.of(in_one_family(models)))

    @property
    def _only(self) -> ModelResult:
        first, *others = self.result.models
        if others:
            raise InputError(
                f"This table has several models. Choose one of {list(self.audits)} from .audits."
            )
        return first

    @property
    def inputs(self) -> Inputs:
        return self._only.inputs

    @property
    def options(self) -> AuditOptions:
        return self.result.options

    @property
    def test(self) -> EmbeddingTable:
        """The test set: ``.table`` has its labels and predictions, and ``.embeddings`` one row per image."""
        return self.inputs.model.test

    @property
    def probes(self) -> dict[str, EmbeddingTable]:
        """Each probe by name, in the form of ``test``."""
        return self.inputs.model.probes

    @property
    def accuracy(self) -> Accuracy:
        """``.overall`` is the share of test images predicted rightly, and ``.confusion`` counts them."""
        return self._only.accuracy

    def dia(
        self, *controls: str, probe: str | None = None, pairs_of: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """DiA, plain or under the named controls together, for all probes or for one.

        ``pairs_of`` keeps the reference groups of an earlier table, so that its findings are the ones
        tested again. A gap that has turned round is then negative, and never significant.
        """
        return self._only.measures.dia.under(controls, probe, pairs_of).copy()

    def recalls(self, attribute: str) -> pd.DataFrame:
        """Each group's recall of each expression and on average, with intervals. It needs test labels."""
        if attribute not in self.labelled:
            raise InputError(f"The test set has no labels for two groups of {attribute!r}.")
        return stacked(
            {model.name: model.measures.gaps[attribute].groups.recalls for model in self.result.models}
        )

    def why_not(self, name: str) -> str:
        """Why a measure or a control cannot run on these inputs, or an empty string if it can."""
        return self._only.measures.why_not(name)

    def associations(self, probe: str, attribute: str) -> pd.DataFrame:
        """A(e, s), with expressions as rows and the probe's groups as columns."""
        model = self.inputs.model
        return associations(model.view(None).sample("expression"), model.view(probe).sample(attribute))

    def probe_expressions(self, probe: str) -> tuple[str, pd.Series]:
        """The best source of a probe's expressions ("data", "probe_model" or "own"), and its labels."""
        return self.inputs.probe_expressions(probe)

    def with_rows(self, *, test: Any = None, probes: Mapping[str, Any] | None = None) -> Self:
        """The audit of a subset or a resample: positions or a mask for the test set, and for some probes."""
        models = {model.name: model.inputs.with_rows(test, probes or {}) for model in self.result.models}
        return self.of(in_one_family(models))

    def with_model(self, model: Any, *, crop: float = 1.0) -> Self:
        """The test set, and the probes that are images, through another model.

        ``crop`` keeps that central fraction of each side of the probes' images.
        """
        encoder = encoder_of(model)
        return self.of({encoder.name: self.inputs.with_model(encoder, crop)})

    def with_options(self, **options: Any) -> Self:
        """With only one source of ``probe_labels``, or another tolerance, rule, alpha, seed and so on."""
        changed = self.options.changed(**options)
        return self.of({model.name: replace(model.inputs, options=changed) for model in self.result.models})


def check_model_count(count: int) -> None:
    if count > MAX_MODELS:
        raise InputError(f"There are {count:,} models, and the limit for one audit is {MAX_MODELS}.")
