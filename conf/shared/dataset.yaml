defaults:
  - /shared/rename@_here_
  - _self_

data: [dfire]  # a preset (dfire, fire8), data.yaml, folder or zip; a list merges them
negatives: null  # a folder of fire-free images to add to training
resplit: false  # make a new split that keeps related images together
seed: 0  # for the split and for training
