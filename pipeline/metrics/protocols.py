"""The five protocols, as values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pipeline.boxes import Array
from pipeline.metrics.curves import Curves, Sampled, all_points, raw_area

ProtocolName = Literal["voc11", "voc", "area", "coco", "ultralytics"]
Averaged = Literal["labelled", "all"]


@dataclass(frozen=True)
class Matching:
    """How predictions claim labels, most confident first."""

    second_choice: bool  # when its best label is taken, a prediction may claim the next best
    # region: excuses predictions that lie inside it. difficult: as a difficult label. absent: no label at all.
    crowd: Literal["region", "difficult", "absent"]
    excuse_difficult: bool = False  # a difficult label is not counted, nor are predictions that match it
    last_label_wins: bool = False  # which label wins a tie in IoU
    float32: bool = False  # IoU in single precision, with 1e-7 added to the union
    inclusive_pixels: bool = False  # width is x2 - x1 + 1


@dataclass(frozen=True)
class SizeRange:
    name: str
    smallest: float  # areas in square pixels, both ends included
    largest: float

    def holds(self, areas: Array) -> Array:
        return (areas >= self.smallest) & (areas <= self.largest)


@dataclass(frozen=True)
class Protocol:
    name: str
    matching: Matching
    integration: Callable[[Curves], Array]
    thresholds: tuple[float, ...]  # rising IoUs; AP is the mean over them
    sizes: tuple[SizeRange, ...] = (SizeRange("all", 0, np.inf),)  # the first gives the headline
    limits: tuple[int, ...] = ()  # rising numbers of predictions per image and class; AP uses the last
    best_f1: bool = False  # also gives precision and recall at the confidence of best mean F1

    def __post_init__(self) -> None:
        if not all(0 < threshold <= 1 for threshold in self.thresholds):
            raise ValueError(f"an IoU threshold must be above 0 and at most 1, not {self.thresholds}")
        if not 0 < len(self.thresholds) * len(self.sizes) <= 64 or len(self.sizes) > 8:
            raise ValueError("a protocol takes up to 8 size ranges, and 1 to 64 pairs of IoU threshold and size range")


ELEVEN_POINTS = Sampled(tuple(np.arange(11) / 10))  # 3 / 10 is the float 0.3; 3 * 0.1 is not
HUNDRED_AND_ONE_POINTS = Sampled(tuple(np.linspace(0, 1, 101)))

VOC = Protocol("voc", Matching(second_choice=False, crowd="difficult", excuse_difficult=True), all_points, (0.5,))
VOC11 = replace(VOC, name="voc11", integration=ELEVEN_POINTS)
AREA = replace(VOC, name="area", integration=raw_area)
COCO = Protocol(
    "coco",
    Matching(second_choice=True, crowd="region", last_label_wins=True),
    HUNDRED_AND_ONE_POINTS,
    tuple(np.linspace(0.5, 0.95, 10).tolist()),
    sizes=(
        SizeRange("all", 0, 1e5**2),
        SizeRange("small", 0, 32**2),
        SizeRange("medium", 32**2, 96**2),
        SizeRange("large", 96**2, 1e5**2),
    ),
    limits=(1, 10, 100),
)
ULTRALYTICS = Protocol(
    "ultralytics",
    Matching(second_choice=True, crowd="absent", float32=True),
    replace(HUNDRED_AND_ONE_POINTS, trapezoid=True, beyond=True),
    tuple(np.linspace(0.5, 0.95, 10).astype(np.float32).tolist()),
    best_f1=True,
)
PROTOCOLS = {protocol.name: protocol for protocol in (VOC11, VOC, AREA, COCO, ULTRALYTICS)}


def named_protocol(name: str, iou: float = 0.5, inclusive_pixels: bool = False) -> Protocol:
    """`iou` and `inclusive_pixels` apply to the three single-threshold protocols; the other two fix their own."""
    if name not in PROTOCOLS:
        raise ValueError(f"unknown protocol {name!r}; choose from {', '.join(PROTOCOLS)}")
    protocol = PROTOCOLS[name]
    if len(protocol.thresholds) > 1:
        return protocol
    return replace(protocol, thresholds=(iou,), matching=replace(protocol.matching, inclusive_pixels=inclusive_pixels))
