# Run the whole pipeline offline, on generated scenes.
#   firesight demo
images: 640  # training scenes
epochs: 7  # passes over them
imgsz: 128  # their side
seed: 0  # for the scenes and for training
device: auto  # auto, cpu, mps or a CUDA index
out: null  # results folder; default: a new one under runs/
