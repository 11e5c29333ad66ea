"""A study at work: its models and embeddings, made on first use and then read from the cache."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import listed, some_of
from fairfer_lib.audit.front import Audit
from fairfer_lib.audit.measures.attributes import with_two_groups
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.measures.options import AuditOptions
from fairfer_lib.audit.measures.sets import Sets, read_sets
from fairfer_lib.companion.study.file import Backbone, Parameters, read_study_file
from fairfer_lib.companion.study.model_labels import groups_by, with_expressions_by
from fairfer_lib.companion.study.sources import located, read_source
from fairfer_lib.data.labels import in_order
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.data.opening import with_expressions
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.encoders import encoder_of
from fairfer_lib.models.spec import ModelSpec, read_model_file
from fairfer_lib.models.training.recipe import Recipe
from fairfer_lib.models.training.train import parameter_count, trained

TRAIN_INSTEAD = " (or train a model, with -p model trained)"


class Study:
    def __init__(self, parameters: Parameters) -> None:
        self.parameters, self.options = parameters, parameters.options
        self.file = read_study_file(parameters)
        self.data = Path(parameters.data).expanduser()
        self.probes, self.attributes = list(self.file.probes), list(self.file.attributes)
        self._source = cache(self._read)
        self.second_opinion = (
            cache(self._second_opinion) if self.file.probe_model or self.file.second_model else None
        )

    def _read(self, name: str) -> Manifest:
        images = read_source(self.file, name, self.data, self.options.seed)
        if name == "test" and self.file.expression_model:
            images = with_expressions_by(self.spec(self.file.expression_model), images, self.file.predictions)
        return images if name in self.probes else with_expressions(images, "it", self.file.expressions)

    def spec(self, name: str) -> ModelSpec:
        """The model file of this name."""
        return read_model_file(located(name, self.data))

    @cached_property
    def sets(self) -> Sets:
        """With the labeller's groups, for the attributes that the test set lacks."""
        if not self.model_labelled:
            return self._as_published
        test = self._as_published.test
        groups = self._guessed(test, self.model_labelled)
        # A face that the set's own groups leave out stays out, so that only the labels differ.
        groups = groups.mask(test.table.filter(self.model_labelled).isna().reindex_like(groups).eq(True))
        note = f"Its {listed(self.model_labelled)} groups are model-labelled."
        return self._sets_with(replace(test, table=test.table.assign(**groups)).noted(note))

    @cached_property
    def _as_published(self) -> Sets:
        return self._sets_with(self._source("test"))

    @cached_property
    def model_labelled(self) -> list[str]:
        """The attributes whose groups in the test set are the labeller's."""
        if not (labeller := self.file.labeller):
            return []
        own = self._as_published.test.table
        return [name for name in self.attributes if labeller.relabel or name not in own]

    def labeller_groups(self) -> pd.DataFrame:
        """The labeller's guesses for the audited faces, of the attributes that have labels to check by."""
        checked = [name for name in self.labelled if name not in self.model_labelled]
        return (
            self._guessed(self._audited.test, checked) if self.file.labeller and checked else pd.DataFrame()
        )

    def _guessed(self, faces: Manifest, attributes: list[str]) -> pd.DataFrame:
        labeller = self.file.labeller
        assert labeller
        probe = self._as_published.probes[labeller.probe]
        return groups_by(self.spec(labeller.model), faces, probe, attributes, size=labeller.size)

    def _sets_with(self, test: Manifest) -> Sets:
        file = self.file
        sets = read_sets(
            test,
            {name: self._source(name) for name in self.probes},
            attributes=self.attributes,
            groupings=file.attributes,
            predictions=file.predictions,
        )
        return replace(sets, test_name=file.title)

    def images(self, name: str) -> Manifest:
        """The set named ``test`` or ``training``, or a probe."""
        if name == "training":
            return self._source(name)
        return self.sets.test if name == "test" else self._as_published.probes[name]

    def check(self) -> None:
        """Read every set and model file, and report all faults together."""
        faults = []
        for name in self.file.sources():
            try:
                self._source(name)
            except InputError as error:
                faults.append(f"{name}: {error}")
        try:
            faults = faults or _mismatches(self._as_published)
        except InputError as error:
            faults.append(str(error))
        for key, path in self.file.model_files().items():
            try:
                self.spec(path)
            except InputError as error:
                trainable = key == "model" and self.file.training
                faults.append(f"{key}: {error}{TRAIN_INSTEAD if trainable else ''}")
        if faults:
            lines = "".join(f"\n- {fault}" for fault in faults)
            raise InputError(
                f"the study {self.parameters.study} cannot run on the data in {self.data}:{lines}"
            )

    def check_architectures(self) -> None:
        """Refuse a misspelt architecture now, and not hours later. Slow to start, since it imports timm."""
        from fairfer_lib.models.loaders.timm_models import configuration

        file = self.file
        for network in (
            file.training and file.training.recipe,
            file.second_model,
            file.attribute_classifier,
            *file.architectures,
        ):
            if network:
                configuration(network.architecture)

    @property
    def labelled(self) -> list[str]:
        """The attributes for which the test set has labels."""
        return with_two_groups(self.images("test").table, self.attributes)

    def train(
        self, recipe: Recipe, images: str = "training", target: str = "expression", offset: int = 0
    ) -> ModelSpec:
        seeded = recipe.model_copy(update={"seed": recipe.seed + self.options.seed + offset})
        return trained(self.images(images), seeded, target=target)

    @cached_property
    def model(self) -> ModelSpec:
        """The audited model."""
        if self.file.model:
            return self.spec(self.file.model)
        assert self.file.training
        return self.train(self.file.training.recipe)

    def jobs(self) -> list[tuple[Backbone, int]]:
        """Each backbone of the architecture comparison, with each repeat."""
        return [
            (backbone, repeat)
            for backbone in self.file.architectures
            for repeat in range(self.file.architecture_seeds)
        ]

    def backbone_model(self, backbone: Backbone, repeat: int) -> ModelSpec:
        assert self.file.training
        changes = backbone.model_dump(include={"architecture", "learning_rate"}, exclude_none=True)
        return self.train(self.file.training.recipe.model_copy(update=changes), offset=repeat)

    @cached_property
    def _audited(self) -> Sets:
        return self.sets.unseen_by(None if self.file.test.embeddings else encoder_of(self.model))

    def backbones(self) -> Iterator[tuple[dict[str, Any], ModelSpec]]:
        """Each job's model, with its ``backbone``, ``series``, ``kind``, ``weights`` and ``seed``."""
        for backbone, repeat in self.jobs():
            model = self.backbone_model(backbone, repeat)
            weights = parameter_count(model)
            name = f"{backbone.name or backbone.family}, {weights / 1e6:.3g} M"
            about = {"backbone": name, "series": backbone.family, "kind": backbone.kind}
            yield about | {"weights": weights, "seed": self.options.seed + repeat}, model

    def audit(self) -> Audit:
        """The audit of the study's model. Its ``with_model`` gives that of any other."""
        inputs = Inputs.of(
            self._audited,
            AuditOptions.of(self.options, imagenet=self.file.imagenet),
            None if self.file.test.embeddings else encoder_of(self.model),
            second_opinion=self.second_opinion,
            pseudo_labels=cache(self.pseudo_labels)
            if self.file.attribute_classifier and self.labelled
            else None,
        )
        audit = Audit.of({"model": inputs})
        if "prediction" not in audit.test.table:
            raise InputError(
                "the test set has no predictions: give its model 'classes', or its table 'prediction'"
            )
        return audit

    def followed(self, table: pd.DataFrame) -> pd.Series:
        """The row that a chapter follows: the largest for the first probe and attribute, among those that
        the parameter ``comparison`` names. It lists any of an expression, an attribute, a probe and groups.
        """
        rows = table.dropna(subset="estimate")
        names = rows[["expression", "attribute", "probe", "reference", "group"]].astype(str)
        for word in filter(
            None, map(str.strip, (self.parameters.comparison or self.file.comparison).split(","))
        ):
            named = names.eq(word).any(axis=1)
            if named.any():
                rows, names = rows[named], names[named]
            elif self.parameters.comparison:
                choices = some_of(pd.unique(names.to_numpy().ravel("F")), 40)
                raise InputError(f"comparison: no estimate here is about {word!r}. Choose among {choices}.")
        rows = rows[(rows[["probe", "attribute"]] == rows.iloc[0][["probe", "attribute"]]).all(axis=1)]
        return rows.iloc[rows["estimate"].argmax()]

    def pseudo_labels(self, probe: str) -> pd.DataFrame:
        """Each labelled attribute of the test images, as guessed by a classifier trained on the probe."""
        assert self.file.attribute_classifier
        classifiers = {
            name: self.train(self.file.attribute_classifier, probe, name) for name in self.labelled
        }
        images = self._audited.test
        return pd.DataFrame(
            {name: embed(images, each).table["prediction"] for name, each in classifiers.items()}
        )

    def _second_opinion(self, probe: str) -> EmbeddingTable:
        if self.file.probe_model:
            return embed(self.images(probe), self.spec(self.file.probe_model))
        assert self.file.second_model
        return embed(self.images(probe), self.train(self.file.second_model, offset=1))

    def prompted(self) -> dict[str, ModelSpec]:
        """The zero-shot model with each set of prompts, by those prompts."""
        if not self.file.zero_shot:
            return {}
        encoder = self.spec(self.file.zero_shot.model).model_dump(
            exclude={"classes", "prompts"}, exclude_unset=True
        )
        return {
            " / ".join(prompts.values()): ModelSpec.check(encoder | {"prompts": prompts}, "zero_shot")
            for prompts in self.file.zero_shot.prompts
        }

    def retrained(self) -> dict[str, ModelSpec]:
        """The audited model's recipe run with other seeds; nothing for a model that was trained elsewhere."""
        if self.file.model or not self.file.training:
            return {}
        recipe = self.file.training.recipe
        return {
            f"retrained {repeat}": self.train(recipe, offset=repeat)
            for repeat in range(1, self.file.training_seeds)
        }


def _mismatches(sets: Sets) -> list[str]:
    """Where the sets' groups differ. A lone audit only warns of this, but chapters set DiA beside DEO."""

    def groups(images: Manifest, attribute: str) -> list[str]:
        return in_order(images.table[attribute]) if attribute in images.table else []

    faults = []
    for attribute in sets.attributes:
        in_test = groups(sets.test, attribute)
        for probe, images in sets.probes.items():
            if len(in_probe := groups(images, attribute)) < 2:
                faults.append(f"{probe}: {attribute} needs two groups, and has {in_probe}")
            elif in_test and in_test != in_probe:
                faults.append(
                    f"{attribute}: the test set has the groups {in_test}, and {probe} has {in_probe}. "
                    f"Merge or drop groups under attributes.{attribute} until they are the same."
                )
    return faults
