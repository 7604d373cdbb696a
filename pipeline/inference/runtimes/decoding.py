"""From the shortened network's outputs to boxes, on the CPU: threshold first, then decode only the survivors."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.inference.runtimes.backend import NO_BOXES, Cutoffs, NotANumber

Layer = tuple[Array, Array]  # (kernel, kernel, in, out) weights, and biases


class Decoder:
    def __init__(self, strides: Sequence[int], box_branch: Path) -> None:
        """`box_branch` holds, for each level, the convolutions that the network leaves out."""
        self._strides = strides
        with np.load(box_branch) as arrays:
            depths = range(len(arrays) // (2 * len(strides)))
            self._branches = [
                [(arrays[f"weight_{level}_{depth}"], arrays[f"bias_{level}_{depth}"]) for depth in depths]
                for level in range(len(strides))
            ]

    def __call__(self, outputs: Sequence[Array], cutoffs: Cutoffs) -> list[Boxes]:
        """Each level's logits and features, (batch, rows, columns, channels) -> each canvas's candidates."""
        return [self._canvas([output[at] for output in outputs], cutoffs) for at in range(len(outputs[0]))]

    def _canvas(self, outputs: Sequence[Array], cutoffs: Cutoffs) -> Boxes:
        tops = [float(logits.max()) for logits in outputs[::2]]
        if any(map(math.isnan, tops)):
            raise NotANumber
        if max(tops) < _least_logit(cutoffs.box):  # as in most frames
            return NO_BOXES
        least = _least_logit(cutoffs.candidate)
        levels = [
            _decode(outputs[2 * level], outputs[2 * level + 1], stride, branch, cutoffs.candidate, least)
            for level, (stride, branch) in enumerate(zip(self._strides, self._branches))
            if tops[level] >= least
        ]
        found = [level for level in levels if level]
        return Boxes(*map(np.concatenate, zip(*found))) if found else NO_BOXES


def _least_logit(thresholds: Array) -> float:
    """Just under that of the lowest threshold."""
    least = min(max(float(thresholds.min()), 1e-12), 1 - 1e-7)
    return math.log(least / (1 - least)) - 1e-4


def _decode(
    logits: Array, features: Array, stride: int, branch: Sequence[Layer], thresholds: Array, least_logit: float
) -> tuple[Array, Array, Array] | None:
    """One level of one canvas -> corners, classes and scores, or None if no cell reaches its threshold."""
    by_cell = logits.reshape(-1, logits.shape[-1])
    cells = np.unique(np.flatnonzero(by_cell >= least_logit) // by_cell.shape[1])
    classes = by_cell[cells].argmax(axis=1)
    scores = 1 / (1 + np.exp(-by_cell[cells, classes].astype(np.float64)))
    kept = scores >= thresholds[classes]
    if not kept.any():
        return None
    rows, columns = np.divmod(cells[kept], logits.shape[1])
    distances = _distances(convolve_at(features, branch, rows, columns).reshape(len(rows), 4, -1))
    centres = np.column_stack([columns, rows, columns, rows]) + 0.5
    xyxy = (centres + distances * (-1, -1, 1, 1)) * stride
    if not np.isfinite(xyxy).all():
        raise NotANumber
    xyxy[:, 2:] = np.maximum(xyxy[:, 2:], xyxy[:, :2])  # a distance that is given directly can be negative
    return xyxy, classes[kept], scores[kept]


def _distances(bins: Array) -> Array:
    """(cells, 4, bins) -> (cells, 4) from a cell's centre to each side, in cells: the mean of a softmax over bins."""
    if bins.shape[2] == 1:  # YOLO26 gives the distance itself
        return bins[..., 0]
    weights = np.exp(bins - bins.max(axis=2, keepdims=True))
    return (weights * np.arange(bins.shape[2], dtype=np.float32)).sum(axis=2) / weights.sum(axis=2)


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
        height, width = features.shape[:2]
        margin = kernel // 2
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
