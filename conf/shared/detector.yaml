defaults:
  - /shared/model@_here_
  - _self_

runtime: auto  # auto, or a row of export's table, such as openvino-fp32
tiles: auto  # also look at overlapping parts of a frame: auto (above 1080p), true or false
nms_iou: null  # plain NMS at this overlap; default: the merging stored with the model
max_det: 300  # most boxes in an image
conf: null  # least confidence; default: the model's own thresholds
class_conf: []  # the same by class, as {fire:0.4,smoke:0.3}
