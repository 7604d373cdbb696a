"""From a network's outputs to boxes, for every runtime: threshold, decode only the survivors, then NMS."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from pipeline.boxes import Array

Layer = tuple[Array, Array]  # (kernel, kernel, in, out) weights, and biases


def load_box_branch(path: Path, levels: int) -> list[list[Layer]]:
    with np.load(path) as arrays:
        depths = range(len(arrays) // (2 * levels))
        return [
            [(arrays[f"weight_{at}_{depth}"], arrays[f"bias_{at}_{depth}"]) for depth in depths] for at in range(levels)
        ]


class Decoder:
    def __init__(
        self, strides: Sequence[int], branches: Sequence[Sequence[Layer]], thresholds: Array, iou: float, max_det: int
    ) -> None:
        """`branches` holds, for each level, the part of the box branch that the runtime left out."""
        self.strides, self.branches, self.thresholds, self.iou, self.max_det = (
            strides,
            branches,
            thresholds,
            iou,
            max_det,
        )
        least = float(np.clip(thresholds.min(), 1e-12, 1 - 1e-7))
        self.least_logit = np.log(least / (1 - least)) - 1e-4

    def __call__(self, outputs: Sequence[Array]) -> tuple[Array, Array, Array]:
        """One image's logits and features by level -> corners on the canvas, classes and scores, best first."""
        found = [
            level
            for logits, features, stride, branch in zip(outputs[::2], outputs[1::2], self.strides, self.branches)
            if (level := self._decode(logits, features, stride, branch))
        ]
        if not found:
            return np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0)
        xyxy, classes, scores = (np.concatenate(column) for column in zip(*found))
        kept = non_max_suppression(xyxy, classes, scores, self.iou)[: self.max_det]
        return xyxy[kept], classes[kept], scores[kept]

    def _decode(self, logits: Array, features: Array, stride: int, branch: Sequence[Layer]) -> tuple[Array, ...] | None:
        top = logits.max()
        if np.isnan(top):
            raise FloatingPointError("the model's output is NaN")  # which must never pass for "no fire"
        if top < self.least_logit:
            return None
        by_cell = logits.reshape(-1, logits.shape[-1])
        cells = np.unique(np.flatnonzero(by_cell >= self.least_logit) // by_cell.shape[1])
        classes = by_cell[cells].argmax(axis=1)
        scores = 1 / (1 + np.exp(-by_cell[cells, classes].astype(np.float64)))
        kept = scores >= self.thresholds[classes]
        if not kept.any():
            return None
        rows, columns = np.divmod(cells[kept], logits.shape[1])
        # Each side's distance from the cell's centre is the mean of a softmax over bins.
        bins = convolve_at(features, branch, rows, columns).reshape(len(rows), 4, -1).astype(np.float32, copy=False)
        weights = np.exp(bins - bins.max(axis=2, keepdims=True))
        distances = (weights * np.arange(bins.shape[2], dtype=np.float32)).sum(axis=2) / weights.sum(axis=2)
        centres = np.column_stack([columns, rows, columns, rows]) + 0.5
        return (centres + distances * (-1, -1, 1, 1)) * stride, classes[kept], scores[kept]


def convolve_at(features: Array, layers: Sequence[Layer], rows: Array, columns: Array, last: bool = True) -> Array:
    """(cells, channels) what a stack of zero-padded convolutions gives at these cells of (height, width, channels).

    Each layer is computed only at the cells that the next one reads.
    """
    if not layers:
        return features[rows, columns]
    weights, bias = layers[-1]
    if (kernel := len(weights)) == 1:
        inputs = convolve_at(features, layers[:-1], rows, columns, last=False)
    else:
        height, width, margin = *features.shape[:2], kernel // 2
        padded_width = width + 2 * margin
        offsets = (np.arange(kernel)[:, None] * padded_width + np.arange(kernel)).ravel()
        windows = (rows * padded_width + columns)[:, None] + offsets
        wanted = np.zeros((height + 2 * margin, padded_width), bool)
        wanted.flat[windows] = True
        needed = np.nonzero(wanted[margin:-margin, margin:-margin])
        below = convolve_at(features, layers[:-1], needed[0], needed[1], last=False)
        table = np.zeros((len(below) + 1, below.shape[1]), np.float32)  # row 0 is the padding
        table[1:] = below
        places = np.zeros(wanted.shape, np.intp)
        places[margin:-margin, margin:-margin][needed] = np.arange(1, len(table))
        inputs = table.take(places.take(windows), axis=0).reshape(len(rows), -1)
    result = inputs @ weights.reshape(-1, len(bias)) + bias
    return result if last else result * (0.5 + 0.5 * np.tanh(0.5 * result))  # SiLU, in a form that can't overflow


def non_max_suppression(xyxy: Array, classes: Array, scores: Array, iou: float) -> Array:
    """The rows to keep, best first. A box suppresses only its own class."""
    apart = classes[:, None] * (np.ptp(xyxy) + 1)
    xywh = np.hstack([xyxy[:, :2] + apart, xyxy[:, 2:] - xyxy[:, :2]])
    return np.asarray(cv2.dnn.NMSBoxes(xywh, scores, 0.0, iou), np.int64).ravel()  # type: ignore[arg-type]
