# @package _global_
# Fire has no sharp outline, so a short run gains more from its scores (cls) than from its boxes.
epochs: 15
imgsz: 320
batch: 16
options:
  optimizer: MuSGD
  nbs: 32
  warmup_epochs: 2
  warmup_bias_lr: 0.0
  cls: 2.0
  close_mosaic: 0
