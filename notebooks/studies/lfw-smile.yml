version: 1
extends: fer2013
title: LFW smiles
about: >-
  Real faces from Labeled Faces in the Wild, smiling or not. The smile labels are by the authors of
  WuTolas/pjwstk-nai and the gender labels by Afifi and Abdelhamed; the probes are UTKFace (Zhang, Song
  and Qi) and FairFace (Kärkkäinen and Joo).

test: {path: lfw_smile}
attributes: {gender: {}}
predictions: {happy: smile, otherwise: no_smile}
comparison: smile
