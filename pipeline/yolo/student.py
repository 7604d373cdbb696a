"""The extra loss that pulls the detector's features toward the teacher's maps. Its layers never reach best.pt."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.errors import InputError
from pipeline.yolo.batches.loader import MAP_STRIDE
from pipeline.yolo.teacher import CHANNELS

STRIDES = (MAP_STRIDE, 2 * MAP_STRIDE)
WIDTH = 256
LOSS_NAME = "teacher_loss"
GAIN = 8.0  # for each stride, beside the detection loss


def taught_levels(model: Any) -> list[int]:
    levels = [level for level, stride in enumerate(model.model[-1].stride.tolist()) if stride in STRIDES]
    if not levels:
        raise InputError("The teacher needs a head with a level of stride 16 or 32. Give teacher=false.")
    return levels


def add_student(model: Any) -> None:
    """As a part of the model, its layers are optimised, shared among processes and resumed with the rest."""
    widths = [model.model[-1].cv2[level][0].conv.in_channels for level in taught_levels(model)]
    model.student = nn.ModuleList(
        nn.Sequential(nn.Conv2d(width, WIDTH, 1), nn.SiLU(), nn.Conv2d(WIDTH, CHANNELS, 1)) for width in widths
    )


@contextmanager
def detached(model: Any) -> Iterator[None]:
    """The model without its student layers, if it has any."""
    layers = getattr(model, "student", None)
    if layers is not None:
        del model.student
    try:
        yield
    finally:
        if layers is not None:
            model.student = layers


class TaughtLoss:
    """A detection loss on a batch's labelled samples, and the teacher's on them all."""

    def __init__(self, model: Any, detection: Any) -> None:
        self.student = model.student
        self.levels = taught_levels(model)
        self.detection = detection

    def __call__(self, outputs: dict[str, Any], batch: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        labelled = len(batch["rows"])
        losses, named = self.detection(_first_samples(outputs, labelled), batch)
        main = outputs.get("one2many", outputs)
        features = main.get("levels", main["feats"])
        maps = batch["teacher"].permute(0, 3, 1, 2)
        distances = [_distance(layers, features[level], maps) for layers, level in zip(self.student, self.levels)]
        distance = torch.stack(distances).sum()
        return losses.sum() + GAIN * distance * labelled, named | {LOSS_NAME: distance.detach()}

    def update(self) -> None:
        """Ultralytics calls this after each epoch: YOLO26's loss has a schedule."""
        if hasattr(self.detection, "update"):
            self.detection.update()


def _first_samples(outputs: dict[str, Any], count: int) -> dict[str, Any]:
    if "one2many" in outputs:
        return {branch: _first_samples(own, count) for branch, own in outputs.items()}
    return outputs | {key: outputs[key][:count] for key in ("boxes", "scores")}


def _distance(layers: nn.Module, features: Tensor, maps: Tensor) -> Tensor:
    """The mean of 1 minus the cosine. A cell counts by its target's length, which is 0 where no picture lies."""
    if features.dtype == torch.float32:
        guess = layers(features)
    else:
        with torch.autocast(features.device.type, features.dtype, cache_enabled=False):
            guess = layers(features)
    guess = guess.permute(0, 2, 3, 1).float()
    if maps.shape[-1] != features.shape[-1]:
        maps = functional.avg_pool2d(maps, maps.shape[-1] // features.shape[-1])
    target = maps.permute(0, 2, 3, 1)
    length = target.norm(dim=-1).sum()
    agreement = ((guess * target).sum(-1) / guess.norm(dim=-1).clamp(min=1e-6)).sum()
    return (length - agreement) / length.clamp(min=1)
