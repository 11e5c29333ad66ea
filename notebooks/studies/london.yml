version: 1
extends: fer2013
title: The London set
about: >-
  Real people, each photographed neutral and smiling, with self-reported gender, from the Face Research
  Lab London Set (DeBruine and Jones). The probes are UTKFace (Zhang, Song and Qi) and FairFace
  (Kärkkäinen and Joo).

test: {path: london}
attributes: {gender: {}}
predictions: {happy: smiling}
comparison: smiling
