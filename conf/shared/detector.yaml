model: null  # a .pt checkpoint, an export folder or a run's folder
imgsz: null  # long side of the network's input; default: the model's own
device: auto  # auto, cpu, mps or a CUDA index
runtime: auto  # auto, or a row of export's table, such as openvino-fp32
nms_iou: 0.7  # boxes of a class that overlap more than this are merged
max_det: 300  # most boxes in an image
