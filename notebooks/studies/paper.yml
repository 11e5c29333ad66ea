version: 1
title: FER2013
about: >-
  The paper's design on open data. FER2013 (Carrier and Courville) has real faces with seven expressions
  and no groups, so its gender, race and age are model-labelled, by SigLIP. The probes are FairFace
  (Kärkkäinen and Joo) and UTKFace (Zhang, Song and Qi).

test: {path: fer2013, split: test}
probes:
  fairface: {path: fairface, split: valid, first: 1200}
  utkface: {path: utkface, only: built-in/utkface-probe.txt}
attributes:
  gender: {}
  race:
    groups: {white: [], black: [], asian: [east asian, southeast asian], indian: []}
    drop: [other, latino_hispanic, middle eastern]
  age: {bins: [0-19, 20-39, 40+]}
labeller: {model: built-in/siglip.yml, probe: fairface, size: 48}
probe_model: built-in/siglip.yml
comparison: happiness

training:
  data: {path: fer2013, split: train, first: 500, per: expression}
  recipe: &recipe
    architecture: swin_tiny_patch4_window7_224.ms_in1k
    last_stages: 1
    input: {size: 224, greyscale: true}
    epochs: 2
    batch_size: 32
    learning_rate: 0.001
    validation: 0.05
training_seeds: 3
attribute_classifier: {<<: *recipe, architecture: vit_small_patch16_224.augreg_in21k_ft_in1k, epochs: 3}
imagenet: true

architectures:
  - {architecture: resnet18.a1_in1k, name: ResNet-18, family: ResNet, kind: cnn, learning_rate: 0.003}
  - {architecture: resnet34.a1_in1k, name: ResNet-34, family: ResNet, kind: cnn, learning_rate: 0.003}
  - {architecture: resnet50.a1_in1k, name: ResNet-50, family: ResNet, kind: cnn, learning_rate: 0.003}
  - {architecture: efficientnet_b0.ra_in1k, name: EfficientNet-B0, family: EfficientNet, kind: cnn, learning_rate: 0.003}
  - {architecture: efficientnet_b2.ra_in1k, name: EfficientNet-B2, family: EfficientNet, kind: cnn, learning_rate: 0.003}
  - {architecture: swin_tiny_patch4_window7_224.ms_in1k, name: Swin-T, family: Swin, kind: transformer}
  - {architecture: vit_small_patch16_224.augreg_in21k_ft_in1k, name: ViT-S, family: ViT, kind: transformer}
  - {architecture: vit_base_patch16_224.augreg2_in21k_ft_in1k, name: ViT-B, family: ViT, kind: transformer}
architecture_seeds: 3
