"""A study at work: its models and embeddings, made on first use and then read from the cache."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib.audit.audit import UNTRAINED_SEEDS, Audit, in_order, with_two_groups
from fairfer_lib.data.labels import map_predictions
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.models.embed import embed
from fairfer_lib.models.recipe import Recipe
from fairfer_lib.models.spec import ModelSpec, read_model_file
from fairfer_lib.models.train import trained
from fairfer_lib.study.file import Backbone, read_study_file
from fairfer_lib.study.parameters import Parameters
from fairfer_lib.study.sets import mismatches, read_set


class Study:
    def __init__(self, parameters: Parameters) -> None:
        self.parameters, self.options = parameters, parameters.options
        self.file = read_study_file(parameters)
        self.data = Path(parameters.data).expanduser()
        self.probes, self.attributes = list(self.file.probes), list(self.file.attributes)
        self._sets: dict[str, Manifest] = {}

    def but(self, **parameters: Any) -> "Study":
        """The same study with other parameters; ``overrides`` add to those already given."""
        parameters["overrides"] = f"{self.parameters.overrides};{parameters.get('overrides', '')}"
        return Study(self.parameters.model_copy(update=parameters))

    def images(self, name: str) -> Manifest:
        """The set named ``test`` or ``training``, or a probe."""
        if name not in self._sets:
            self._sets[name] = read_set(self.file, name, self.data, self.options.seed)
        return self._sets[name]

    def check(self) -> None:
        """Read every set and the model file, and report all faults together."""
        faults = []
        for name in self.file.sources():
            try:
                self.images(name)
            except InputError as error:
                faults.append(f"{name}: {error}")
        if self.file.model:
            try:
                read_model_file(self.data / self.file.model)
            except InputError as error:
                hint = " (or train a model, with -p model trained)" if self.file.training else ""
                faults.append(f"model: {error}{hint}")
        if faults := faults + mismatches(self.file, self._sets):
            listed = "".join(f"\n- {fault}" for fault in faults)
            raise InputError(
                f"the study {self.parameters.study} cannot run on the data in {self.data}:{listed}"
            )

    def check_architectures(self) -> None:
        """Refuse a misspelt architecture now, and not hours later. Slow to start, since it imports timm."""
        from fairfer_lib.models.timm_models import configuration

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
            return read_model_file(self.data / self.file.model)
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

    def audit(self, model: ModelSpec | None = None, *probes: str, crop: float = 1.0) -> Audit:
        """The test set and the named probes (or all) as a model (or the audited one) sees them.

        ``crop`` keeps that central fraction of the probe images.
        """
        encoder = model or self.model
        test = map_predictions(embed(self.images("test"), encoder), self.file.predictions)
        if model is None and "prediction" not in test.table:
            raise InputError("the audited model names no classes: add 'classes' to its model file")
        embedded = {name: embed(self.images(name), encoder, crop=crop) for name in probes or self.probes}
        return Audit(test, embedded, self.attributes, self.options)

    def pseudo_labels(self, probe: str, images: Manifest | None = None) -> dict[str, pd.Series]:
        """Each labelled attribute of the test images, as guessed by a classifier trained on the probe."""
        assert self.file.attribute_classifier
        labels = {}
        for attribute in self.labelled:
            classifier = self.train(self.file.attribute_classifier, probe, attribute)
            guessed = embed(images or self.images("test"), classifier).table["prediction"]
            labels[attribute] = guessed.astype(
                pd.CategoricalDtype(in_order(self.images(probe).table[attribute]))
            )
        return labels

    def second_opinion(self, audit: Audit) -> Audit:
        """The audit with a column ``second_opinion``: each probe face's expression by the second model."""
        assert self.file.second_model
        model = self.train(self.file.second_model, offset=1)
        return replace(
            audit,
            probes={
                name: replace(
                    probe,
                    table=probe.table.assign(
                        second_opinion=embed(self.images(name), model).table["prediction"]
                    ),
                )
                for name, probe in audit.probes.items()
            },
        )

    def encoders(self) -> dict[str, ModelSpec]:
        """Networks like the audited one that never saw an expression label."""
        encoders = {}
        if self.model.can_be_untrained:
            for repeat in range(UNTRAINED_SEEDS):
                encoders[f"untrained {repeat + 1}"] = self.model.untrained(self.options.seed + repeat)
        if self.file.imagenet and self.model.can_be_imagenet:
            encoders["ImageNet only"] = self.model.imagenet()
        return encoders

    def retrained(self) -> dict[str, ModelSpec]:
        """The audited model's recipe run with other seeds; nothing for a model that was trained elsewhere."""
        if self.file.model or not self.file.training:
            return {}
        recipe = self.file.training.recipe
        return {
            f"retrained {repeat}": self.train(recipe, offset=repeat)
            for repeat in range(1, self.file.training_seeds)
        }
