# Fine-tune YOLOv8. Ultralytics' training options work as keys too, such as lr0=0.001.
#   firesight train data=data.yaml preset=laptop
#   firesight train resume=runs/train-20270102-101500
#   firesight train --multirun data=data.yaml lr0=0.001,0.002 seed=0,1
defaults:
  - /shared/dataset@_here_
  - /shared/device@_here_
  - /shared/common@_here_
  - _self_
  - preset: null  # laptop, fire (slower and better) or gpu

model: yolov8n.pt  # an official size, a local checkpoint, or yolov8n.yaml for random weights
epochs: 50  # passes over the training images
imgsz: 640  # side of the training images
batch: 16  # images in a step
hardest: null  # keep only this many negatives: those that hardest_for gets most wrong
hardest_for: null  # the model that picks them; default: model
resume: null  # an interrupted run to go on with
options: {}  # Ultralytics' training options
