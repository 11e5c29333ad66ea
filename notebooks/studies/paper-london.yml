version: 1
extends: paper-lfw
title: London
about: >-
  The paper's design on real people, each photographed neutral and smiling, with self-reported gender, from
  the Face Research Lab London Set (DeBruine and Jones). The probes are FairFace (Kärkkäinen and Joo) and
  UTKFace (Zhang, Song and Qi).

test: {path: london}
predictions: {happy: smiling, otherwise: neutral}
comparison: smiling
