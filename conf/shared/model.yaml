defaults:
  - /shared/device@_here_
  - _self_

model: null  # a .pt checkpoint, an export folder, a run's folder, or a YOLO .onnx file
imgsz: null  # long side of the network's input; default: the model's own
