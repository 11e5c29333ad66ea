"""Model files: the kinds of model, and which weights, input, output and classes one has."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, field_validator, model_validator

from fairfer_lib._utils.containers import as_sequence
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.settings import Settings, read_yaml
from fairfer_lib.core.model_input import ModelInput

VERSION = 1
Seed = Annotated[NonNegativeInt, Field(lt=2**32)]
# Outputs with these names are amounts, and never compete with the expressions.
AFFECT_DIMENSIONS = ("valence", "arousal", "dominance")


class Kind(NamedTuple):
    """A kind of model. It is declared here, and as the field of ``ModelSpec`` that names its source."""

    key: str  # That field. Where it is a Path, the model is one file, which records no normalisation.
    loader: str  # The module whose load(spec) gives a Network.
    title: str
    options: tuple[str, ...] = ()  # Those of OPTIONS that it takes.
    extra: str = ""  # The package's extra that installs its library.
    reader: str = ""  # A module with content_fingerprint(path), if the file can refer to others.


WEIGHTS = ("checkpoint", "pretrained", "seed")
OPTIONS = (*WEIGHTS, "embedding", "prompts")
KINDS = (
    Kind("architecture", "timm_models", "{}", WEIGHTS),
    Kind("torchvision", "torchvision_models", "torchvision's {}", WEIGHTS),
    Kind("transformers", "transformers_models", "transformers model {}", ("seed", "prompts"), "transformers"),
    Kind("onnx", "onnx_models", "ONNX model {}", ("embedding",), "onnx", reader="onnx_graphs"),
    Kind("keras", "keras_models", "Keras model {}", ("embedding", "seed"), "keras"),
)


class Input(ModelInput):
    """``published`` says that a checkpoint takes whatever is left out as the published architecture does."""

    published: bool = False


class Output(Settings):
    """Which of a model's numbers are the class scores: an output's ``name``, and its ``columns``, from 0.

    A single column stands for two classes, and means the second where it is over ``threshold``.
    """

    name: str | None = None
    columns: Annotated[tuple[NonNegativeInt, ...], BeforeValidator(lambda v: as_sequence(v, "it"))] = ()
    threshold: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str | int) else given or {}


def class_names(given: Any) -> tuple[str, ...]:
    """The names of a model's outputs, in their order."""
    names = tuple(map(str, as_sequence(given, "'classes'")))
    if names and (len(set(names)) < len(names) or len(without_dimensions(names)) < 2):
        raise InputError(
            f"'classes' must be a list of two or more names, all different, not {given!r:.80}. "
            "For a model with one output, name what a low value means, and then a high one"
        )
    return names


def without_dimensions(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if name.lower() not in AFFECT_DIMENSIONS)


class ModelSpec(Settings):
    """A model, named by the key of exactly one of ``KINDS``.

    ``classes`` are in the order of the model's outputs. ``None`` takes those that the model records, and an
    empty list asks for no predictions. ``target`` is the label that they predict. ``prompts`` makes a
    zero-shot model: it is given as a text for each class, and kept in the order of ``classes``.
    """

    version: Annotated[int, Field(ge=1)] = VERSION
    architecture: str | None = None
    torchvision: str | None = None
    transformers: str | None = None
    onnx: Path | None = None
    keras: Path | None = None
    checkpoint: Path | None = None
    checkpoint_key: str | None = None
    ignore_recorded: bool = False
    pretrained: bool = False
    seed: Seed | None = None
    embedding: str | None = None
    classes: tuple[str, ...] | None = None
    prompts: tuple[str, ...] = ()
    target: str = "expression"
    input: Input = Input()
    output: Output = Output()

    @model_validator(mode="before")
    @classmethod
    def _prompts_name_the_classes(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or not isinstance(prompts := given.get("prompts"), Mapping):
            return given
        if lacking := [name for name, text in prompts.items() if not isinstance(text, str | int | float)]:
            raise ValueError(
                f"'prompts' must give one text for {lacking[0]!r}. A text with a comma or colon needs quotes"
            )
        if len(prompts) < 2:
            raise ValueError("'prompts' must give a text for each of two or more classes")
        texts = {str(name): text for name, text in prompts.items()}
        classes = tuple(texts) if given.get("classes") is None else class_names(given["classes"])
        if classes and set(classes) != set(texts):
            raise ValueError(f"'prompts' names the classes {list(texts)}: leave out 'classes'")
        return {**given, "classes": classes, "prompts": [texts[name] for name in classes]}

    @field_validator("classes", mode="before")
    @classmethod
    def _named_in_order(cls, given: Any) -> Any:
        return None if given is None else class_names(given)

    @model_validator(mode="after")
    def _one_model_with_known_weights(self) -> Self:
        if self.version > VERSION:
            raise ValueError(f"version {self.version} is newer than this fairfer reads: upgrade fairfer")
        if sum(bool(getattr(self, kind.key)) for kind in KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(repr(kind.key) for kind in KINDS)}")
        given = [name for name in OPTIONS if str(getattr(self, name)) not in ("None", "False", "()")]
        if others := [name for name in given if name not in self.kind.options]:
            raise ValueError(f"'{others[0]}' does not go with '{self.kind.key}'")
        if "checkpoint" in self.kind.options and len(set(given) & set(WEIGHTS)) != 1:
            raise ValueError(
                "say where the weights come from, with exactly one of 'checkpoint', 'pretrained: true' "
                "and, for random weights, 'seed'"
            )
        if self.checkpoint_key and not self.checkpoint:
            raise ValueError("'checkpoint_key' goes with 'checkpoint' only")
        if isinstance(self.source, Path) and {"mean", "std"} & set(self.input.lacking):
            raise ValueError(f"{self.source} records no normalisation: give 'input' a mean and a std")
        if str(self.source).startswith("local-dir:"):  # The cache would not see the folder's files change.
            raise ValueError("name the architecture, and give its weights as 'checkpoint'")
        if self.prompts and len(self.prompts) != len(without_dimensions(self.classes or ())):
            raise ValueError(
                "'prompts' gives each class a text, as in '{happy: a happy face, sad: a sad face}'"
            )
        if self.prompts and self.output != Output():
            raise ValueError("'output' does not go with 'prompts'")
        if self.classes and self.seed is not None:
            raise ValueError("a model with random weights ('seed') has no 'classes' to predict")
        return self

    @property
    def kind(self) -> Kind:
        return next(kind for kind in KINDS if getattr(self, kind.key))

    @property
    def source(self) -> Any:
        """The architecture's name, the hub id, or the model's file or folder."""
        return getattr(self, self.kind.key)

    @property
    def weights(self) -> Path | None:
        """The checkpoint, unless it is there only for the input that it records."""
        return None if self.pretrained or self.seed is not None else self.checkpoint

    @property
    def can_be_untrained(self) -> bool:
        return "seed" in self.kind.options

    @property
    def can_be_imagenet(self) -> bool:
        # A hub id names the fine-tuned weights themselves, not those they started from.
        return self.architecture is not None and ":" not in self.architecture

    def untrained(self, seed: int) -> Self:
        """The same architecture and input, with random weights and no predictions."""
        if not self.can_be_untrained:
            kind = self.kind.title.format("").strip()
            raise InputError(
                f"{'an' if kind[0] in 'AEIOU' else 'a'} {kind} cannot be rebuilt with random weights"
            )
        return self._with_weights(seed=seed, pretrained=False)

    def imagenet(self) -> Self:
        """The same timm architecture and input, with its pretrained weights and no predictions."""
        if not self.can_be_imagenet:
            raise InputError(f"{self.describe()}: only a timm architecture's name leads to ImageNet weights")
        return self._with_weights(seed=None, pretrained=True)

    def image_encoder(self) -> Self:
        """A zero-shot model without its prompts: what all the model files that differ only in those share."""
        return self.model_copy(update={"prompts": (), "classes": (), "target": "expression"})

    def _with_weights(self, **weights: Any) -> Self:
        if self.prompts:
            return self.image_encoder().model_copy(update=weights)
        unused = {} if self.input.lacking else {"checkpoint": None, "checkpoint_key": None}
        # With no classes, it is the number of columns that tells one head from another.
        columns = self.output.columns or tuple(range(len(self.classes or ())))
        output = Output(name=self.output.name, columns=columns)
        return self.model_copy(update=weights | unused | {"classes": (), "output": output})

    def describe(self) -> str:
        """One line for a reader, with no folder names."""
        local = isinstance(self.source, Path) or Path(self.source).is_absolute()
        parts = [self.kind.title.format(Path(self.source).name if local else self.source)]
        if self.seed is not None:
            parts.append(f"untrained (seed {self.seed})")
        elif self.pretrained:
            parts.append("pretrained")
        elif self.checkpoint:
            parts.append(f"weights from {self.checkpoint.name}")
        elif self.prompts:
            parts.append("zero-shot")
        if shape := self.input.shape:
            parts.append(f"{shape[0]} × {shape[1]} px {'grey' if self.input.greyscale else 'colour'}")
        return ", ".join(parts)

    def files(self) -> dict[str, Path]:
        """The files that it names, by key."""
        return {key: value for key, value in self if isinstance(value, Path)}

    def relative_to(self, folder: Path) -> Self:
        """The same model, with its paths taken to start at ``folder``."""
        folder = folder.absolute()
        paths: dict[str, object] = {key: folder / path.expanduser() for key, path in self.files().items()}
        if (
            "checkpoint" not in self.kind.options
            and (own := folder / Path(self.source).expanduser()).is_dir()
        ):
            paths.setdefault(self.kind.key, str(own.resolve()))
        return self.model_copy(update=paths)


def read_model_file(path: str | Path) -> ModelSpec:
    """Read a model file. Paths in it are relative to the file."""
    path = Path(path)
    if path.suffix.lower() not in (".yml", ".yaml"):
        raise InputError(f"{path}: give a model file (.yml) that names the model, its weights and its input")
    spec = ModelSpec.check(read_yaml(path), path).relative_to(path.parent)
    for file in spec.files().values():
        if not file.is_file():
            raise InputError(f"{path} names {file}, which is not a file")
    return spec
