# Find fire in images, videos, a webcam or a stream.
#   firesight detect model=runs/my-run source=clip.mp4
#   firesight detect model=best.pt source='photos/**/*.jpg' save=false second_look=true
#   firesight detect model=runs/my-run source=0
defaults:
  - /shared/detector@_here_
  - /shared/fire@_here_
  - /shared/shards@_here_
  - /shared/common@_here_
  - _self_

source: ???  # an image, folder, glob, video, webcam index or stream URL
every: 1  # look at one of this many frames of a video
max_frames: null  # stop each video after looking at this many frames
second_look: "false"  # add alarm_score and flagged, as watch would judge: true, false, auto, or the encoder's folder
save: true  # write annotated images and video
save_txt: false  # write YOLO text with confidences, in labels/
save_coco: false  # write COCO results, as predictions.json
save_crops: false  # write each box's picture, in crops/
show: null  # show a window (q quits); default: for a webcam, if there is a display
verify_tls: "true"  # check an https:// or rtsps:// camera's certificate: true, false, or a certificate file to trust
