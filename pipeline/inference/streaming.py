"""Runs any Predictor over many frames at its highest rate, in order and in constant memory."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from itertools import islice
from typing import TypeVar

from threadpoolctl import threadpool_limits

from pipeline.boxes import Array, Boxes
from pipeline.inference.predictor import Predictor
from pipeline.machine import ordered_map

Item = TypeVar("Item")


def map_frames(
    predictor: Predictor, items: Iterable[Item], load: Callable[[Item], Array | None]
) -> Generator[tuple[Item, Array | None, Boxes], None, None]:
    """Yields each item, its frame and its boxes. `load` runs on the worker threads.

    Where `load` gives None, the frame stays None and has no boxes. A few items are read ahead.
    """
    remaining = iter(items)

    def work(batch: list[Item]) -> list[tuple[Item, Array | None, Boxes]]:
        frames = [load(item) for item in batch]
        found = iter(predictor([frame for frame in frames if frame is not None]))
        return [(item, frame, Boxes() if frame is None else next(found)) for item, frame in zip(batch, frames)]

    batches = iter(lambda: list(islice(remaining, predictor.batch)), [])
    # Our threads fill the cores, and those that BLAS keeps for the decoder's small products would only spin.
    with threadpool_limits(1, "blas"), closing(ordered_map(work, batches, predictor.threads)) as results:
        for batch in results:
            yield from batch
