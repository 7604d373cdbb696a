defaults:
  - /shared/fire@_here_
  - _self_

target_recall: null  # choose the threshold that flags this share of fire images, not best F1
false_alarm_budget: null  # or the one that flags at most this share of fire-free images
