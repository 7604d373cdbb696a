# Find fire in images, videos, a webcam or a stream.
#   firesight detect model=runs/my-run source=clip.mp4
#   firesight detect model=best.pt source='photos/**/*.jpg' save=false
#   firesight detect model=runs/my-run source=0
defaults:
  - /shared/detector@_here_
  - /shared/shards@_here_
  - /shared/common@_here_
  - _self_

source: ???  # an image, folder, glob, video, webcam index or stream URL
save: true  # write annotated images and video
show: null  # show a window (q quits); default: for a webcam, if there is a display
max_frames: null  # stop each video after this many frames
