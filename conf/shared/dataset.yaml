defaults:
  - /shared/rename@_here_
  - _self_

data: [dfire]  # a preset (dfire, fire8), data.yaml, folder or zip; a list merges them
negatives: []  # fire-free folders, images and videos to train on; a fifth is held out for val
resplit: false  # make a new split that keeps related images together
tile_size: null  # also train on tiles of this many pixels, cut from large images
seed: 0  # for the split and for training
