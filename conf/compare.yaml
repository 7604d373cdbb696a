# Say whether one evaluated run beats another on the same images.
#   firesight compare a=runs/before b=runs/after
defaults:
  - /shared/common@_here_
  - _self_

a: ???  # the folder that evaluate or run wrote
b: ???  # the other one; differences are b minus a
