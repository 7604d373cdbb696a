# Say whether evaluated runs beat the first of them, on the images that they share.
#   firesight compare runs=[runs/before,runs/taught,runs/retrained] names=[before,taught,retrained]
#   firesight compare a=runs/before b=runs/after
defaults:
  - /shared/common@_here_
  - _self_

runs: []  # folders that evaluate or run wrote; differences are each one minus the first
names: []  # one for each run; default: from their folders
a: null  # or two runs, called a
b: null  # and b
classes: null  # labelled or all, as in evaluate; default: as the runs were evaluated
