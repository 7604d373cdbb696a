# @package _global_
# Small fire sets overfit once mosaic stops, so it stays on to the end, with mixup.
epochs: 50
imgsz: 320
batch: 16
teacher: auto
options:
  freeze: 3
  close_mosaic: 0
  mixup: 0.2
  optimizer: MuSGD
  lr0: 0.005
  nbs: 32
