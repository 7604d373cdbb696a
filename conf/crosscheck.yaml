# Score the boxes of Ultralytics' own val with our module, and exit 1 if the figures differ.
#   firesight crosscheck model=best.pt data=data.yaml split=val
model: ???  # a .pt checkpoint, an export folder or a run's folder
data: ???  # a preset, data.yaml, folder or zip
split: null  # train, val or test; default: test, or else val
rename: []  # {old:new,other:null} renames or drops the dataset's classes
imgsz: null  # default: the model's own
device: auto  # auto, cpu, mps or a CUDA index
out: null  # results folder; default: a new one under runs/
