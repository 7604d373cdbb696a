"""The keys that commands share, each declared once. A class's defaults and help are its file in conf/shared/."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from pipeline.config.hints import Count, Location, Seed, Share, Side, Split
from pipeline.data.predictions.conventions import BoxFormat, Frame
from pipeline.data.predictions.reading import ImageIds, Missing, Reading, Repeats, ScoreColumn
from pipeline.errors import InputError


@dataclass(frozen=True, kw_only=True)
class CommonKeys:
    config: Path | None
    out: Path | None


@dataclass(frozen=True, kw_only=True)
class DeviceKeys:
    device: str


@dataclass(frozen=True, kw_only=True)
class RenameKeys:
    rename: list[str]

    @property
    def renames(self) -> dict[str, str | None]:
        changes = pairs(self.rename, "rename")
        return {old: None if new.lower() in ("null", "none") else new for old, new in changes.items()}


@dataclass(frozen=True, kw_only=True)
class SplitKeys:
    split: Split | None


@dataclass(frozen=True, kw_only=True)
class DatasetKeys(RenameKeys):
    data: list[Location]
    negatives: list[Path]
    resplit: bool
    tile_size: Side | None
    seed: Seed


@dataclass(frozen=True, kw_only=True)
class PredictionKeys:
    box_format: BoxFormat | None
    box_frame: str | None
    score_column: ScoreColumn | None
    image_ids: ImageIds | None
    class_offset: Annotated[int, Meta(ge=-(10**9), le=10**9)] | None
    class_map: list[str]
    repeats: Repeats | None
    missing: Missing | None

    @property
    def reading(self) -> Reading:
        return Reading(
            box_format=self.box_format,
            box_frame=Frame.parse(self.box_frame) if self.box_frame else None,
            score_column=self.score_column,
            image_ids=self.image_ids,
            class_offset=self.class_offset,
            class_map=pairs(self.class_map, "class_map"),
            repeats=self.repeats,
            missing=self.missing,
        )


@dataclass(frozen=True, kw_only=True)
class FireKeys:
    fire_classes: list[str]


@dataclass(frozen=True, kw_only=True)
class ThresholdKeys(FireKeys):
    target_recall: Share | None
    false_alarm_budget: Share | None


@dataclass(frozen=True, kw_only=True)
class SecondLookKeys:
    second_look: Location  # auto, true, false, or the encoder's folder

    def __post_init__(self) -> None:
        if self.second_look.lower() in ("auto", "true", "false"):
            object.__setattr__(self, "second_look", self.second_look.lower())


@dataclass(frozen=True, kw_only=True)
class MinimumKeys:
    min_map: Share | None
    min_map50: Share | None


@dataclass(frozen=True, kw_only=True)
class ShardKeys:
    shards: Count
    shard: Annotated[int, Meta(ge=0)] | None


def pairs(items: list[str], key: str) -> dict[str, str]:
    """`name:value` items as a map."""
    found = {}
    for item in items:
        name, _, value = item.rpartition(":")
        if not name.strip() or not value.strip():
            raise InputError(f"{key}: {item!r} is not name:value. Write it as {key}={{name:value,name:value}}.")
        found[name.strip()] = value.strip()
    return found
