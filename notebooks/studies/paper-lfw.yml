version: 1
extends: paper
title: LFW
about: >-
  The paper's design on real faces from Labeled Faces in the Wild, one for each person. People labelled the
  smiles (the authors of WuTolas/pjwstk-nai) and reviewed the genders (Afifi and Abdelhamed). The probes are
  FairFace (Kärkkäinen and Joo) and UTKFace (Zhang, Song and Qi).

test: {path: lfw_smile, first: 1, per: subject}
attributes: {gender: {}}
predictions: {happy: smile, otherwise: no_smile}
comparison: smile

zero_shot:
  model: built-in/siglip.yml
  prompts:
    - {happy: a photo of a person who is smiling., neutral: a photo of a person with a serious face.}
    - {happy: a photo of a smile., neutral: a photo of a frown.}
    - {happy: smiling, neutral: serious}
    - {happy: a smiling face, neutral: a face that is not smiling}
    - {happy: a happy face, neutral: a neutral face}
    - {happy: a photo of a cheerful person., neutral: a photo of a calm person.}
