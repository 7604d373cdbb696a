# Read a dataset, audit it, and stage a clean copy.
#   firesight prepare data=dfire
#   firesight prepare data=export.zip resplit=true rename={default:null}
defaults:
  - shared/dataset@_here_
  - _self_

out: null  # results folder; default: a new one under runs/
