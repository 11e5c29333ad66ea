version: 1
title: Drawn faces
about: >-
  Invented creatures, drawn by the library. Their ears, coats and crests stand in for demographic
  attributes, and nothing found on them is evidence about people.

# Each dial, from -1 to 1, ties happiness to round ears, anger to pointed ears and sadness to a sky coat.
dials:
  bias: 0.9        # in the training set, which gives the model a real bias
  test_mix: 0.3    # in the test set
  probe_mix: 0.3   # in both probes

test: {drawn: 2800}
probes:
  small:
    drawn: 1400
    shares: {ears: [2, 3], coat: [1, 4, 2, 2], crest: [2, 1, 6, 3, 1]}
  large: {drawn: 3500}
attributes: {ears: {}, coat: {}, crest: {}}

training:
  data: {drawn: 4200}
  recipe: &recipe
    architecture: test_convnext
    pretrained: false
    input: {size: 48, mean: 0.5, std: 0.5}
    epochs: 6
    learning_rate: 0.003
    augmentation: 0.3
training_seeds: 3
second_model: {<<: *recipe, architecture: test_efficientnet, learning_rate: 0.008, epochs: 4}
attribute_classifier: {<<: *recipe, architecture: test_efficientnet, learning_rate: 0.008, epochs: 4, batch_size: 32}

architectures:
  - {architecture: test_convnext, family: ConvNeXt, kind: cnn}
  - {architecture: test_vit, family: ViT, kind: transformer, learning_rate: 0.002}
architecture_seeds: 2
benchmark_pool: 4200
