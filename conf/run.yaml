# Prepare, train, export, evaluate and cross-check, with one report.
#   firesight run data=dfire preset=gpu
#   firesight run data=data.yaml preset=fire negatives=skies/train test_negatives=skies/test
#   firesight run resume=runs/run-20270102-101500
defaults:
  - train
  - /shared/threshold@_here_
  - /shared/second_look@_here_
  - /shared/minimum@_here_
  - _self_

test_negatives: []  # other fire-free folders, images or videos, to measure false alarms on
