# Run the whole pipeline offline, on generated scenes.
#   firesight demo
defaults:
  - /shared/device@_here_
  - /shared/common@_here_
  - _self_

images: 640  # training scenes
epochs: 7  # passes over them
imgsz: 128  # their side
seed: 0  # for the scenes and for training
