"""The keys that say how a camera is watched: for all cameras, and for each named one."""

import logging
from collections import Counter
from dataclasses import dataclass, fields, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from pipeline.alarm.rule import Policy
from pipeline.alarm.sentry import CameraSetup
from pipeline.alarm.zones import MOST_ZONES, is_zone
from pipeline.boxes import Array
from pipeline.config.hints import Location, Overlap, Seconds, Share, Switch
from pipeline.config.keys import FireKeys, SecondLookKeys
from pipeline.config.model_keys import DetectorKeys
from pipeline.data.classes import fire_classes
from pipeline.data.predictions.lines import storable
from pipeline.errors import InputError, examples
from pipeline.inference.second_look import Judge
from pipeline.video.sources import Source, find_sources

Rate = Annotated[float, Meta(gt=0, le=1000)]
LONGEST_NAME = 100
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class NamedCamera:
    """An entry of `cameras`. What it leaves out is as for all cameras; its zones come on top of theirs."""

    name: str | None = None
    source: Location | None = None
    conf: Share | None = None
    class_conf: list[str] | None = None
    ignore: list[list[float]] | None = None
    fps: Rate | None = None
    tiles: Switch | None = None
    tile_budget: Rate | None = None
    skip_unchanged: bool | None = None
    persist: Seconds | None = None
    keep: Overlap | None = None
    clear_after: Seconds | None = None
    cooldown: Seconds | None = None
    blind_after: Seconds | None = None
    verify_tls: Location | None = None


@dataclass(frozen=True, kw_only=True)
class CameraKeys(DetectorKeys, FireKeys, SecondLookKeys):
    source: list[Location]
    cameras: list[NamedCamera]
    fps: Rate
    tile_budget: Rate
    skip_unchanged: bool
    persist: Seconds
    keep: Overlap
    clear_after: Seconds
    cooldown: Seconds
    ignore: list[list[float]]
    blind_after: Seconds
    verify_tls: Location

    def check_cameras(self) -> None:
        _check_zones(self.ignore, "ignore", (4, 5))
        for index, camera in enumerate(self.cameras):
            name = camera.name or ""
            if not name.strip() or not camera.source:
                raise InputError(f"cameras: entry {index + 1} needs both a name and a source.")
            if "://" in name or len(name) > LONGEST_NAME or not name.isprintable():
                raise InputError(f"cameras: entry {index + 1} needs a short, plain name. Its address is its source.")
            _check_zones(camera.ignore or [], f"{name}'s ignore", (4,))
        if repeated := [name for name, count in Counter(one.name for one in self.cameras).items() if count > 1]:
            raise InputError(f"cameras: more than one is named {examples(repeated)}. Give each its own name.")

    def sources(self) -> list[tuple[Source, NamedCamera]]:
        """Each camera or video with its own settings: those of `source`, then the named ones."""
        found = [(one, NamedCamera()) for text in self.source for one in _moving(text, self.verify_tls)]
        for camera in self.cameras:
            own = _moving(camera.source or "", camera.verify_tls or self.verify_tls)
            if len(own) > 1:
                raise InputError(f"cameras: {camera.name}'s source is {len(own)} videos. Give it one.")
            found.append((own[0], camera))
        if any(zone[4] not in range(len(found)) for zone in self.ignore if len(zone) == 5):
            raise InputError(f"ignore: a zone's fifth number is its camera, from 0 to {len(found) - 1}.")
        return found

    def setups(self, sources: list[tuple[Source, NamedCamera]], parallel: bool) -> list[CameraSetup]:
        """Opens the model. `parallel` is as for `Detector.predictor`."""
        model = self.open_model()
        alarming = fire_classes(model.names, self.fire_classes, strict=True)
        shared = Judge(model, alarming, choice=self.second_look, conf=self.thresholds(model.names))
        keys = [self._for_camera(index, camera) for index, (_, camera) in enumerate(sources)]
        judges = [shared.with_conf(own.thresholds(model.names)) for own in keys]
        policies = []
        firm: dict[object, Array] = {}  # by the user's thresholds, which most cameras share
        for own, judge in zip(keys, judges):
            candidates = np.where(alarming, [judge.candidate_conf[name] for name in model.names], np.inf)
            if (given := (own.conf, *own.class_conf)) not in firm:
                firm[given] = own.detector().thresholds
            policies.append(Policy(candidates, own.persist, own.keep, own.clear_after, own.cooldown, firm[given]))
        detector = self.detector(min(float(policy.thresholds.min() * policy.keep) for policy in policies))
        setups = [
            CameraSetup(
                source=replace(source, name=name),
                predictor=detector.predictor(parallel, own.tiles),
                judge=judge,
                policy=policy,
                zones=[(left, top, right, bottom) for left, top, right, bottom in own.ignore],
                fps=own.fps,
                tile_budget=own.tile_budget,
                skip_unchanged=own.skip_unchanged,
                blind_after=own.blind_after,
            )
            for name, (source, _), own, judge, policy in zip(_names(sources), sources, keys, judges, policies)
        ]
        _say_thresholds(setups)
        return setups

    def _for_camera(self, index: int, camera: NamedCamera) -> "CameraKeys":
        own = {key.name: value for key in fields(camera) if (value := getattr(camera, key.name)) is not None}
        own = {key: value for key, value in own.items() if key not in ("name", "source")}
        own["ignore"] = [zone[:4] for zone in self.ignore if zone[4:] in ([], [index])] + (camera.ignore or [])
        if len(own["ignore"]) > MOST_ZONES:
            raise InputError(f"ignore: {len(own['ignore'])} zones for one camera is over the limit of {MOST_ZONES}.")
        # A camera's one threshold must not lose to those that all cameras have for a class.
        inherited = self.class_conf if camera.conf is None else []
        own["class_conf"] = inherited + (camera.class_conf or [])
        return replace(self, **own)


def _check_zones(zones: list[list[float]], key: str, lengths: tuple[int, ...]) -> None:
    for zone in zones:
        if len(zone) not in lengths or not is_zone(zone[:4]):
            raise InputError(f"{key}: {zone} is not x1,y1,x2,y2 in shares of the frame, from 0 to 1.")


def _moving(text: str, verify_tls: str) -> list[Source]:
    sources = list(find_sources(text, verify_tls))
    moving = [source for source in sources if not source.is_image]
    if not moving:
        raise InputError(f"{text}: watch takes cameras and videos. For images, use `firesight detect`.")
    if images := [source.name for source in sources if source.is_image]:
        log.warning("watch takes no images, so it leaves out %s.", examples(images))
    return moving


def _names(sources: list[tuple[Source, NamedCamera]]) -> list[str]:
    """Two addresses that differ only in a secret look alike, so their place in the list tells them apart."""
    names = [storable(camera.name or source.name) for source, camera in sources]
    counts = Counter(names)
    return [
        f"{name} ({index})" if counts[name] > 1 and not camera.name else name
        for index, (name, (_, camera)) in enumerate(zip(names, sources))
    ]


def _say_thresholds(setups: list[CameraSetup]) -> None:
    cameras: dict[str, list[str]] = {}
    for setup in setups:
        pairs = zip(setup.predictor.names, setup.policy.thresholds)
        words = ", ".join(f"{name} from {least:.2f}" for name, least in pairs if least < np.inf)
        cameras.setdefault(words, []).append(setup.source.name)
    look = ", after a second look" if setups[0].judge.looks else ""
    for words, names in cameras.items():
        log.info("Alarming on %s%s%s.", words, look, f" ({examples(names)})" if len(cameras) > 1 else "")
