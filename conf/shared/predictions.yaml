box_format: null  # of saved predictions, if not their format's own: xywh, xyxy, cxcywh or yxyx
box_frame: null  # the same: pixels, normalised, stretched:WxH, scaled:N, letterboxed:N or padded:N
score_column: null  # in text files: last, or second for `class confidence box`
image_ids: null  # in COCO results: id for the labels' own, or stem for file names
class_offset: null  # add this to the predictions' class ids
class_map: []  # {old:new} reads predicted classes as others; rename= changes the labels too
repeats: null  # drop or keep predictions that repeat another exactly
missing: null  # images that the predictions leave out: skip them, or count them as empty
