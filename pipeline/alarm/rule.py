"""When detections are an alarm. A pure state machine: the caller gives the time, and boxes as shares of the frame."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pipeline.boxes import Array, Boxes, intersection, pairwise_iou, ratio

SAME_REGION = 0.2  # IoU; flames change shape from frame to frame
FOLLOW_SECONDS = 3.0  # a region drifts after its boxes this slowly, so that something passing by outruns it
MOSTLY = 0.5  # of a box's area, for it to be inside a zone


@dataclass(frozen=True)
class Policy:
    thresholds: Array  # (classes,) infinite for a class that never alarms
    persist: float = 2.0
    keep: float = 0.5
    clear_after: float = 10.0
    cooldown: float = 30.0
    zones: Array = field(default_factory=lambda: np.zeros((0, 4)))


class AlarmRule:
    """One camera's alarm.

    A region gains a second of evidence for each second with a box in it, and loses one for each second without. The
    alarm rises at `persist` seconds. It then holds while any persistent region has boxes, at a lower threshold.
    """

    def __init__(self, policy: Policy) -> None:
        self.policy, self.alarming = policy, False
        self._regions, self._evidence = np.zeros((0, 4)), np.zeros(0)
        self._burning = np.zeros((0, 4))  # the regions of this alarm, or of the last one
        self._now: float | None = None
        self._quiet, self._cool_until = 0.0, float("-inf")

    def interrupt(self) -> None:
        """The camera is down. That is no evidence either way, so an alarm stands and the gap doesn't count."""
        self._regions, self._evidence, self._now, self._quiet = np.zeros((0, 4)), np.zeros(0), None, 0.0

    def considered(self, boxes: Boxes) -> Boxes:
        """The boxes that count now: outside the zones, and confident enough to raise an alarm or to hold one."""
        inside = ratio(intersection(boxes.xyxy[:, None], self.policy.zones[None]).sum(axis=1), boxes.box_area)
        least = self.policy.thresholds[boxes.classes] * (self.policy.keep if self.alarming else 1)
        return boxes[(inside <= MOSTLY) & (boxes.scores >= least)]

    def update(self, now: float, boxes: Boxes) -> Literal["alarm", "cleared"] | None:
        policy, elapsed = self.policy, 0.0 if self._now is None else now - self._now
        self._now, boxes = now, self.considered(boxes)
        # However slow the frames, it takes several to raise or clear an alarm.
        seen = self._track(
            boxes.xyxy[boxes.scores >= policy.thresholds[boxes.classes]], min(elapsed, policy.persist / 2), elapsed
        )
        persistent = self._regions[seen & (self._evidence >= policy.persist - 1e-9)]
        fresh = persistent[~_touching(persistent, self._burning)]
        if not self.alarming:
            if not len(fresh if now < self._cool_until else persistent):
                return None
            self.alarming, self._burning, self._quiet = True, persistent, 0.0
            return "alarm"
        self._burning = np.vstack([self._burning, fresh])[-100:]
        holding = len(persistent) or _touching(boxes.xyxy, self._burning).any()
        self._quiet = 0.0 if holding else self._quiet + min(elapsed, policy.clear_after / 2)
        if holding or self._quiet < policy.clear_after - 1e-9:
            return None
        self.alarming, self._cool_until = False, now + policy.cooldown
        return "cleared"

    def _track(self, xyxy: Array, gain: float, elapsed: float) -> Array:
        """Updates the regions, and returns which of them have a box now."""
        iou = pairwise_iou(self._regions, xyxy)
        near = iou >= SAME_REGION
        seen: Array = near.sum(axis=1) > 0
        if seen.any():
            pull = 1 - np.exp(-elapsed / FOLLOW_SECONDS)
            self._regions[seen] += pull * (xyxy[iou[seen].argmax(axis=1)] - self._regions[seen])
        evidence = np.minimum(self._evidence + np.where(seen, gain, -elapsed), self.policy.persist)
        kept, new = seen | (evidence > 0), xyxy[~near.any(axis=0)]
        self._regions, self._evidence = (
            np.vstack([self._regions[kept], new]),
            np.append(evidence[kept], np.zeros(len(new))),
        )
        return np.append(seen[kept], np.ones(len(new), bool))


def _touching(these: Array, those: Array) -> Array:
    return intersection(these[:, None], those[None]).sum(axis=1) > 0


def as_shares(boxes: Boxes, pixels: Array) -> Boxes:
    return boxes.moved_to(boxes.xyxy / (pixels.shape[1::-1] * 2))
