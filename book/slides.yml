# The slides of the 90-minute class. The book's build fills them from the chapters that it has just run.
#   chapter: linked in the footer, and the source of what follows
#   shows:   words from the description of one of its charts or pictures; the first match is taken
#   says:    "finding" for the computed sentence below that chart, "answer" for the chapter's closing one,
#            or "recorded" for its closing finding on real faces
# Write here only what is true of any study.

- title: Can you measure bias without knowing who is in the picture?
  points:
    - A model reads expressions from faces. Does it read some groups better than others?
    - A paper proposes to find out from the model's embeddings, with no group labels on the test faces.
    - Today we compute its measure, try to fool it, and use it on a case.

- title: An audit has two kinds of set
  minutes: 0-10
  chapter: 01_data
  shows: Faces by
  says: finding
  points:
    - A test set has expression labels, and seldom group labels.
    - A probe set has group labels, and needs no expression labels.

- title: With labels, bias is a gap in recall
  minutes: 0-10
  chapter: 01_data
  shows: True-positive rate by
  points:
    - Recall, or TPR, is the share of an expression's faces that the model recognises.
    - DEO is one group's recall minus another's.
    - "Your turn: 45 of 50 in group A, and 140 of 200 in B."

- title: That is one sense of fair among several
  minutes: 0-10
  chapter: 17_field
  shows: With TPR and FPR fixed
  points:
    - Give two groups the same true-positive and false-positive rates.
    - If one smiles more often, its selection rate and its precision still differ.
    - So an audit has to say which rate it compares.

- title: "On the board: which group lies nearer to happy?"
  minutes: 10-25
  chapter: 02_dia
  table:
    - [Faces, First embedding, Second embedding]
    - [happy test faces, "(1, 0)", "(0.8, 0.6)"]
    - [probe group A, "(1, 0)", "(0.6, 0.8)"]
    - [probe group B, "(0, 1)", "(0.28, 0.96)"]
  points:
    - Each has length 1, so a cosine is a dot product.
    - A group's association is 1 plus its mean cosine with the happy faces.
    - DiA is A's association minus B's. What is it?

- title: DiA needs no group labels on the test set
  minutes: 10-25
  chapter: 02_dia
  shows: DiA by
  says: answer
  points:
    - It is in cosines. No prediction enters it.
    - That it follows the gap in recall is a claim to be tested.

- title: "Six cards: could the gap be chance?"
  minutes: 25-40
  chapter: 03_permutation
  table:
    - [Group, Its faces' scores]
    - [A, "0.5, 0.7 and 0.8"]
    - [B, "0.2, 0.4 and 0.6"]
  points:
    - Find the gap between the two means.
    - Shuffle, deal three cards to A, and find it again.
    - What share of all the deals reach the real gap? That is the p-value.

- title: The same shuffle, on a whole probe
  minutes: 25-40
  chapter: 03_permutation
  shows: Shuffled and observed DiA
  says: finding
  points:
    - If the group meant nothing, the observed gap would lie among the shuffled ones.

- title: "Guess: how often is a fair model accused?"
  minutes: 25-40
  chapter: 12_alarms
  points:
    - Deal the probe's faces into five groups at random. Nothing is there to find.
    - For each expression, take the highest group, and test it against each of the others at the level alpha.
    - In what share of such audits is some gap significant? Write down a number.

- title: Picking and then testing raises false alarms
  minutes: 25-40
  chapter: 12_alarms
  shows: False alarms in a whole table
  says: finding
  points:
    - The corrected rule picks the largest gap in every shuffle too.

- title: Can the test set's mix turn DiA round?
  minutes: 40-60
  chapter: 08_composition
  shows: drag the test set's mix
  points:
    - In pairs, predict first. Then drag.
    - The model is untouched. Only who shows this expression in the test set changes.

- title: Can the probe's expressions turn it round?
  minutes: 40-60
  chapter: 10_probes
  shows: drag the probe's rates
  points:
    - The probe's faces have expressions too, and one group may smile more.
    - Set the two rates equal. What remains?
    - Now try to change the sign.

- title: "Your case: one of four stories is true"
  minutes: 60-80
  chapter: 19_capstone
  table:
    - [Story, What is going on]
    - [bias, the model recognises one expression better in one group]
    - [composition, one expression's test faces are mostly of one group]
    - [probe, one probe group shows one expression more often]
    - [nothing, "the model is fair, and both sets are even"]
  points:
    - Open the capstone's notebook.
    - You may buy 300 group labels.
    - What would each story do to DiA, to recall, and to each set's mix?

- title: Where would you spend the labels?
  minutes: 60-80
  chapter: 19_capstone
  shows: DiA in the mystery case
  says: finding
  points:
    - DiA says where to look, and not what is there.
    - Bring evidence for your story, and against the other three.

- title: On real faces, does DiA follow the true gap?
  minutes: 80-90
  chapter: 14_real
  shows: Real faces (recorded)
  points:
    - Models of real faces were steered to gaps that we know exactly.
    - For age and race, the expressions are model-labelled.
    - Each panel is one way to measure it. Which would you trust?

- title: So, can you measure bias without labels?
  minutes: 80-90
  chapter: 14_real
  says: recorded

- title: To discuss
  minutes: 80-90
  points:
    - One group really does smile more in photographs. Is a model that uses this biased? By which definition?
    - DiA needs no labels on the test faces, but it needs a labelled probe. What has been gained, and for whom?
    - Who should bear the cost of a false alarm, and who that of a missed bias?
