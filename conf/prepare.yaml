# Read a dataset, audit it, and stage a clean copy.
#   firesight prepare data=dfire
#   firesight prepare data=export.zip resplit=true rename={default:null}
defaults:
  - /shared/dataset@_here_
  - /shared/common@_here_
  - _self_
