"""Scores alarms against known fire intervals, on videos replayed as fast as they decode."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.alarm.events import EventLog
from pipeline.alarm.rule import AlarmRule, Policy, as_shares
from pipeline.data.intervals import Interval
from pipeline.inference import Detector
from pipeline.video.camera import Pacer
from pipeline.video.sources import Capture, Frame, Source


@dataclass(frozen=True)
class Replay:
    source: str
    seconds: float
    alarms: list[Interval]  # from each alarm until it cleared, or the video ended


def replay(detector: Detector, source: Source, policy: Policy, fps: float, log: EventLog) -> Replay:
    rule, pacer, changes, end = AlarmRule(policy), Pacer(fps), [], 0.0

    def sampled(capture: Capture) -> Iterator[Frame]:
        nonlocal end
        for index, position in enumerate(capture.positions()):
            end = position + 1 / float(capture.rate)
            if pacer.due(position):
                yield Frame(capture.pixels(), index, position)

    with Capture(source) as capture:
        for frame, _, boxes in detector.map(sampled(capture), lambda frame: frame.pixels):
            if event := rule.update(frame.time, as_shares(boxes, frame.pixels)):
                log.add(event, source.name, frame.time)
                changes.append(frame.time)
    return Replay(source.name, end, list(zip(changes[::2], [*changes[1::2], end])))


def score_alarms(replays: Sequence[Replay], fires: Sequence[list[Interval]]) -> dict[str, Any]:
    """An alarm is true if it rises during a fire. It catches that fire, and any later one that it lasts into."""
    videos: list[dict[str, Any]] = []
    for video, intervals in zip(replays, fires):
        true = [alarm for alarm in video.alarms if any(start <= alarm[0] <= end for start, end in intervals)]
        delays = [
            min((max(rise - start, 0.0) for rise, fall in true if rise <= end and fall >= start), default=None)
            for start, end in intervals
        ]
        burning = sum(min(end, video.seconds) - min(start, video.seconds) for start, end in intervals)
        row = {"source": video.source, "seconds": video.seconds, "fire_free_seconds": max(video.seconds - burning, 0)}
        videos.append(row | {"seconds_to_alarm": delays, "false_alarms": len(video.alarms) - len(true)})
    delays = [delay for video in videos for delay in video["seconds_to_alarm"]]
    caught = [delay for delay in delays if delay is not None]
    false, hours = (
        sum(video["false_alarms"] for video in videos),
        sum(video["fire_free_seconds"] for video in videos) / 3600,
    )
    return {
        "fires": len(delays),
        "fires_caught": len(caught),
        "median_seconds_to_alarm": float(np.median(caught)) if caught else None,
        "false_alarms": false,
        "fire_free_hours": hours,
        "false_alarms_per_hour": false / hours if hours * 3600 >= 1 else None,
        "videos": videos,
    }
