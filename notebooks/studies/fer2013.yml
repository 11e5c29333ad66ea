version: 1
title: FER2013
about: >-
  Real faces with seven expressions and no demographic labels, which is the paper's use case.
  FER2013 is by Carrier and Courville; the probes are UTKFace (Zhang, Song and Qi) and FairFace
  (Kärkkäinen and Joo).

test: {path: fer2013, split: test}
probes:
  utkface: {path: utkface}
  fairface: {path: fairface, split: valid}
attributes:
  gender: {}
  race: {}
  age: {bins: [0-3, 4-19, 20-39, 40-69, 70+]}

training:
  data: {path: fer2013, split: train}
  recipe: &recipe
    architecture: resnet18.a1_in1k
    pretrained: true
    input: {size: 64, greyscale: true, mean: 0.5, std: 0.5}
    epochs: 8
    learning_rate: 0.003
    validation: 0.05
second_model: {<<: *recipe, epochs: 4, input: {size: 48, greyscale: true, mean: 0.5, std: 0.5}}
attribute_classifier: {<<: *recipe, epochs: 4, validation: 0.1}
imagenet: true
