"""The independent referee: arrays in, arrays out. See docs/metrics.md and docs/python.md."""

from pipeline.boxes import Boxes, pairwise_iou
from pipeline.metrics.operating import box_counts, confusion_matrix, image_counts
from pipeline.metrics.protocols import PROTOCOLS, Protocol
from pipeline.metrics.scoring import Evaluator, Score, evaluate

__all__ = [
    "PROTOCOLS",
    "Boxes",
    "Evaluator",
    "Protocol",
    "Score",
    "box_counts",
    "confusion_matrix",
    "evaluate",
    "image_counts",
    "pairwise_iou",
]
