"""Runs Ultralytics' real `val`, and keeps the very boxes that it scored."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm
from ultralytics.models.yolo.detect import DetectionValidator

from pipeline.boxes import Array, Boxes
from pipeline.yolo import checkpoints, cpu, patches


@dataclass(frozen=True)
class Validation:
    paths: list[Path]  # in the order that val took them
    boxes: Boxes  # in the original images' pixels, unclipped and unrounded
    hits: Array  # (boxes, 10) its verdict at each IoU threshold
    ranking: Array  # the order in which it ranked the boxes, which among equal scores is its sort's whim
    extents: Array  # (images,) the padded input's long side, in the original's pixels: sets the size of rounding
    figures: dict[str, float]
    ap: dict[int, Array]  # class -> AP at each threshold


class _Tap(DetectionValidator):
    def init_metrics(self, model: Any) -> None:
        super().init_metrics(model)
        cpu.use_all_cores()
        self.tapped: list[tuple[Path, Boxes, float]] = []
        self.bar = tqdm(desc="Ultralytics val", total=len(self.dataloader.dataset), leave=False, disable=None)

    def update_metrics(self, preds: list[dict[str, Any]], batch: dict[str, Any]) -> None:
        for found, file, (gain, pad) in zip(preds, batch["im_file"], batch["ratio_pad"]):
            xyxy = (found["bboxes"].cpu().numpy().astype(float) - np.tile(pad, 2)) / np.tile(gain[::-1], 2)
            boxes = Boxes(xyxy, found["cls"].cpu().numpy(), found["conf"].cpu().numpy())
            self.tapped.append((Path(file), boxes, max(batch["img"].shape[2:]) / min(gain)))
        self.bar.update(len(preds))
        super().update_metrics(preds, batch)

    def get_stats(self) -> dict[str, Any]:
        self.bar.close()
        self.hits = np.concatenate(self.metrics.stats["tp"])
        self.ranking = np.argsort(-np.concatenate(self.metrics.stats["conf"]))  # the same call that it is about to make
        return super().get_stats()


def validate(weights: Path, data_yaml: Path, split: str, imgsz: int, device: str) -> Validation:
    """With the settings of `YOLO(weights).val()`."""
    settings = {"data": str(data_yaml.absolute()), "split": split, "imgsz": imgsz, "device": device.split(",")[0]}
    with tempfile.TemporaryDirectory() as scratch, patches.exact_float32():
        tap = _Tap(save_dir=Path(scratch), args={**settings, "mode": "val", "rect": True, "plots": False})
        tap(model=checkpoints.load(weights)[0])
    paths, boxes, extents = zip(*tap.tapped)
    box = tap.metrics.box
    figures = {"map50": box.map50, "map": box.map, "precision": box.mp, "recall": box.mr}
    return Validation(
        list(paths),
        Boxes.stack(boxes),
        tap.hits,
        tap.ranking,
        np.array(extents),
        {key: float(value) for key, value in figures.items()},
        dict(zip(map(int, box.ap_class_index), box.all_ap)),
    )
