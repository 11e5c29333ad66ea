version: 1
extends: paper-lfw
title: LFW, with ResNet-18
about: >-
  A small part of the paper's design, on real faces from Labeled Faces in the Wild, one for each person.
  People labelled the smiles (the authors of WuTolas/pjwstk-nai) and reviewed the genders (Afifi and
  Abdelhamed). The probe is FairFace (Kärkkäinen and Joo).

probes:
  fairface: {path: fairface, split: valid, first: 1200}
labeller: null
zero_shot: null
probe_model: big_xception.yml

training:
  data: {path: fer2013, split: train, first: 500, per: expression}
  recipe: &recipe
    architecture: resnet18.a1_in1k
    last_stages: 1
    input: {size: 224, greyscale: true}
    epochs: 2
    batch_size: 32
    learning_rate: 0.003
    validation: 0.05
training_seeds: 1
attribute_classifier: {<<: *recipe, epochs: 3}
imagenet: false
architectures:
  - {architecture: resnet18.a1_in1k, name: ResNet-18, family: ResNet, kind: cnn}
architecture_seeds: 1
