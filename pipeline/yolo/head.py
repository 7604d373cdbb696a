"""How the detection head starts and is regularised. Neither adds a layer, so a checkpoint stays plain YOLO."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.data.classes import name_key

BOXES_AN_IMAGE = 2.5  # what a new class layer expects to find on each level
QUIETER = 0.1  # than torch's random weights


def has_new_class_layers(names: Iterable[str], earlier_names: Iterable[str]) -> bool:
    """Ultralytics keeps a checkpoint's class layers if there are as many classes, and the rows of any shared name."""
    keys, earlier = [*map(name_key, names)], [*map(name_key, earlier_names)]
    return len(keys) != len(earlier) and set(keys).isdisjoint(earlier)


@torch.no_grad()
def quieten_class_layers(model: Any, side: int) -> None:
    """Every cell starts near the chance that it holds a box. Loud random scores would first undo learned features."""
    head = model.model[-1]
    for branch, stride in zip(head.cv3, head.stride.tolist()):
        branch[-1].weight.mul_(QUIETER)
        branch[-1].bias.fill_(math.log(BOXES_AN_IMAGE / head.nc / (side / stride) ** 2))


def drop_channels(model: Any, share: float) -> None:
    """In training, each of the head's branches misses this share of its input's channels, drawn for each sample."""

    def drop(branch: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return functional.dropout2d(inputs[0], share, branch.training)

    head = model.model[-1]
    for branch in (*head.cv2, *head.cv3):
        branch.register_forward_pre_hook(drop)
