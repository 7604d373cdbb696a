defaults:
  - /shared/model@_here_
  - _self_

runtime: auto  # auto, or a row of export's table, such as openvino-fp32
nms_iou: 0.7  # boxes of a class that overlap more than this are merged
max_det: 300  # most boxes in an image
conf: null  # least confidence; default: the model's own thresholds
class_conf: []  # the same by class, as {fire:0.4,smoke:0.3}
