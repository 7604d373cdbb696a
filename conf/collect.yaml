# Pick the frames worth labelling from a site's footage, with the model's boxes to start from.
#   firesight collect model=runs/my-run source=footage
#   firesight collect model=runs/my-run 'source=[monday.mp4,runs/watch-yard]' count=60
defaults:
  - /shared/detector@_here_
  - /shared/common@_here_
  - _self_

source: ???  # videos, images, folders or globs of them, or a watch folder
count: 200  # the most frames to pick; one fixed view gets about 40 of them, or a fifth if that is more
every: null  # look at one of this many frames of a video; default: two a second
