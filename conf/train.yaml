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

model: yolov8n.pt  # an official name (yolov8s.pt, yolov8n-p2.pt, yolo11n.pt, yolo26n.pt), a local model, or an architecture's .yaml
start_from: null  # a checkpoint that fills the layers of a .yaml; default: random weights
epochs: 50  # passes over the training images
imgsz: 640  # side of the training images
batch: 16  # images in a step
teacher: "false"  # also learn from DINOv2: auto (if it can be had), true, false, or its folder
unlabelled: []  # folders, images or videos of your site, without labels, for the teacher
hardest: null  # keep only this many negatives: those that hardest_for gets most wrong
hardest_for: null  # the model that picks them; default: model
step: auto  # ordinary (Ultralytics'), fixed (shapes) or graph (fixed, as CUDA graphs); auto is fixed on a CPU
tracker: null  # tensorboard or mlflow: log the epochs and final scores there too
resume: null  # an interrupted run to go on with
options: {}  # Ultralytics' training options
