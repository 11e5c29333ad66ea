"""Train a timm model to predict expressions or an attribute, and write its model file."""

import argparse
from pathlib import Path

from fairfer_lib.cli.embed import add_image_arguments, read_images

RECIPE_FLAGS = {
    "architecture": (str, "a timm architecture or hub id"),
    "last_stages": (int, "train only this many of the last stages, and the head"),
    "epochs": (int, "passes over the images"),
    "batch_size": (int, "images in one step"),
    "learning_rate": (float, "AdamW's peak rate"),
    "weight_decay": (float, "AdamW's weight decay"),
    "augmentation": (float, "strength of the random changes to images; 0 turns them off"),
    "validation": (float, "the share of the images to hold out"),
    "seed": (int, "fixes the first weights, the split, the order and the augmentation"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the model")
    parser.add_argument("--target", default="expression", metavar="COLUMN", help="the label to predict")
    add_image_arguments(parser)
    recipe = parser.add_argument_group(
        "recipe", "A flag overrides the recipe file, which overrides the default."
    )
    recipe.add_argument("--recipe", type=Path, metavar="FILE", help="a recipe file (.yml)")
    for name, (kind, meaning) in RECIPE_FLAGS.items():
        metavar = "NAME" if kind is str else "N"
        recipe.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=meaning)
    switch = argparse.BooleanOptionalAction
    recipe.add_argument("--pretrained", action=switch, help="start from the architecture's published weights")
    recipe.add_argument("--size", type=int, metavar="N", help="the side of the input, in pixels")
    recipe.add_argument("--greyscale", action=switch, help="convert images to grey")


def run(arguments: argparse.Namespace) -> None:
    from fairfer_lib._utils.settings import read_yaml
    from fairfer_lib.models.training.recipe import Recipe
    from fairfer_lib.models.training.train import MODEL_FILE, history, train, training_notes

    def given(*names: str) -> dict[str, object]:
        return {name: value for name in names if (value := getattr(arguments, name)) is not None}

    from_file = Recipe.check(read_yaml(arguments.recipe) if arguments.recipe else {}, arguments.recipe)
    values = from_file.model_dump(exclude_unset=True)
    values["input"] = values.get("input", {}) | given("size", "greyscale")
    recipe = Recipe.check(values | given("pretrained", *RECIPE_FLAGS), "the recipe's flags")
    spec = train(
        read_images(arguments),
        recipe,
        arguments.out,
        target=arguments.target,
        device=arguments.device,
    )
    print(history(spec).dropna(axis="columns").round(3).to_string(index=False))
    print(*training_notes(spec), f"Wrote {arguments.out / MODEL_FILE}", sep="\n")
