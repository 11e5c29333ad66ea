"""Overrides that shrink a study until a test can afford it."""

ONE_EPOCH = "training.recipe.epochs=1; second_model.epochs=1; attribute_classifier.epochs=1"
FEW_SEEDS = "training_seeds=2; architecture_seeds=1"
FEW_FACES = "test.drawn=280; probes.small.drawn=210; probes.large.drawn=280; training.data.drawn=280"
SMALL_DRAWN = f"{FEW_FACES}; benchmark_pool=560; {ONE_EPOCH}; {FEW_SEEDS}"
