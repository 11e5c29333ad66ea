version: 1
case: case-001
fingerprint: 7753bd898145a0f30c28
student: ''
story: probe
expression: surprise
favoured: round
labels_bought: [0, 1, 2, 3, 4]
