"""When detections are an alarm. A pure state machine: the caller gives the time, and boxes normalised to the frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.alarm.zones import Zones
from pipeline.boxes import Array, Boxes, intersection, pairwise_iou

SAME_REGION = 0.2  # IoU; flames change shape from frame to frame
FOLLOW_SECONDS = 3.0  # a region drifts after its boxes this slowly, so that something passing by outruns it
GAP = 0.02  # of the frame; the boxes of one fire may be this far apart
ROUNDING = 1e-9


@dataclass(frozen=True)
class Policy:
    thresholds: Array  # (classes,) from which a box is evidence; infinite for a class that never alarms
    persist: float = 2.0
    keep: float = 0.5
    clear_after: float = 10.0
    cooldown: float = 30.0
    # (classes,) the detector's own thresholds, where a second look allows lower ones above. Without these, any faint
    # box in the place of a fire that has gone out would hold its alarm.
    firm: Array | None = None

    @property
    def confident(self) -> Array:
        """(classes,) from which the detector alone would count a box."""
        return self.thresholds if self.firm is None else np.maximum(self.firm, self.thresholds)

    def confidence(self, boxes: Boxes) -> float:
        """The best box's score, as a share of the one from which it is `confident`; 0 without boxes."""
        return float(np.max(boxes.scores / np.maximum(self.confident[boxes.classes], ROUNDING), initial=0))


@dataclass(eq=False)
class Alarm:
    classes: set[int]  # that raised it
    least: Array  # (classes,) from which a box holds it
    quiet: float = 0.0  # seconds since one did


@dataclass(eq=False)
class Region:
    """A place where boxes keep appearing."""

    xyxy: Array
    kind: int  # the class of its latest box
    rows: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # its boxes now, in `AlarmRule.boxes`
    evidence: float = 0.0  # seconds
    alarm: Alarm | None = None  # that it is a part of
    quiet: float = 0.0  # seconds without a box, during that alarm
    doubted: bool = False  # set by the caller: it persists, but doesn't look like fire


class AlarmRule:
    """One camera's alarms.

    A region gains a second of evidence for each second with a box in it, and loses one for each second without. At
    `persist` seconds it joins an alarm that it touches, or else is `due`, and rises once the caller has `confirm`ed it.
    An alarm holds while boxes touch its regions, at a lower threshold.
    """

    def __init__(self, policy: Policy, zones: Zones | None = None) -> None:
        self.policy = policy
        self.zones = zones or Zones()
        self.boxes = Boxes()  # those of the latest frame that could raise or hold an alarm
        self.regions: list[Region] = []
        self.alarms: list[Alarm] = []
        self._cooling: list[tuple[float, Array]] = []  # until when, and where
        self._now: float | None = None

    def update(self, now: float, boxes: Boxes) -> list[Alarm]:
        """Takes a frame's boxes, and returns the alarms that have now cleared."""
        policy = self.policy
        elapsed = 0.0 if self._now is None else now - self._now
        self._now = now
        self._cooling = [(until, where) for until, where in self._cooling if now < until]
        boxes = boxes[boxes.scores >= policy.thresholds[boxes.classes] * policy.keep]
        self.boxes = boxes[~self.zones.hide(boxes.xyxy)]
        self._track(elapsed)
        for region in self._persistent():
            if self.alarms and self._may_join(region):
                self._join(region)
        cleared = [alarm for alarm in self.alarms if not self._holds(alarm, elapsed)]
        for alarm in cleared:
            self._cooling.append((now + policy.cooldown, corners(self.regions_of(alarm))))
            self.drop(alarm)
        return cleared

    def due(self) -> list[Region]:
        """The regions that would alarm now."""
        cooling = np.vstack([np.zeros((0, 4)), *(where for _, where in self._cooling)])
        return [region for region in self._persistent() if not _touching(region.xyxy[None], cooling).any()]

    def confirm(self, regions: Sequence[Region], score: float) -> list[Alarm]:
        """Raises alarms for regions that were due, one for those that touch. `score` is their best box's."""
        policy = self.policy
        raised = []
        regions = [region for region in regions if not self.zones.hide(region.xyxy[None])[0]]
        for region in regions:
            region.doubted = False
            if region not in self.regions:  # the camera went down while the caller made up its mind
                self.regions.append(region)
        least = np.clip(score, policy.thresholds, policy.confident) * policy.keep
        for region in regions:
            if region.alarm is None and not self._join(region):
                region.alarm = Alarm({region.kind}, least)
                self._gather_around(region.alarm, regions)
                raised.append(region.alarm)
                self.alarms.append(region.alarm)
        return raised

    def drop(self, alarm: Alarm) -> None:
        """Ends an alarm, with no cooldown."""
        self.alarms.remove(alarm)
        self.regions = [region for region in self.regions if region.alarm is not alarm]

    def rezone(self, zones: Zones) -> list[Alarm]:
        """Changes the zones, and returns the alarms that they end."""
        self.zones = zones
        hidden = zones.hide(corners(self.regions))
        self.regions = [region for region, gone in zip(self.regions, hidden) if not gone]
        ended = [alarm for alarm in self.alarms if not self.regions_of(alarm)]
        for alarm in ended:
            self.drop(alarm)
        return ended

    def interrupt(self) -> None:
        """The camera is down. That is no evidence either way, so alarms stand and the gap doesn't count."""
        self.regions = [region for region in self.regions if region.alarm]
        self._now = None
        for alarm in self.alarms:
            alarm.quiet = 0.0

    def regions_of(self, alarm: Alarm) -> list[Region]:
        return [region for region in self.regions if region.alarm is alarm]

    def gathering(self) -> list[Region]:
        """The regions that are on their way to an alarm."""
        enough = self.policy.persist - ROUNDING
        return [one for one in self.regions if not one.alarm and not one.doubted and one.evidence < enough]

    def noteworthy(self) -> Boxes:
        """The latest boxes to show: confident ones that are not in doubt, and the best of each alarm."""
        boxes = self.boxes
        shown = boxes.scores >= self.policy.confident[boxes.classes]
        shown[rows_of(region for region in self.regions if region.doubted)] = False
        for alarm in self.alarms:
            if len(rows := rows_of(self.regions_of(alarm))):
                shown[rows[boxes.scores[rows].argmax()]] = True
        return boxes[shown]

    def _persistent(self) -> list[Region]:
        enough = self.policy.persist - ROUNDING
        return [
            region for region in self.regions if not region.alarm and len(region.rows) and region.evidence >= enough
        ]

    def _track(self, elapsed: float) -> None:
        policy = self.policy
        boxes = self.boxes
        strong = boxes.scores >= policy.thresholds[boxes.classes]
        iou = pairwise_iou(corners(self.regions), boxes.xyxy)
        pull = 1 - np.exp(-elapsed / FOLLOW_SECONDS)
        for region, overlaps in zip(self.regions, iou):
            counted = boxes.scores >= region.alarm.least[boxes.classes] if region.alarm else strong
            region.rows = np.flatnonzero((overlaps >= SAME_REGION) & counted)
            if len(region.rows):
                closest = region.rows[overlaps[region.rows].argmax()]
                region.xyxy = region.xyxy + pull * (boxes.xyxy[closest] - region.xyxy)
                region.kind = int(boxes.classes[closest])
                region.quiet = 0.0
                # However slow the frames, it takes several to raise an alarm.
                region.evidence = min(region.evidence + min(elapsed, policy.persist / 2), policy.persist)
            else:
                region.quiet += elapsed
                region.evidence -= elapsed
        self.regions = [region for region in self.regions if region.alarm or len(region.rows) or region.evidence > 0]
        for row in np.flatnonzero(strong & ~(iou >= SAME_REGION).any(axis=0)):
            self.regions.append(Region(boxes.xyxy[row], int(boxes.classes[row]), np.array([row])))

    def _may_join(self, region: Region) -> bool:
        """Without being confirmed. A faint box on a wall must not tie a fire to an alarm across the picture."""
        return not region.doubted and self.policy.confidence(self.boxes[region.rows]) >= 1

    def _join(self, region: Region) -> bool:
        """Smoke that drifts from a fire elsewhere to a lamp in alarm must not make that fire a part of the lamp's."""
        for other in self.regions:
            related = other.alarm and (other.kind == region.kind or other.kind in other.alarm.classes)
            if related and _one_fire(region, other):
                region.alarm = other.alarm
                return True
        return False

    def _gather_around(self, alarm: Alarm, confirmed: Sequence[Region]) -> None:
        """The parts of one fire don't all get their evidence in the same frame."""
        parts = self.regions_of(alarm)
        for part in parts:  # it grows meanwhile
            for region in self.regions:
                is_ready = region in confirmed or (
                    region.evidence >= self.policy.persist / 2 and self._may_join(region)
                )
                if not region.alarm and is_ready and _one_fire(region, part):
                    region.alarm = alarm
                    alarm.classes.add(region.kind)
                    parts.append(region)

    def _holds(self, alarm: Alarm, elapsed: float) -> bool:
        boxes = self.boxes
        own = self.regions_of(alarm)
        holding = _touching(boxes.xyxy, corners(own)) & (boxes.scores >= alarm.least[boxes.classes])
        holding[rows_of(region for region in self.regions if region.doubted)] = False
        holding[rows_of(region for region in own if not region.doubted)] = True
        # Places that the fire has left are given up, or an alarm that stands for days would take in the whole picture.
        left = min(region.quiet for region in own) + self.policy.clear_after
        self.regions = [region for region in self.regions if region.alarm is not alarm or region.quiet <= left]
        if holding.any():
            alarm.quiet = 0.0
            return True
        alarm.quiet += min(elapsed, self.policy.clear_after / 2)
        return alarm.quiet < self.policy.clear_after - ROUNDING


def corners(regions: Iterable[Region]) -> Array:
    """(N, 4), normalised."""
    return np.array([region.xyxy for region in regions]).reshape(-1, 4)


def rows_of(regions: Iterable[Region]) -> Array:
    """Their boxes now, in `AlarmRule.boxes`."""
    return np.array([row for region in regions for row in region.rows], np.int64)


def _one_fire(one: Region, other: Region) -> bool:
    """They touch; or they are flames and their smoke, which shows only some way above them."""
    upper, lower = sorted((one.xyxy, other.xyxy), key=lambda xyxy: xyxy[1])
    reach = upper[3] - upper[1] if one.kind != other.kind else 0.0
    return bool(_touching(upper[None] + np.array([0, 0, 0, reach]), lower[None])[0])


def _touching(these: Array, those: Array) -> Array:
    """(N, 4), (M, 4) -> (N,) whether each of these is within the gap of any of those."""
    widened = these + np.array([-GAP, -GAP, GAP, GAP])
    return np.asarray((intersection(widened[:, None], those[None]) > 0).any(axis=1))
