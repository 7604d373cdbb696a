"""`watch`: live cameras with alarms; or, given `fires=`, the score of those alarms on videos."""

import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from pipeline.alarm.events import EventLog, warn
from pipeline.alarm.monitor import Monitor, Post, mosaic
from pipeline.alarm.notifiers import Channel, Mqtt, Outbox, Webhook
from pipeline.alarm.page import LivePage, require_token
from pipeline.alarm.recorder import MediaStore, Recorder
from pipeline.alarm.rule import AlarmRule, Policy
from pipeline.alarm.scoring import replay, score_alarms
from pipeline.config.hints import Location, Overlap, Seconds, Secret
from pipeline.config.keys import (
    CommonKeys,
    FireKeys,
)
from pipeline.config.model_keys import DetectorKeys
from pipeline.data.classes import fire_classes
from pipeline.data.intervals import read_intervals
from pipeline.errors import CheckFailed, InputError
from pipeline.files import write_json
from pipeline.inference import Detector
from pipeline.machine import cpu_count
from pipeline.report.tables import print_table
from pipeline.runs import Result, Run
from pipeline.video import overlay
from pipeline.video.camera import Camera
from pipeline.video.sources import TIMEOUT_MS, Source, find_sources

MOST_CAMERAS, TEST_PATIENCE = 64, 8.0
ClipSeconds = Annotated[float, Meta(ge=0, le=300)]


@dataclass(frozen=True, kw_only=True)
class Config(DetectorKeys, FireKeys, CommonKeys):
    source: list[Location]
    fps: Annotated[float, Meta(gt=0, le=1000)]
    persist: Seconds
    keep: Overlap
    clear_after: Seconds
    cooldown: Seconds
    ignore: list[list[float]]
    clip_before: ClipSeconds
    clip_after: ClipSeconds
    disk_mb: Annotated[float, Meta(gt=0)]
    webhook: Secret | None
    mqtt: str | None
    test_alarm: bool
    show: bool | None
    page: bool | None
    host: str
    port: Annotated[int, Meta(ge=0, le=65535)] | None
    token: Secret | None
    duration: Seconds | None
    fires: Path | None

    def __post_init__(self) -> None:
        require_token(self.host, self.token)
        for zone in self.ignore:
            if len(zone) not in (4, 5) or not (0 <= zone[0] < zone[2] <= 1 and 0 <= zone[1] < zone[3] <= 1):
                raise InputError(f"ignore: {zone} is not x1,y1,x2,y2 in shares of the frame, from 0 to 1.")
        if not self.source and not self.test_alarm:
            raise InputError("Missing source=. Give a webcam index, a stream URL, a video, or a list of them.")


def main(config: Config, run: Run) -> Result:
    if config.test_alarm:
        _test_alarm(config, run)
        return Result(out=run.out)
    sources = [source for text in config.source for source in find_sources(text) if not source.is_image]
    if not sources:
        raise InputError("watch takes cameras and videos. For images, use `firesight detect`.")
    if any(zone[4] not in range(len(sources)) for zone in config.ignore if len(zone) == 5):
        raise InputError(f"ignore: a zone's fifth number is its camera, from 0 to {len(sources) - 1}.")
    detector = config.detector()
    alarming = fire_classes(detector.names, config.fire_classes)
    thresholds = np.where(alarming, detector.thresholds, np.inf)
    print(
        "Alarming on",
        ", ".join(f"{name} from {value:.2f}" for name, value in zip(detector.names, thresholds) if value < np.inf),
    )
    detector = config.detector(float(thresholds.min() * config.keep))

    def policy(camera: int) -> Policy:
        zones = np.array([zone[:4] for zone in config.ignore if zone[4:] in ([], [camera])]).reshape(-1, 4)
        return Policy(thresholds, config.persist, config.keep, config.clear_after, config.cooldown, zones)

    (_score if config.fires else _watch)(
        config, run, detector, sources, [policy(index) for index in range(len(sources))]
    )
    return Result(out=run.out)


def _channels(config: Config) -> list[Channel]:
    channels: list[Channel] = [Webhook(config.webhook)] if config.webhook else []
    return channels + ([Mqtt(config.mqtt, announce=not config.test_alarm)] if config.mqtt else [])


def _test_alarm(config: Config, run: Run) -> None:
    outboxes = [Outbox(channel, None) for channel in _channels(config)]
    if not outboxes:
        raise InputError("test_alarm=true needs webhook= or mqtt=.")
    EventLog(run.out, [outbox.add for outbox in outboxes]).add("alarm", "test", 0, test=True)
    for outbox in outboxes:
        outbox.close(TEST_PATIENCE)
    if failed := [f"{outbox.channel.name} ({outbox.problem})" for outbox in outboxes if len(outbox) or outbox.refused]:
        raise CheckFailed(f"The test alarm didn't reach {' or '.join(failed)}.")
    print("The test alarm was delivered.")


def _watch(config: Config, run: Run, detector: Detector, sources: list[Source], policies: list[Policy]) -> None:
    if len(sources) > MOST_CAMERAS:
        raise InputError(f"{len(sources)} cameras is over the limit of {MOST_CAMERAS} for one watch. Start several.")
    show = overlay.wants_window(config.show, by_default=True)
    # Two URLs that differ only in a secret have one name, so their place in the list tells them apart.
    plain = [source.name for source in sources]
    names = [name + f" ({index})" * (plain.count(name) > 1) for index, name in enumerate(plain)]
    with ExitStack() as stack:
        outboxes = [stack.enter_context(closing(Outbox(channel, " ".join(names)))) for channel in _channels(config)]
        store = stack.enter_context(closing(MediaStore(run.out, config.disk_mb * 1e6)))
        changed, decoders = threading.Condition(), min(max(cpu_count() // len(sources) // 2, 1), 4)
        posts = [
            Post(
                name,
                Camera(source, config.fps, changed, decoders),
                AlarmRule(policy),
                Recorder(store, index, config.clip_before, config.clip_after),
            )
            for index, (name, source, policy) in enumerate(zip(names, sources, policies))
        ]
        monitor = Monitor(detector, posts, EventLog(run.out, [outbox.add for outbox in outboxes]), changed)
        if not show if config.page is None else config.page:
            page = stack.enter_context(closing(LivePage(monitor, config.host, config.port, config.token)))
            print(f"Live page: {page.url}{'?token=...' * bool(config.token)}")
        stack.callback(monitor.stop)
        with suppress(KeyboardInterrupt):  # Ctrl-C and SIGTERM are the usual ways to end
            monitor.start()
            _keep_watch(monitor, show, config.duration)
        cameras = [post.status() for post in posts]
    deadline = time.monotonic() + TIMEOUT_MS / 1000 + 1
    for post in posts:  # a thread that is still inside FFmpeg would abort the process at exit
        post.camera.join(max(deadline - time.monotonic(), 0))
    write_json(run.out / "watch.json", {"cameras": cameras})
    keys = ["source", "frames", "inferred", "dropped", "latency_ms_p95"]
    print_table(keys, [[f"{camera[key]}" if camera[key] is not None else None for key in keys] for camera in cameras])
    for outbox in filter(len, outboxes):
        warn(f"{len(outbox)} events are still waiting for {outbox.channel.name}. The same command will deliver them.")
    if broken := [post.camera.problem for post in posts if post.camera.ended and post.camera.problem]:
        raise InputError(" ".join(broken))


def _keep_watch(monitor: Monitor, show: bool, duration: float | None) -> None:
    cameras = [post.camera for post in monitor.posts]
    while not any(camera.frames for camera in cameras):
        if all(camera.tried.is_set() and not camera.frames for camera in cameras):
            raise InputError("\n".join(camera.problem or "" for camera in cameras))
        time.sleep(0.02)
    monitor.log.open()
    end = time.monotonic() + (np.inf if duration is None else duration)
    while monitor.check() and time.monotonic() < end:
        if show and not overlay.show("Firesight", mosaic(monitor.posts)):
            return
        time.sleep(0.05)


def _score(config: Config, run: Run, detector: Detector, sources: list[Source], policies: list[Policy]) -> None:
    assert config.fires is not None
    if not all(isinstance(source.address, Path) for source in sources):
        raise InputError("fires= scores video files, not cameras.")
    fires, log = read_intervals(config.fires, [source.name for source in sources]), EventLog(run.out)
    scores = score_alarms(
        [replay(detector, source, policy, config.fps, log) for source, policy in zip(sources, policies)], fires
    )
    log.open()
    write_json(run.out / "alarm_scores.json", scores)
    rows = [
        [
            video["source"],
            " ".join("missed" if delay is None else f"{delay:.1f}" for delay in video["seconds_to_alarm"]) or None,
            video["false_alarms"],
        ]
        for video in scores["videos"]
    ]
    print_table(["video", "seconds to alarm", "false alarms"], rows)
    rate = scores["false_alarms_per_hour"]
    print(f"Caught {scores['fires_caught']} of {scores['fires']} fires.", end=" ")
    print(
        "False alarms are unmeasured."
        if rate is None
        else f"{rate:.1f} false alarms an hour, over {scores['fire_free_hours'] * 60:.1f} fire-free minutes."
    )
