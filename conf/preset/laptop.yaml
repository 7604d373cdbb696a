# @package _global_
epochs: 15
imgsz: 320
batch: 16
