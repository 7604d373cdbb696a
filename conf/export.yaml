# Make the fastest form of a model that keeps its accuracy, and choose its thresholds.
#   firesight export model=best.pt data=data.yaml
#   firesight export model=best.pt data=data.yaml imgsz=640 target_recall=0.9
defaults:
  - shared/threshold@_here_
  - _self_

model: ???  # a .pt checkpoint or a run's folder
data: ???  # calibrated on its train split, scored on val
rename: []  # {old:new,other:null} renames or drops the dataset's classes
imgsz: null  # long side of the network's input; default: the model's own
device: auto  # with CUDA, FP16 and TensorRT are tried too
max_map_loss: 0.01  # most mAP50-95 that a faster form may lose
max_map50_loss: 0.015  # most mAP50
out: null  # results folder; default: a new one under runs/
