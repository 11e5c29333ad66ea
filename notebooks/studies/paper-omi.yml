version: 1
extends: paper-lfw
title: OMI (generated)
about: >-
  The paper's design on generated faces, not photographs, from One Million Impressions (Peterson, Uddenberg,
  Griffiths, Todorov and Suchow). Happiness, gender, age and race are the means of many people's ratings,
  cut into classes. Only 30 faces are rated Black. The probes are FairFace (Kärkkäinen and Joo) and UTKFace
  (Zhang, Song and Qi).

test: {path: omi}
attributes:
  gender: {}
  race:
    groups: {white: [], black: [], asian: [east asian, southeast asian]}
    drop: [other, indian, latino_hispanic, middle eastern]
  age: {bins: [0-19, 20-39, 40+]}
predictions: {happy: happy, otherwise: not_happy}
comparison: happiness
