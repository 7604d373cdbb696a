# Score the boxes of Ultralytics' own val with our module, and exit 1 if the figures differ.
#   firesight crosscheck model=best.pt data=data.yaml split=val
defaults:
  - /shared/model@_here_
  - /shared/split@_here_
  - /shared/rename@_here_
  - /shared/common@_here_
  - _self_

data: ???  # a preset, data.yaml, folder or zip
