version: 1
extends: affectnet
title: RAF-DB
about: >-
  The paper's design on RAF-DB, with the demographic labels and split of Hu et al., probed with UTKFace
  and FairFace. The training settings and the mapping of groups are this book's choices.

test: {path: rafdb, labels: hu/rafdb, split: test}
attributes:
  gender: {drop: [unsure]}
  race:
    groups: {white: [caucasian], black: [african-american], asian: [east asian, southeast asian]}
    drop: [indian, other, latino_hispanic, middle eastern]
  age: {bins: [0-3, 4-19, 20-39, 40-69, 70+]}

training:
  data: {path: rafdb, labels: hu/rafdb, split: train}
  recipe:
    architecture: swin_base_patch4_window7_224
    pretrained: true
    input: {size: 224, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    epochs: 30
    learning_rate: 0.0001
    validation: 0.05
