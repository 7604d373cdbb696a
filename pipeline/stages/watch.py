"""`watch`: live cameras with alarms; or, given `fires=`, the score of those alarms on videos."""

import logging
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from threadpoolctl import threadpool_limits

from pipeline.alarm.folder import Event
from pipeline.alarm.history import History
from pipeline.alarm.notify.channel import Channel
from pipeline.alarm.notify.migration import take_cached_events
from pipeline.alarm.notify.targets import Notifiers, open_channels, send_test_alarm
from pipeline.alarm.page.access import require_token
from pipeline.alarm.replay import end_before, replay_all
from pipeline.alarm.scoring import AlarmScores, score_alarms
from pipeline.alarm.site import Site
from pipeline.alarm.status import CameraStatus, NotifierStatus
from pipeline.config.camera_keys import CameraKeys
from pipeline.config.hints import Seconds, Secret
from pipeline.config.keys import CommonKeys
from pipeline.data.intervals import read_intervals
from pipeline.errors import CheckFailed, InputError
from pipeline.runs import Result, Run
from pipeline.stored import write_document
from pipeline.video.window import open_window

MOST_CAMERAS = 64
ClipSeconds = Annotated[float, Meta(ge=0, le=300)]
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Config(CameraKeys, CommonKeys):
    clip_before: ClipSeconds
    clip_after: ClipSeconds
    disk_mb: Annotated[float, Meta(gt=0)]
    notify: list[Secret]
    webhook: Secret | None
    mqtt: str | None
    discovery: str | None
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
        self.check_cameras()
        if not (self.source or self.cameras or self.test_alarm):
            raise InputError("Missing source=. Give a webcam index, a stream URL, a video, or a list of them.")

    def channels(self) -> list[Channel]:
        return open_channels(self.webhook, self.mqtt, self.discovery, self.notify, self.test_alarm)


@dataclass(frozen=True, kw_only=True)
class WatchResult(Result):
    """What a watch saw.

    Attributes:
        alarms: The event of each alarm of this run, oldest first. Its pictures are below `out`.
        cameras: Each camera's last state and its counts. Empty with `fires=` or `test_alarm=`.
        notifiers: What each target was delivered, and what still waits for it.
        scores: With `fires=`: fires caught, seconds to alarm, and false alarms for each hour.
        tested: Whether this was `test_alarm=true`.
        broken: Why a video could not be read to its end, or why no camera ever gave a frame.
    """

    alarms: list[Event] = field(default_factory=list)
    cameras: list[CameraStatus] = field(default_factory=list)
    notifiers: list[NotifierStatus] = field(default_factory=list)
    scores: AlarmScores | None = None
    tested: bool = False
    broken: list[str] = field(default_factory=list)

    def check(self) -> None:
        if self.broken:
            raise InputError("\n".join(self.broken))
        failed = [f"{one.name} ({one.problem or 'no answer'})" for one in self.notifiers if not one.delivered]
        if self.tested and failed:
            raise CheckFailed(f"The test alarm didn't reach {' or '.join(failed)}.")


def main(config: Config, run: Run) -> WatchResult:
    if config.test_alarm:
        if not (channels := config.channels()):
            raise InputError("test_alarm=true needs notify=, webhook= or mqtt=.")
        return WatchResult(out=run.out, notifiers=send_test_alarm(channels, run.out), tested=True)
    # Our threads fill the cores, and those that BLAS keeps for the decoder's small products would only spin.
    with threadpool_limits(1, "blas"):
        return _score(config, config.fires, run) if config.fires else _watch(config, run)


def _watch(config: Config, run: Run) -> WatchResult:
    sources = config.sources()
    channels = config.channels()
    if len(sources) > MOST_CAMERAS:
        raise InputError(f"{len(sources)} cameras is over the limit of {MOST_CAMERAS} for one watch. Start several.")
    setups = config.setups(sources, parallel=len(sources) > 1)
    history = History(run.out, {setup.source.name for setup in setups}, with_siblings=config.out is None)
    earlier = len(history.alarms())
    notifiers = Notifiers(channels)
    for outbox in notifiers.outboxes:
        take_cached_events(outbox, [source for source, _ in sources])
    site = Site(setups, history, notifiers, config.clip_before, config.clip_after, config.disk_mb)
    with ExitStack() as stack:
        if window := open_window(config.show, by_default=True):
            stack.callback(window.close)
        if config.page or (config.page is None and not window):
            from pipeline.alarm.page.server import LivePage

            page = stack.enter_context(closing(LivePage(site, config.host, config.port, config.token)))
            log.info("Live page: %s", page.url)
        try:
            with suppress(KeyboardInterrupt):  # Ctrl-C and SIGTERM are the usual ways to end
                site.run(config.duration, window)
        finally:
            record = site.close()
    write_document(run.out / "watch.json", record)
    alarms = [alarm.event for alarm in history.alarms()[earlier:]]
    return WatchResult(
        out=run.out, alarms=alarms, cameras=record.cameras, notifiers=record.notifiers, broken=site.broken()
    )


def _score(config: Config, path: Path, run: Run) -> WatchResult:
    sources = config.sources()
    videos = [source for source, _ in sources]
    if not all(video.is_file for video in videos):
        raise InputError("fires= scores video files, not cameras.")
    fires = read_intervals(path, [video.name for video in videos], lambda index, at: end_before(videos[index], at))
    replays = replay_all(config.setups(sources, parallel=False), run.out, config.disk_mb)
    scores = score_alarms(replays, fires)
    write_document(run.out / "alarm_scores.json", scores)
    return WatchResult(out=run.out, alarms=[event for replay in replays for event in replay.alarms], scores=scores)
