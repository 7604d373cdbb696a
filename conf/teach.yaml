# Teach a model's second look what is and isn't fire on your site, and write a new model.
#   firesight teach model=runs/mine not_fire=lamps/ fire=real_fires/
#   firesight teach model=runs/mine not_fire=runs/watch
defaults:
  - /shared/common@_here_
  - _self_

model: ???  # an export folder, a run's folder, or a taught model
not_fire: []  # images, videos or folders without fire; a watch folder gives its marked alarms
fire: []  # the same, with fire in every picture; no boxes are needed
lessons: null  # a taught model whose lessons to add too
confirmed: false  # you have checked the not_fire pictures that look like real fire
tiles: auto  # also look at overlapping parts of a frame: auto (above 1080p), true or false
