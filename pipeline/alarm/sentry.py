"""One camera's way from boxes to alarms, the same for a live camera and for a video that is scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from pipeline.alarm.folder import Corners
from pipeline.alarm.rule import Alarm, AlarmRule, Policy, Region
from pipeline.alarm.scanner import Scan, Scanner, has_changed
from pipeline.alarm.vetting import Finding, Silence, vet
from pipeline.alarm.zones import Zones
from pipeline.boxes import Array, Boxes, pairwise_iou
from pipeline.inference.second_look import Judge
from pipeline.inference.tiles import Tiled
from pipeline.video.sources import Source

MOST_AT_ONCE = 4  # regions vetted in one frame
# A doubted region is vetted again once it has changed, and the longer it has been doubted the less often.
FIRST_PAUSE, LONGEST_PAUSE, UNCHANGED_PAUSE = 0.2, 1.0, 10.0
# Walls and shadows give faint boxes all day. A place that is far from passing rests, unless its score rises.
FAR_FROM_PASSING, RISE, REST_SECONDS, SAME_PLACE = 0.7, 1.5, 30.0, 0.5


@dataclass(frozen=True)
class CameraSetup:
    """A camera with its settings. Its name is its source's."""

    source: Source
    predictor: Tiled
    judge: Judge
    policy: Policy
    zones: Sequence[Corners] = ()
    fps: float = 10.0
    tile_budget: float = 40.0
    skip_unchanged: bool = True
    blind_after: float = 30.0


@dataclass(frozen=True)
class Sighting:
    """A frame with regions to vet. It holds all that vetting needs, so that the camera's next frames can go on."""

    scan: Scan
    boxes: Boxes  # in pixels
    rows: dict[Region, Array]  # of every region, in `boxes`
    due: list[Region]
    standing: list[Region]  # of alarms, to compare with what has been marked false
    silences: Sequence[Silence]


@dataclass(frozen=True)
class Raised:
    alarm: Alarm
    boxes: Boxes  # in pixels, best first
    classes: list[str]  # of the boxes
    score: float | None  # the second look's


@dataclass
class Doubt:
    """What the last vetting of a region found."""

    at: float
    thumbnail: Array
    pause: float
    needs: float  # seconds for which it must now pass
    passing_since: float | None = None


@dataclass(frozen=True)
class Rest:
    """Where faint boxes aren't worth another look. It outlasts their regions, which come and go."""

    xyxy: Array
    until: float
    below: float  # confidence


class Sentry:
    """For each frame: `observe`; then if there is a `sighting`, `vet` it and `settle`. Only `vet` is slow."""

    def __init__(self, setup: CameraSetup) -> None:
        self.setup = setup
        self.scanner = Scanner(setup.predictor, setup.tile_budget, setup.skip_unchanged)
        self.rule = AlarmRule(setup.policy, Zones(setup.zones))
        self.second_looks = 0
        self._silences: dict[str, Silence] = {}  # by the id of the alarm
        self._doubts: WeakKeyDictionary[Region, Doubt] = WeakKeyDictionary()
        self._rests: list[Rest] = []

    def silence(self, key: str, silence: Silence | None) -> None:
        """Adds a thing that must not alarm, or with None takes it away. Regions are then judged afresh."""
        if silence:
            self._silences[key] = silence
        elif not self._silences.pop(key, None):
            return
        self._doubts.clear()
        for region in self.rule.regions:
            region.doubted = region.doubted and not region.alarm

    def observe(self, scan: Scan, boxes: Boxes) -> list[Alarm]:
        """Takes the frame's boxes in pixels, and returns the alarms that have cleared."""
        cleared = self.rule.update(scan.now, boxes.moved_to(boxes.xyxy / _size(scan)))
        self.scanner.attend(scan.now, self.rule)
        return cleared

    def sighting(self, scan: Scan) -> Sighting | None:
        """What must be vetted in the frame just observed."""
        rule = self.rule
        awake = []
        for region in rule.due():
            if not self._is_resting(region, scan.now):
                awake.append(region)
            elif not region.doubted:
                self._doubt(region, scan, FIRST_PAUSE)
        due = self._longest_waiting(awake, scan)
        burning = [region for region in rule.regions if region.alarm and len(region.rows)]
        standing = self._longest_waiting(burning, scan) if self._silences else []
        if not due and not standing:
            return None
        boxes = rule.boxes.moved_to(rule.boxes.xyxy * _size(scan))
        rows = {region: region.rows for region in rule.regions}
        return Sighting(scan, boxes, rows, due, standing, list(self._silences.values()))

    def vet(self, sighting: Sighting, in_haste: bool = False) -> dict[Region, Finding]:
        """`in_haste`, the detector alone decides."""
        judge = self.setup.judge.without_look() if in_haste else self.setup.judge
        silences = () if in_haste else sighting.silences
        findings: dict[Region, Finding] = {}
        known: dict[tuple[int, bool], Finding] = {}  # regions overlap, and often share their best box
        for region in sighting.due + sighting.standing:
            rows = sighting.rows[region]
            is_due = region in sighting.due
            key = (int(rows[sighting.boxes.scores[rows].argmax()]), is_due)
            if key not in known:
                known[key] = vet(judge, silences, sighting.scan.pixels, self._telling(sighting.boxes[rows]), is_due)
                self.second_looks += known[key].score is not None
            findings[region] = known[key]
        return findings

    def settle(self, sighting: Sighting, findings: dict[Region, Finding]) -> list[Raised]:
        """Raises the alarms that the findings allow."""
        for region in sighting.standing:
            region.doubted = findings[region].outcome == "silenced"
            self._note(region, sighting.scan, self.setup.policy.persist)
        confirmed = [region for region in sighting.due if self._passes(region, findings[region], sighting)]
        if not confirmed:
            return []
        best = max(sighting.boxes.scores[sighting.rows[region]].max() for region in confirmed)
        raised = []
        for alarm in self.rule.confirm(confirmed, best):
            regions = [region for region in self.rule.regions_of(alarm) if region in sighting.rows]
            rows = np.unique(np.concatenate([sighting.rows[region] for region in regions]))
            scores = [findings[region].score for region in regions if region in findings]
            score = max((score for score in scores if score is not None), default=None)
            boxes = self._telling(sighting.boxes[rows])
            raised.append(Raised(alarm, boxes, [self.setup.predictor.names[kind] for kind in boxes.classes], score))
        return raised

    def _telling(self, boxes: Boxes) -> Boxes:
        """The best and the confident ones, best first. Of faint ones there are dozens."""
        boxes = boxes.best_first()
        kept = boxes.scores >= self.setup.policy.confident[boxes.classes]
        kept[0] = True
        return boxes[kept]

    def _passes(self, region: Region, finding: Finding, sighting: Sighting) -> bool:
        """One lucky frame must not undo a veto, nor someone who walks past a lamp its silence."""
        scan = sighting.scan
        if region.alarm:  # it has joined one meanwhile
            return False
        if finding.outcome != "fire":
            self._doubt(region, scan, self.setup.policy.persist if finding.outcome == "silenced" else FIRST_PAUSE)
            self._consider_rest(region, finding, sighting)
            return False
        doubt = self._doubts.get(region)
        if doubt is None:
            return True
        if doubt.passing_since is None:
            doubt.passing_since = scan.now
        doubt.at = scan.now
        doubt.pause = FIRST_PAUSE
        return scan.now - doubt.passing_since >= doubt.needs - 1e-6

    def _consider_rest(self, region: Region, finding: Finding, sighting: Sighting) -> None:
        now = sighting.scan.now
        confidence = self.setup.policy.confidence(sighting.boxes[sighting.rows[region]])
        is_far = finding.score is not None and finding.score < FAR_FROM_PASSING * (self.setup.judge.threshold or 0)
        if is_far and confidence < 1:
            self._rests = [rest for rest in self._rests if now < rest.until]
            self._rests.append(Rest(region.xyxy, now + REST_SECONDS, min(RISE * confidence, 1.0)))

    def _doubt(self, region: Region, scan: Scan, needs: float) -> None:
        region.doubted = True
        self._note(region, scan, min(needs, self.setup.policy.persist))

    def _note(self, region: Region, scan: Scan, needs: float) -> None:
        earlier = self._doubts.get(region)
        pause = min(1.5 * earlier.pause, LONGEST_PAUSE) if earlier else FIRST_PAUSE
        self._doubts[region] = Doubt(scan.now, scan.thumbnail, pause, needs)

    def _longest_waiting(self, regions: list[Region], scan: Scan) -> list[Region]:
        ready = [region for region in regions if self._is_ready(region, scan)]
        ready.sort(key=lambda region: self._doubts[region].at if region in self._doubts else float("-inf"))
        return ready[:MOST_AT_ONCE]

    def _is_ready(self, region: Region, scan: Scan) -> bool:
        doubt = self._doubts.get(region)
        if doubt is None or scan.now - doubt.at >= UNCHANGED_PAUSE:
            return True
        if scan.now - doubt.at < doubt.pause - 1e-6:
            return False
        return doubt.passing_since is not None or has_changed(doubt.thumbnail, scan.thumbnail, region.xyxy)

    def _is_resting(self, region: Region, now: float) -> bool:
        rests = [rest for rest in self._rests if now < rest.until]
        if not rests:
            return False
        confidence = self.setup.policy.confidence(self.rule.boxes[region.rows])
        overlaps = pairwise_iou(region.xyxy[None], np.array([rest.xyxy for rest in rests]))[0]
        return any(overlap >= SAME_PLACE and confidence < rest.below for overlap, rest in zip(overlaps, rests))


def _size(scan: Scan) -> Array:
    return np.array(scan.pixels.shape[1::-1] * 2)
