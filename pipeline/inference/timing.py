"""How many frames a second a runtime gives once it is warm."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import cycle, islice

import numpy as np

from pipeline.boxes import Array
from pipeline.inference.streaming import map_frames
from pipeline.inference.whole_view import WholeView
from pipeline.machine import ordered_map

TIMED_SECONDS = 1.0
GPU_WARMING_SECONDS = 2.0  # an idle GPU lowers its clocks, and each thread loads its kernels on first use


def frame_rates(view: WholeView, frames: Sequence[Array], on_gpu: bool) -> tuple[float, float]:
    """From pixels to boxes, and of the network alone, which is the ceiling. The frames are of one size."""
    warming = GPU_WARMING_SECONDS if on_gpu else 0
    view.warm_up(frames[0])
    fps = _per_second(map_frames(view, cycle(frames), lambda frame: frame), view.batch, warming)
    batch = np.stack([view.letterbox(frames[0]).apply(frames[0])] * view.batch)
    batches = ordered_map(view.backend.forward, cycle([batch]), view.threads)
    return fps, view.batch * _per_second(batches, 1, warming)


def _per_second(results: Generator[object, None, None], batch: int, warming: float) -> float:
    def take() -> int:
        return len(list(islice(results, 4 * batch)))

    def rate_over(seconds: float) -> float:
        done = 0
        began = time.perf_counter()
        while time.perf_counter() - began < seconds:
            done += take()
        return done / (time.perf_counter() - began)

    with closing(results):
        take()  # however long the start takes, the warming comes after it
        if warming:
            rate_over(warming)
        return rate_over(TIMED_SECONDS)
