"""`teach`: refit a model's second look with a site's own pictures, and write a new model."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config.hints import Switch
from pipeline.config.keys import CommonKeys
from pipeline.errors import InputError, examples
from pipeline.runs import Result, Run

if TYPE_CHECKING:
    from pipeline.inference.second_look.effect import Effect
    from pipeline.inference.second_look.record import Lesson
    from pipeline.inference.second_look.teaching import Picture

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Config(CommonKeys):
    model: Path
    not_fire: list[Path]
    fire: list[Path]
    lessons: Path | None
    confirmed: bool
    tiles: Switch


@dataclass(frozen=True, kw_only=True)
class TeachResult(Result):
    """`out` is the new model. `effect` counts the pictures flagged before and after; `lessons` lists all it holds."""

    effect: Effect
    lessons: list[Lesson]
    refusal: str | None  # why no model was written; the call then raises InputError

    def check(self) -> None:
        if self.refusal:
            raise InputError(f"The lesson is refused, and no model is written. {self.refusal}")


def main(config: Config, run: Run) -> TeachResult:
    from pipeline.inference import Detector
    from pipeline.inference.model import Model
    from pipeline.inference.predicting import LEAST_CONFIDENCE
    from pipeline.inference.second_look.teaching import Pupil

    if not (config.not_fire or config.fire or config.lessons):
        raise InputError("Nothing to teach. Give not_fire= or fire=: images, videos, or folders of them or of a watch.")
    model = Model.open(config.model)
    pupil = Pupil(model)
    carried = Model.open(config.lessons) if config.lessons else None
    pictures = _pictures(config)
    sources = list(dict.fromkeys(path.resolve().name for path in (*config.not_fire, *config.fire)))
    predictor = Detector(model, conf=LEAST_CONFIDENCE, device="cpu", tiles=config.tiles).predictor(parallel=True)
    taught = pupil.teach(pictures, sources, predictor, carried)
    refusal = taught.effect.refusal(config.confirmed)
    if not refusal:
        pupil.write(taught, run.out)
    return TeachResult(out=run.out, effect=taught.effect, lessons=taught.record.lessons, refusal=refusal)


def _pictures(config: Config) -> list[Picture]:
    """A watch folder gives its marked alarms, each as it was marked, under whichever key it is named."""
    from pipeline.alarm.folder import is_watch_folder
    from pipeline.inference.second_look.teaching import Picture
    from pipeline.video.negatives import negative_images

    given = [path.expanduser() for path in (*config.not_fire, *config.fire)]
    watched = dict.fromkeys(path.resolve() for path in given if is_watch_folder(path))
    pictures = [picture for folder in watched for picture in _marked_alarms(folder)]
    for paths, fire in ((config.not_fire, False), (config.fire, True)):
        plain = [path for path in paths if path.expanduser().resolve() not in watched]
        pictures += [Picture(image, fire) for image in negative_images(plain)]
    return pictures


def _marked_alarms(folder: Path) -> list[Picture]:
    import numpy as np

    from pipeline.alarm.folder import read_alarms
    from pipeline.boxes import Boxes
    from pipeline.inference.second_look.teaching import Picture

    alarms = read_alarms(folder)
    marked = [alarm for alarm in alarms if alarm.verdict]
    pictures, frameless = [], []
    for alarm in marked:
        if alarm.frame and len(alarm.xyxy):
            boxes = Boxes(alarm.xyxy, np.zeros(len(alarm.xyxy)), alarm.event.scores)
            pictures.append(Picture(alarm.frame, alarm.verdict == "real", boxes))
        else:
            frameless.append(alarm.event.id)
    if frameless:
        log.warning("%s: the clean frame of alarm %s is gone, so it is left out.", folder, examples(frameless))
    if not pictures:
        raise InputError(f"{folder} has no marked alarm with a frame. Mark alarms false or real on the watch page.")
    real = sum(picture.fire for picture in pictures)
    counts = (len(pictures) - real, real, len(alarms) - len(marked))
    log.info("%s: %d alarms marked false, %d marked real, and %d unmarked, which are left out.", folder, *counts)
    return pictures
