"""Runs the encoder without torch, and turns a crop into one vector."""

import math
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.boxes import Array
from pipeline.inference.libraries import import_openvino
from pipeline.inference.runtimes.on_openvino import native_16_bits
from pipeline.inference.second_look.crops import SIDE, Crop
from pipeline.machine import cpu_count

MOST_THREADS_A_CROP = 4  # more gain nothing, and would be taken from the cameras


class Patches(NamedTuple):
    vectors: Array  # (patches, width / 2) of length 1
    in_box: Array  # (patches,) bool


class Embedder:
    """Safe to call from several threads. `parallel` gives each core its own crop; otherwise they share one."""

    def __init__(self, network: Path, parallel: bool = False) -> None:
        cores = cpu_count()
        settings = {
            "INFERENCE_PRECISION_HINT": native_16_bits() or "f32",
            "NUM_STREAMS": str(cores if parallel else 1),
            "INFERENCE_NUM_THREADS": cores if parallel else min(cores, MOST_THREADS_A_CROP),
            "ENABLE_CPU_PINNING": False,
        }
        self._compiled = import_openvino().Core().compile_model(network, "CPU", settings)
        self._local = threading.local()
        # OpenVINO's first call must not meet another thread's.
        self.width = len(self(Crop(np.zeros((SIDE, SIDE, 3), np.uint8), np.array([0.0, 0.0, 1.0, 1.0]))))

    def __call__(self, crop: Crop) -> Array:
        """(width,) float32 of length 1. Half is the class token, for the scene, and half the patches under the box."""
        tokens = self._tokens(crop)
        cover = _cover(crop.box, len(tokens) - 1)
        halves = _unit(np.stack([tokens[0], cover @ tokens[1:]])) / math.sqrt(2)
        return halves.ravel().astype(np.float16).astype(np.float32)  # as stored, so that a refit gives the same scores

    def patches(self, crop: Crop) -> Patches:
        vectors = _unit(self._tokens(crop)[1:])
        return Patches(vectors, _cover(crop.box, len(vectors)) > 0.5)

    def _tokens(self, crop: Crop) -> Array:
        """(1 + patches, width / 2): the class token, then the patches row by row."""
        if not hasattr(self._local, "request"):
            self._local.request = self._compiled.create_infer_request()
        tokens = self._local.request.infer(np.ascontiguousarray(crop.pixels[None]))[0][0]
        if not np.isfinite(tokens).all():
            raise FloatingPointError("the encoder gave NaN")
        return tokens


def _unit(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)


def _cover(box: Array, patch_count: int) -> Array:
    """(patches,) how much of each the normalised box covers, beside the most covered one."""
    edges = np.linspace(0, 1, math.isqrt(patch_count) + 1)
    across = (np.minimum(edges[1:], box[2]) - np.maximum(edges[:-1], box[0])).clip(0)
    down = (np.minimum(edges[1:], box[3]) - np.maximum(edges[:-1], box[1])).clip(0)
    cover = np.outer(down, across).ravel() + 1e-9  # a box without area takes them all
    return cover / cover.max()
