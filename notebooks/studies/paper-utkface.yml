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
architectures: []
