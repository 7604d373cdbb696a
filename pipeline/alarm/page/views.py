"""What the page is told, and what it may ask for, as JSON."""

import msgspec

from pipeline.alarm.folder import Corners, Event, StoredAlarm, Verdict
from pipeline.alarm.site import Site
from pipeline.alarm.status import CameraStatus, NotifierStatus
from pipeline.privacy import redact
from pipeline.stored import Stored


class Health(Stored, frozen=True, tag=1):
    healthy: bool  # every camera is watched and can see, and every notifier works
    cameras: list[CameraStatus]
    notifiers: list[NotifierStatus]


class CameraView(msgspec.Struct, frozen=True):
    picture: int  # rises with each new one; 0 until there is one
    drawn_zones: list[Corners]
    configured_zones: list[Corners]


class AlarmView(msgspec.Struct, frozen=True):
    id: str
    source: str
    timestamp: str
    classes: list[str]
    standing: bool
    ended: str | None  # a timestamp
    reason: str | None  # for an end other than clearing
    acknowledged: bool
    verdict: Verdict | None
    has_snapshot: bool
    has_frame: bool
    has_clip: bool


class State(Health, frozen=True, tag=1):
    views: list[CameraView]  # in the order of `cameras`
    standing: list[AlarmView]  # newest first
    events: list[Event]  # the last few, oldest first
    revision: str  # changes whenever the list of alarms does


class AlarmList(msgspec.Struct, frozen=True):
    alarms: list[AlarmView]  # newest first
    total: int


class MarkRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    verdict: Verdict | msgspec.UnsetType | None = msgspec.UNSET  # unset only acknowledges


class ZoneRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    camera: str
    add: Corners | None = None
    remove: Corners | None = None


def health(site: Site) -> Health:
    cameras = site.cameras()
    notifiers = site.notifiers.status()
    healthy = all(camera.healthy for camera in cameras) and not any(notifier.problem for notifier in notifiers)
    return Health(healthy, cameras, notifiers)


def state(site: Site, start: str) -> State:
    """`start` tells this run from the one before a restart."""
    now = health(site)
    history = site.history
    revision = f"{start}-{history.revision}"
    views = [
        CameraView(post.pictures, history.zones.get(name, []), list(post.sentry.setup.zones))
        for name, post in site.posts.items()
    ]
    standing = [_view(alarm, True) for alarm in reversed(history.standing())]
    return State(now.healthy, now.cameras, now.notifiers, views, standing, list(site.events.recent.copy()), revision)


def alarm_list(site: Site, count: int) -> AlarmList:
    """The newest `count` alarms, and any older one that still stands."""
    alarms = site.history.alarms()[::-1]
    standing = {alarm.event.id for alarm in site.history.standing()}
    shown = [alarm for place, alarm in enumerate(alarms) if place < count or alarm.event.id in standing]
    return AlarmList([_view(alarm, alarm.event.id in standing) for alarm in shown], len(alarms))


def _view(alarm: StoredAlarm, standing: bool) -> AlarmView:
    event, ending = alarm.event, alarm.ending
    return AlarmView(
        id=event.id,
        source=redact(event.source),
        timestamp=event.timestamp,
        classes=list(dict.fromkeys(event.classes or ())),
        standing=standing,
        ended=ending.timestamp if ending else None,
        reason=ending.reason if ending else None,
        acknowledged=alarm.acknowledged,
        verdict=alarm.verdict,
        has_snapshot=alarm.file(event.snapshot) is not None,
        has_frame=alarm.frame is not None,
        has_clip=alarm.file(event.clip) is not None,
    )
