# Prepare, train, export, evaluate and cross-check, with one report.
#   firesight run data=dfire preset=gpu
#   firesight run data=data.yaml preset=laptop negatives=skies/train test_negatives=skies/test
#   firesight run resume=runs/run-20270102-101500
defaults:
  - train
  - /shared/threshold@_here_
  - /shared/minimum@_here_
  - _self_

test_negatives: null  # other fire-free images, to measure false alarms on
