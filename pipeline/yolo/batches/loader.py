"""Batches in the form that Ultralytics' loop and loss take, in place of its training loader."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from pipeline.boxes import Array, centres_from_corners
from pipeline.yolo.batches import painting, sampling
from pipeline.yolo.batches.layout import Augmentation, Layout, draw_layout, place_labels
from pipeline.yolo.batches.pictures import Pictures

Batch = dict[str, Tensor]
MAP_STRIDE = 16
TAUGHT_STRETCH = 0.4
UNLABELLED_SHARE = 0.25  # of a batch's size, added to it as samples that only the teacher speaks on


def augmentation_of(options: Any, is_taught: bool) -> Augmentation:
    """From Ultralytics' namespace of options, where `scale` is a reach around 1, or a range."""
    values = {field.name: getattr(options, field.name) for field in fields(Augmentation) if field.name != "stretch"}
    scale = options.scale if isinstance(options.scale, list | tuple) else (1 - options.scale, 1 + options.scale)
    values["scale"] = tuple(scale)
    if is_taught:
        values["stretch"] = TAUGHT_STRETCH
    return Augmentation(**values)


@dataclass(frozen=True)
class _Order:
    """What a worker needs to make one batch."""

    seed: tuple[int, ...]
    rows: Array
    augmentation: Augmentation


@dataclass
class BatchMaker(Dataset[Batch]):
    """A batch has `batch_idx`, `cls` and normalised `bboxes` as in Ultralytics, and `rows`, the first picture of
    each labelled sample. Unlabelled samples follow those.

    With `painted` it has `img`, (samples, 3, side, side) RGB uint8, and with `maps` also `teacher`, (samples, cells,
    cells, channels). Without, it has the fields of its Layout, and whoever holds the pictures paints them.
    """

    pictures: Pictures
    labelled: int  # how many of the pictures are
    maps: Path | None  # a teacher's, of every picture
    painted: bool = True

    def __getitem__(self, order: _Order) -> Batch:
        random = np.random.default_rng(order.seed)
        size = len(order.rows)
        side = self.pictures.side
        chosen = np.column_stack([order.rows, random.integers(self.labelled, size=(size, 3))])
        if len(self.pictures) > self.labelled:
            shape = (math.ceil(UNLABELLED_SHARE * size), 4)
            chosen = np.concatenate([chosen, random.integers(self.labelled, len(self.pictures), shape)])
        layout = draw_layout(self.pictures, chosen, size, order.augmentation, random)
        labels = place_labels(self.pictures, layout)
        arrays = {
            "batch_idx": labels[:, 0],
            "cls": labels[:, 1:2],
            "bboxes": centres_from_corners(labels[:, 2:] / side),
        }
        batch = {key: torch.tensor(values, dtype=torch.float32) for key, values in arrays.items()}
        batch["rows"] = torch.tensor(order.rows)
        tensors = Layout(*map(torch.from_numpy, layout))
        if not self.painted:
            return batch | tensors._asdict()
        batch["img"] = torch.from_numpy(painting.paint(self.pictures, layout)).permute(0, 3, 1, 2)
        if self.maps:
            # Mapped here, so that the processes share one copy, and the machine need not hold it all.
            maps = torch.from_numpy(np.load(self.maps, mmap_mode="c"))
            batch["teacher"] = sampling.warp_maps(maps, tensors, side, MAP_STRIDE)
        return batch


@dataclass
class _Orders:
    """An epoch's orders for one process. They follow from the seed and the epoch, so a resumed run gets the same."""

    images: int
    size: int
    augmentation: Augmentation
    seed: int
    rank: int
    processes: int
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return math.ceil(self.images / (self.size * self.processes))

    def __iter__(self) -> Iterator[_Order]:
        shuffled = np.random.default_rng((self.seed, self.epoch)).permutation(self.images)
        rows = np.resize(shuffled, (len(self), self.processes, self.size))  # the last batch is filled from the first
        for step in range(len(self)):
            yield _Order((self.seed, self.epoch, step + 1, self.rank), rows[step, self.rank], self.augmentation)
        self.epoch += 1


class BatchLoader:
    """Has what Ultralytics' trainer asks of a loader. Every batch is full."""

    drop_last = True

    def __init__(self, dataset: Any, maker: BatchMaker, size: int, options: Any, rank: int, processes: int) -> None:
        self.dataset = dataset
        self.maker = maker
        self.batch_size = size
        augmentation = augmentation_of(options, is_taught=maker.maps is not None)
        self.sampler = _Orders(maker.labelled, size, augmentation, options.seed, max(rank, 0), max(processes, 1))
        self.num_workers = options.workers
        on_cuda = options.device not in ("cpu", "mps")
        self._loader = DataLoader(
            maker,
            batch_size=None,
            sampler=self.sampler,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=on_cuda,
        )

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Batch]:
        yield from self._loader  # a generator, since Ultralytics starts each epoch's iteration twice

    def reset(self) -> None:
        """Ultralytics calls this when it closes mosaic."""
        self.sampler.augmentation = replace(self.sampler.augmentation, mosaic=0.0, mixup=0.0)
