"""Scores alarms against known fire intervals."""

from collections.abc import Sequence

import msgspec
import numpy as np

from pipeline.alarm.folder import Corners
from pipeline.alarm.replay import Replay
from pipeline.data.intervals import Interval
from pipeline.stored import Stored

CONFIDENCE = 0.95


class ScoredAlarm(msgspec.Struct, frozen=True):
    id: str
    time: float  # seconds into the video
    end: float
    false: bool
    boxes: list[Corners]
    scores: list[float]
    classes: list[str]
    snapshot: str | None  # these two are relative to the folder
    frame: str | None


class VideoScore(msgspec.Struct, frozen=True):
    source: str
    seconds: float
    fire_free_seconds: float
    seconds_to_alarm: list[float | None]  # for each fire; None if it was missed
    false_alarms: int
    alarms: list[ScoredAlarm] = msgspec.field(default_factory=list)
    checked: int = 0  # frames, at `fps`
    inferred: int = 0
    inference_seconds: float = 0.0


class AlarmScores(Stored, frozen=True, tag=1):
    """alarm_scores.json."""

    fires: int
    fires_caught: int
    median_seconds_to_alarm: float | None
    false_alarms: int
    fire_free_hours: float
    false_alarms_per_hour: float | None  # None with under a second of fire-free video
    videos: list[VideoScore]
    false_alarms_per_hour_interval: tuple[float, float] | None = None  # 95%


def score_alarms(replays: Sequence[Replay], fires: Sequence[list[Interval]]) -> AlarmScores:
    """An alarm is true if it rises during a fire. It catches that fire, and any later one that it lasts into."""
    videos = [_score_video(replay, intervals) for replay, intervals in zip(replays, fires)]
    delays = [delay for video in videos for delay in video.seconds_to_alarm]
    caught = [delay for delay in delays if delay is not None]
    false = sum(video.false_alarms for video in videos)
    hours = sum(video.fire_free_seconds for video in videos) / 3600
    measured = hours * 3600 >= 1
    return AlarmScores(
        fires=len(delays),
        fires_caught=len(caught),
        median_seconds_to_alarm=float(np.median(caught)) if caught else None,
        false_alarms=false,
        fire_free_hours=hours,
        false_alarms_per_hour=false / hours if measured else None,
        videos=videos,
        false_alarms_per_hour_interval=rate_interval(false, hours) if measured else None,
    )


def rate_interval(count: int, hours: float) -> tuple[float, float]:
    """The exact (Garwood) interval of a Poisson rate, for each hour."""
    from scipy.special import gammaincinv

    tail = (1 - CONFIDENCE) / 2
    low = float(gammaincinv(count, tail)) if count else 0.0
    return low / hours, float(gammaincinv(count + 1, 1 - tail)) / hours


def _score_video(replay: Replay, fires: list[Interval]) -> VideoScore:
    alarms = [
        ScoredAlarm(
            id=event.id,
            time=event.time,
            end=replay.ends.get(event.id, replay.seconds),
            false=not any(start <= event.time <= end for start, end in fires),
            boxes=event.boxes or [],
            scores=event.scores or [],
            classes=event.classes or [],
            snapshot=event.snapshot,
            frame=event.frame,
        )
        for event in replay.alarms
    ]
    delays = []
    for start, end in fires:
        catching = [alarm for alarm in alarms if not alarm.false and alarm.time <= end and alarm.end >= start]
        delays.append(min((max(alarm.time - start, 0.0) for alarm in catching), default=None))
    burning = sum(min(end, replay.seconds) - min(start, replay.seconds) for start, end in fires)
    return VideoScore(
        source=replay.source,
        seconds=replay.seconds,
        fire_free_seconds=max(replay.seconds - burning, 0.0),
        seconds_to_alarm=delays,
        false_alarms=sum(alarm.false for alarm in alarms),
        alarms=alarms,
        checked=replay.checked,
        inferred=replay.inferred,
        inference_seconds=round(replay.inference_seconds, 4),
    )
