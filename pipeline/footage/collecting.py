"""Turns a scan of footage into a small set of frames that are worth labelling."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from pipeline.alarm.folder import StoredAlarm, is_watch_folder, read_alarms
from pipeline.boxes import Array, Boxes, area, intersection
from pipeline.data.images import frame_name
from pipeline.data.predictions.lines import storable
from pipeline.errors import InputError, examples
from pipeline.footage.scan import Sighting
from pipeline.stored import Stored
from pipeline.video.kinds import Kind
from pipeline.video.labelling import Picture
from pipeline.video.negatives import plain_stem, video_id
from pipeline.video.picking import QUOTAS, Candidate, Picker, Reason, thumbnail
from pipeline.video.sources import Source, find_sources

RECORD = "collect.json"
UNSURE_FROM = 0.5  # of a class's threshold
INSIDE_ALARM = 0.3  # a box belongs to an alarm if they share this part of the smaller one
NO_BOXES = Boxes()
HEADINGS: dict[Reason, str] = {
    "flagged": "flagged by the model",
    "unsure": "nearly flagged",
    "varied": "other views, where the model sees nothing",
}
log = logging.getLogger(__name__)


class Picked(msgspec.Struct, frozen=True, omit_defaults=True):
    """One image of the set."""

    file: str  # in images/
    source: str  # the image, video or camera that it is from
    reason: Reason
    score: float  # of the model's best box; 0 if it has none worth a doubt
    frame: int | None = None
    time: float | None = None  # seconds into the video
    marked: str | None = None  # `false` or `real`, on watch's page


class Record(Stored, frozen=True, tag=1):
    """collect.json."""

    labelled_by: str
    looked_at: int
    near_copies: int
    picked: list[Picked]
    failures: list[str]
    skipped: list[str]


@dataclass(frozen=True)
class _Pick:
    order: int
    facts: Picked
    image: Path
    boxes: Boxes  # its pre-labels


class Collection:
    """Add each sighting of a scan over `sources`, made at `least_confidence`; then take `picks`.

    `thresholds` is (classes,). Frames that are picked for now wait in `scratch`, so that memory doesn't grow.
    """

    def __init__(self, names: Sequence[str], thresholds: Array, count: int, scratch: Path) -> None:
        self.names = list(names)
        self._thresholds = thresholds
        self._picker = Picker[_Pick](count, scratch)
        self._alarms: dict[Source, tuple[int, StoredAlarm]] = {}
        self._video_id = cache(video_id)
        self.least_confidence = float(thresholds.min() * UNSURE_FROM)
        self.looked_at = 0

    @property
    def near_copies(self) -> int:
        return self._picker.near_copies

    def sources(self, text: str, skipped: list[str]) -> Iterator[Source]:
        """As `find_sources`; but a watch folder gives its alarms' clean frames, not its drawn pictures."""
        folder = Path(text).expanduser()
        if is_watch_folder(folder):
            yield from self._alarm_frames(folder)
            return
        for source in find_sources(text, skipped=skipped):
            if not source.is_file:
                raise InputError(f"{source.name} is a camera. Record it, or run watch on it and give that folder.")
            yield source

    def _alarm_frames(self, folder: Path) -> Iterator[Source]:
        alarms = read_alarms(folder)
        lost = [alarm.event.timestamp for alarm in alarms if alarm.frame is None]
        if len(lost) == len(alarms):
            raise InputError(f"{folder} has no alarm with a clean frame. Give the cameras' own recordings.")
        if lost:
            log.warning("%d of the alarms in %s no longer have a clean frame: %s.", len(lost), folder, examples(lost))
        for number, alarm in enumerate(alarms):
            if frame := alarm.frame:
                source = Source(alarm.event.source, frame, Kind.IMAGE)
                self._alarms[source] = (number, alarm)
                yield source

    def add(self, sighting: Sighting) -> None:
        """Sightings come in the order of the footage."""
        self.looked_at += 1
        reason, seen = self._reason(sighting.boxes)
        labels = seen if reason == "flagged" else NO_BOXES
        facts = self._facts(sighting, reason, float(seen.scores.max(initial=0)))
        if sighting.source in self._alarms:
            facts, labels, seen = self._of_alarm(*self._alarms[sighting.source], facts, labels)
        height, width = sighting.pixels.shape[:2]
        if len(seen):
            seen = Boxes(seen.xyxy / (width, height, width, height), seen.classes, seen.scores)
        assert isinstance(sighting.source.address, Path)
        pick = _Pick(self.looked_at, facts, sighting.source.address, labels)
        candidate = Candidate(pick, thumbnail(sighting.pixels), facts.reason, seen)
        if sighting.frame:
            self._picker.offer_frame(candidate, f"{self.looked_at}.jpg", sighting.pixels)
        else:
            self._picker.offer(candidate)

    def _reason(self, boxes: Boxes) -> tuple[Reason, Boxes]:
        """And the boxes that give it."""
        thresholds = self._thresholds[boxes.classes]
        if (flagged := boxes.scores >= thresholds).any():
            return "flagged", boxes[flagged]
        if (unsure := boxes.scores >= thresholds * UNSURE_FROM).any():
            return "unsure", boxes[unsure]
        return "varied", NO_BOXES

    def _facts(self, sighting: Sighting, reason: Reason, score: float) -> Picked:
        name = storable(sighting.source.name)
        if sighting.frame is None:
            return Picked(name, name, reason, score)
        video = self._video_id(sighting.source.address)
        file = frame_name(plain_stem(Path(name).stem), video, sighting.frame.index)
        return Picked(file, name, reason, score, sighting.frame.index, round(sighting.frame.time, 3))

    def _of_alarm(self, number: int, alarm: StoredAlarm, facts: Picked, labels: Boxes) -> tuple[Picked, Boxes, Boxes]:
        """Its facts; its pre-labels, without the alarm's region if that was marked false; and all its boxes."""
        event = alarm.event
        known = np.isin(event.classes or [], self.names)
        classes = [self.names.index(name) for name in event.classes or [] if name in self.names]
        raised = Boxes(alarm.xyxy[known], classes, np.array(event.scores or [])[known])
        smaller = np.minimum(area(labels.xyxy)[:, None], area(alarm.xyxy))
        apart = intersection(labels.xyxy[:, None], alarm.xyxy) <= INSIDE_ALARM * smaller
        elsewhere = labels[np.flatnonzero(apart.all(axis=1))]
        both = Boxes.concatenate([raised, elsewhere])
        camera = hashlib.sha256(event.source.encode()).hexdigest()[:8]
        file = frame_name(plain_stem(event.source), camera, number)
        facts = Picked(file, facts.source, "flagged", float(both.scores.max(initial=0)), marked=alarm.verdict)
        # A real fire in front of a lamp is no copy of the lamp, so to the picker it is of another class.
        seen = replace(both, classes=both.classes + len(self.names)) if alarm.verdict == "real" else both
        return facts, elsewhere if alarm.verdict == "false" else both, seen

    def picks(self) -> list[tuple[Picked, Picture]]:
        """By reason, and then in the order of the footage."""
        reasons = list(QUOTAS)
        picks = []
        for kept in sorted(self._picker.kept, key=lambda kept: (reasons.index(kept.reason), kept.item.order)):
            facts = kept.item.facts
            heading = f"alarms marked {facts.marked}" if facts.marked else HEADINGS[facts.reason]
            image = self._picker.file_of(kept) or kept.item.image
            picks.append((facts, Picture(facts.file, image, kept.item.boxes, heading, _caption(facts))))
        return picks


def _caption(facts: Picked) -> str:
    caption = facts.source
    if facts.time is not None:
        minutes, seconds = divmod(facts.time, 60)
        caption += f" at {minutes:.0f}:{seconds:04.1f}"
    return f"{caption}, score {facts.score:.2f}" if facts.reason == "unsure" else caption
