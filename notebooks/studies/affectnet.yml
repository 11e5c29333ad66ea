version: 1
title: AffectNet
about: >-
  The paper's study: AffectNet (Mollahosseini, Hasani and Mahoor) with the demographic labels and split
  of Hu et al., probed with UTKFace and FairFace. The training settings and the mapping of groups are
  this book's choices.

test: {path: affectnet, labels: hu/affectnet, split: test}
expressions: [anger, disgust, fear, happiness, neutral, sadness, surprise]
probes:
  utkface: {path: utkface}
  fairface: {path: fairface}
attributes:
  gender: {}
  race:
    groups: {white: [], black: [], asian: [east asian, southeast asian], indian: []}
    drop: [other, latino_hispanic, middle eastern]
  age: {bins: [0-3, 4-19, 20-39, 40-69, 70+]}

training:
  data: {path: affectnet, labels: hu/affectnet, split: train}
  recipe: &recipe
    architecture: swin_base_patch4_window7_224
    pretrained: true
    # ImageNet's mean and std for every architecture, on purpose: ViT's published weights had 0.5 and 0.5.
    input: {size: 224, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    epochs: 10
    learning_rate: 0.0001
    validation: 0.05
training_seeds: 3
second_model: {<<: *recipe, architecture: resnet50, learning_rate: 0.001}
attribute_classifier: {<<: *recipe, architecture: resnet34, learning_rate: 0.001}
imagenet: true

architectures:
  - {architecture: resnet18, family: ResNet, kind: cnn, learning_rate: 0.001}
  - {architecture: resnet34, family: ResNet, kind: cnn, learning_rate: 0.001}
  - {architecture: resnet50, family: ResNet, kind: cnn, learning_rate: 0.001}
  - {architecture: resnet101, family: ResNet, kind: cnn, learning_rate: 0.001}
  - {architecture: efficientnet_b0, family: EfficientNet, kind: cnn, learning_rate: 0.001}
  - {architecture: efficientnet_b2, family: EfficientNet, kind: cnn, learning_rate: 0.001}
  - {architecture: vit_base_patch16_224, family: ViT, kind: transformer}
  - {architecture: swin_base_patch4_window7_224, family: Swin, kind: transformer}
architecture_seeds: 3
