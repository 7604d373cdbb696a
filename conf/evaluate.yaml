# Score saved predictions, or a model, and write the report.
#   firesight evaluate model=runs/my-run data=data.yaml negatives=skies
#   firesight evaluate model=runs/my-run negatives=[site.mp4,lamps]
#   firesight evaluate labels=labels.json predictions=results.json protocols=[coco] report=false
defaults:
  - /shared/detector@_here_
  - /shared/predictions@_here_
  - /shared/split@_here_
  - /shared/rename@_here_
  - /shared/threshold@_here_
  - /shared/second_look@_here_
  - /shared/minimum@_here_
  - /shared/shards@_here_
  - /shared/common@_here_
  - _self_

labels: null  # a YOLO folder or data.yaml, COCO JSON, or a folder of VOC XML
predictions: null  # predictions.jsonl, COCO results, or Ultralytics' save_json or save_txt
data: null  # the dataset to run model on
negatives: []  # fire-free folders, images and videos; without model, their predictions.jsonl
alarm_threshold: null  # flag an image from this alarm score, and write a copy of the model with it
protocols: [voc11, voc, area, coco, ultralytics]  # the ways to compute AP
iou: 0.5  # for voc11, voc and area
inclusive_pixels: false  # for those three: the VOC devkit's +1
classes: labelled  # all also counts a class that was only predicted, as 0
table: null  # write the worked table of this class
leaks: true  # look for scored images that leak from training
report: true  # write report.html, plots and CSV
