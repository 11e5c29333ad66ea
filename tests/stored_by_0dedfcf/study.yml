version: 1
title: My model
test: {path: test.csv}
probes:
  mine: {path: probe.csv}
attributes:
  ears: {}
model: model/model.yml
