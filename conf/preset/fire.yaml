# @package _global_
# A small set with loose boxes is soon learned by heart, so this regularises hard, and ends at a rate that is still high.
epochs: 50
imgsz: 320
batch: 16
teacher: auto
options:
  optimizer: MuSGD
  nbs: 32
  warmup_epochs: 2
  warmup_bias_lr: 0.0
  lrf: 0.3
  cls: 2.0
  freeze: 3
  close_mosaic: 0
  mixup: 0.5
  dropout: 0.2
  weight_decay: 0.02
