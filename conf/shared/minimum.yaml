min_map: null  # exit 1 if mAP50-95 is lower
min_map50: null  # exit 1 if mAP50 is lower
