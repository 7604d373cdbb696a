# @package _global_
epochs: 100
imgsz: 640
batch: 64
teacher: auto
