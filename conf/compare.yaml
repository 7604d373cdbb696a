# Say whether one evaluated run beats another on the same images.
#   firesight compare a=runs/before b=runs/after
a: ???  # the folder that evaluate or run wrote
b: ???  # the other one; differences are b minus a
out: null  # results folder; default: a new one under runs/
