# Make the fastest form of a model that keeps its accuracy, and choose its box merging and thresholds.
#   firesight export model=best.pt data=data.yaml
#   firesight export model=best.pt data=data.yaml imgsz=640 target_recall=0.9
defaults:
  - /shared/model@_here_
  - /shared/rename@_here_
  - /shared/threshold@_here_
  - /shared/second_look@_here_
  - /shared/common@_here_
  - _self_

data: ???  # calibrated on its train split, scored on val
max_map_loss: 0.01  # most mAP50-95 that a faster form may lose
max_map50_loss: 0.015  # most mAP50
