version: 1
title: CREMA-D
about: >-
  Actors who speak a sentence with each of six emotions, from CREMA-D (Cao et al.): one frame of each
  clip, cropped by the face detector YuNet. The expressions are posed, so a gap may lie partly in the
  acting. CREMA-D records sex, which is compared here with the gender that crowd workers saw in the
  probe, FairFace (Kärkkäinen and Joo). The model is mini-Xception (Arriaga, Valdenegro-Toro and Plöger).

test: {path: crema-d}
probes:
  fairface: {path: fairface, split: valid}
attributes:
  gender: {}
  race:
    groups: {white: [caucasian], black: [african american], asian: [east asian, southeast asian]}
    drop: [unknown, indian, latino_hispanic, middle eastern]
  # The actors are 20 to 74 years old.
  age: {bins: [20-29, 30-49, 50+], drop: [0-2, 3-9, 10-19]}

model: mini_xception.yml
