"""Where a training run keeps its pictures and the teacher's maps: on the device, in memory or on disk."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed
from ultralytics.utils import RANK

from pipeline.boxes import corners_from_centres
from pipeline.yolo import gpu, patches, teacher
from pipeline.yolo.batches.loader import BatchMaker
from pipeline.yolo.batches.pictures import Pictures
from pipeline.yolo.job import MAPS, Job


def batch_maker(dataset: Any, job: Job, out: Path, may_cache: bool, device: torch.device, is_fixed: bool) -> BatchMaker:
    """For the images of one of Ultralytics' datasets, followed by the job's unlabelled ones."""
    paths = [*map(Path, dataset.im_files), *(out / name for name in job.unlabelled)]
    labels = [np.column_stack([one["cls"], corners_from_centres(one["bboxes"])]) for one in dataset.labels]
    labels += [np.empty((0, 5))] * len(job.unlabelled)
    pictures = Pictures(paths, labels, dataset.imgsz, may_cache and patches.fit_in_memory(len(paths), dataset.imgsz))
    size = len(paths) * 3 * dataset.imgsz**2
    maps = None
    if job.teacher:
        maps = out / MAPS
        if RANK in (-1, 0) and not maps.exists():
            teacher.write_maps(out / job.teacher, pictures, device, maps)
        if distributed.is_initialized():
            distributed.barrier()
        size += maps.stat().st_size
    is_resident = is_fixed and may_cache and gpu.can_hold(device, size)
    return BatchMaker(pictures, len(dataset), maps, painted=not is_resident)
