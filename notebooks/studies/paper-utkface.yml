version: 1
extends: paper
title: UTKFace
about: >-
  The paper's design on real faces from UTKFace (Zhang, Song and Qi), with its published gender, race and
  age. Whether a face is happy is model-labelled, by the big Xception (Arriaga, Valdenegro-Toro and Plöger).
  The probes are FairFace (Kärkkäinen and Joo) and other faces of UTKFace.

test: {path: utkface, only: built-in/utkface-test.txt}
expression_model: big_xception.yml
predictions: {happy: happy, otherwise: not_happy}
comparison: happiness
architectures:
  - {architecture: resnet18.a1_in1k, name: ResNet-18, family: ResNet, kind: cnn, learning_rate: 0.003}
  - {architecture: swin_tiny_patch4_window7_224.ms_in1k, name: Swin-T, family: Swin, kind: transformer}
  - {architecture: vit_small_patch16_224.augreg_in21k_ft_in1k, name: ViT-S, family: ViT, kind: transformer}
