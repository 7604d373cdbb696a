"""metrics.json. A figure that is undefined, such as the AP of a class without labels, is None."""

from typing import Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from pipeline.boxes import Array
from pipeline.errors import CheckFailed
from pipeline.metrics import Score
from pipeline.metrics.explain import Step
from pipeline.metrics.intervals import share_interval
from pipeline.metrics.operating import Thresholds
from pipeline.metrics.protocols import Averaged
from pipeline.stored import Stored

FILE_NAME = "metrics.json"
Interval = tuple[float, float]  # at 95%
Extra = float | None | UnsetType  # absent where the protocol has no such figure
Way = Literal["second_look", "detector", "boxes"]  # to decide whether an image is flagged


class ProtocolFigures(Struct, frozen=True, kw_only=True):
    map: float | None
    map50: Extra = UNSET
    map75: Extra = UNSET
    map_small: Extra = UNSET
    map_medium: Extra = UNSET
    map_large: Extra = UNSET
    mar1: Extra = UNSET
    mar10: Extra = UNSET
    mar100: Extra = UNSET
    mar_small: Extra = UNSET
    mar_medium: Extra = UNSET
    mar_large: Extra = UNSET
    precision: Extra = UNSET
    recall: Extra = UNSET
    confidence: Extra = UNSET
    iou: list[float]
    per_class: dict[str, dict[str, float | None]]  # class -> the figures above, without their leading m

    @classmethod
    def of(cls, score: Score, sized: bool = True) -> "ProtocolFigures":
        """Unless `sized`, the boxes' sizes in pixels are unknown, and so are the figures by size."""
        fields = score.as_dict()
        if not sized:
            for figures in (fields, *fields["per_class"].values()):
                figures.update({key: None for key in figures if key.endswith(("_small", "_medium", "_large"))})
        return msgspec.convert(fields, cls)

    def figure(self, key: str) -> float | None:
        value = getattr(self, key)
        return None if value is UNSET else value


class Share(Struct, frozen=True):
    """A count of images, with Wilson's interval."""

    count: int
    total: int
    share: float
    interval: Interval

    @classmethod
    def of(cls, flags: Array) -> "Share | None":
        """Of (images,) booleans; None if there are no images."""
        count, total = int(flags.sum()), len(flags)
        return cls(count, total, count / total, share_interval(count, total)) if total else None


class Intervals(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Of COCO's figures; None where there are too few groups of related images."""

    map50: Interval | None = None
    map: Interval | None = None
    resamples: int
    groups: int


class Leaks(Struct, frozen=True):
    checked: bool
    leaked_images: int | None = None
    remaining_images: int | None = None
    protocols_without: dict[str, ProtocolFigures] | None = None  # None if none leak, or too few remain
    intervals_without: Intervals | None = None
    basis: str | None = None  # model, model files or train split
    statement: str | None = None  # exactly what was checked


class ClassPoint(Struct, frozen=True):
    """One class's boxes from its threshold up, matched as in COCO at IoU 0.5."""

    threshold: float
    tp: int
    fp: int
    fn: int
    precision: float | None
    recall: float | None
    f1: float | None


class Confusion(Struct, frozen=True):
    classes: list[str]  # the last is the background
    rows_are_labels: list[list[int]]


class OperatingPoint(Struct, frozen=True, omit_defaults=True):
    """On every scored image, leaked or not. Images are flagged in the way that `Alarms.used` names."""

    fire_classes: list[str]
    per_class: dict[str, ClassPoint]
    images: dict[str, int]  # tp, fp, fn and tn among the dataset's
    fires_caught: Share | None
    false_alarms: Share | None
    false_alarms_by_source: dict[str, Share | None]  # dataset, negatives
    confusion_matrix: Confusion
    negatives_flagged_at_80_percent_recall: Share | None = None


class Rates(Struct, frozen=True):
    """What one way of flagging images does on those that don't leak."""

    threshold: float | None  # None where each class has its own
    fires_caught: Share | None
    false_alarms: Share | None
    false_alarms_at_90_percent_recall: Share | None


class Alarms(Struct, frozen=True):
    used: Way  # the one that `watch` goes by
    ways: dict[Way, Rates]
    left_out: str | None  # why there is no second look


class ModelFacts(Struct, frozen=True, omit_defaults=True):
    path: str
    sha256: str
    runtime: str
    imgsz: int
    merging: str | None = None
    tiles: str | None = None
    lessons: int = 0  # from `teach`


class MistakeCost(Struct, frozen=True):
    count: int
    map50_cost: float | None


class Metrics(Stored, frozen=True, tag=1, kw_only=True, omit_defaults=True):
    protocols: dict[str, ProtocolFigures]  # on every scored image
    split: str | None
    images: int
    labels: int
    predictions: int
    classes: Averaged
    model: ModelFacts | None = None
    data_digest: str | None = None
    notes: list[str]
    leaks: Leaks
    thresholds: Thresholds
    operating_point: OperatingPoint
    alarms: Alarms | None = None  # None in files from 0.1
    # With a report:
    mistakes: dict[str, MistakeCost] | None = None
    intervals: Intervals | None = None
    breakdown: dict[str, list[Step]] | None = msgspec.field(default=None, name="walk")

    @property
    def clean_protocols(self) -> dict[str, ProtocolFigures]:
        """The figures that no leaked image has a part in; empty if they can't be measured."""
        if self.leaks.leaked_images:
            return self.leaks.protocols_without or {}
        return self.protocols

    @property
    def clean_intervals(self) -> Intervals | None:
        return self.leaks.intervals_without if self.leaks.leaked_images else self.intervals

    def clean_figure(self, key: str) -> float | None:
        """COCO's `map50`, `map` or another, without leaked images."""
        coco = self.clean_protocols.get("coco")
        return coco.figure(key) if coco else None

    def require(self, key: Literal["map", "map50"], least: float | None) -> None:
        """Raises CheckFailed unless the clean figure reaches `least`."""
        if least is None:
            return
        title = "mAP50" if key == "map50" else "mAP50-95"
        leaked = self.leaks.leaked_images
        if not self.clean_protocols:
            images = f"{leaked} of the {self.images} images leak from training"
            raise CheckFailed(f"{title} can't be measured, since {images}, so min_{key}={least} isn't met.")
        if (value := self.clean_figure(key) or 0) < least:
            without = f" without the {leaked} leaked images" if leaked else ""
            raise CheckFailed(f"{title} is {value:.4f}{without}, below min_{key}={least}.")

    @property
    def rates(self) -> Rates:
        """Fires caught and false alarms as `watch` would have them."""
        if self.alarms:
            return self.alarms.ways[self.alarms.used]
        return Rates(None, self.operating_point.fires_caught, self.operating_point.false_alarms, None)
