"""The positions of the report's sliders: the counts at each, and the command that gives them."""

from bisect import bisect
from dataclasses import dataclass

import msgspec
import numpy as np

from pipeline.boxes import Array
from pipeline.evaluation.rates import Images
from pipeline.evaluation.scoring import Evaluation
from pipeline.metrics.operating import Counts, count_at_least
from pipeline.report.commands import Asked
from pipeline.report.verdict import percent

CONFIDENCES = np.arange(101) / 100
Cards = dict[str, tuple[str, str]]  # by id: the figure, and the line under it
TITLES = {
    "caught": "Fires caught",
    "flagged": "False alarms",
    "tp": "True boxes",
    "fp": "False boxes",
    "fn": "Missed boxes",
}


class Stop(msgspec.Struct, frozen=True):
    label: str
    command: str
    cards: Cards


@dataclass(frozen=True)
class Slider:
    id: str
    title: str
    hint: str
    stops: list[Stop]
    start: int  # the stop of the thresholds in use

    def as_plain(self) -> object:
        return msgspec.to_builtins(self.stops)


def box_slider(evaluation: Evaluation, totals: Counts, asked: Asked) -> Slider:
    """One confidence for all classes. It has the rates by image too, unless those have a slider of their own."""
    images = evaluation.images
    in_use = evaluation.alarms
    with_images = in_use.threshold is None
    unvetoed = False if "second_look" in evaluation.decisions and with_images else asked.keys.get("second_look")
    by_image = _image_counts(images, evaluation.decisions["boxes"].scores)
    stops = []
    for at, confidence in enumerate(CONFIDENCES.tolist()):
        cards = _image_cards(images, *by_image[at]) if with_images else {}
        if evaluation.metrics.images:
            cards |= _box_cards(totals.tp[at], totals.fp[at], totals.fn[at])
        stops.append(Stop(f"{confidence:.2f}", asked.at_other_thresholds(conf=confidence, second_look=unvetoed), cards))
    points = evaluation.metrics.operating_point.per_class.values()
    cards = _cards_in_use(evaluation) if with_images else {}
    if evaluation.metrics.images:
        cards |= _box_cards(*(sum(getattr(point, key) for point in points) for key in ("tp", "fp", "fn")))
    start = bisect(CONFIDENCES.tolist(), np.median(evaluation.thresholds) if points else 0)
    stops.insert(start, Stop("the thresholds in use", asked.again(), cards))
    hint = "detect and watch take the same conf=." if evaluation.metrics.model else ""
    return Slider("threshold", "Try one confidence for all classes", hint, stops, start)


def alarm_slider(evaluation: Evaluation, asked: Asked) -> Slider | None:
    """None for a model that has no alarm threshold, and goes by its boxes' thresholds."""
    images = evaluation.images
    in_use = evaluation.alarms
    if in_use.threshold is None:
        return None
    stops = [
        Stop(f"{score:.2f}", asked.at_other_thresholds(alarm_threshold=score), _image_cards(images, *counts))
        for score, counts in list(zip(CONFIDENCES.tolist(), _image_counts(images, in_use.scores)))[1:]
    ]
    start = bisect(CONFIDENCES[1:].tolist(), in_use.threshold)
    stops.insert(start, Stop(f"{in_use.threshold:.3f}, the one in use", asked.again(), _cards_in_use(evaluation)))
    hint = "alarm_threshold= also writes a copy of the model with it, to give to watch."
    return Slider("alarm", "Try another alarm threshold", hint, stops, start)


def _image_counts(images: Images, scores: Array) -> list[tuple[int, int]]:
    """Fires caught and false alarms at each confidence."""
    columns = (
        count_at_least(scores[rows], CONFIDENCES).tolist() for rows in (images.clean_fires, images.clean_fire_free)
    )
    return list(zip(*columns))


def _cards_in_use(evaluation: Evaluation) -> Cards:
    images = evaluation.images
    flagged = evaluation.alarms.flagged
    return _image_cards(images, flagged[images.clean_fires].sum(), flagged[images.clean_fire_free].sum())


def _image_cards(images: Images, caught: int, flagged: int) -> Cards:
    def card(count: int, rows: Array, kind: str) -> tuple[str, str]:
        total = int(rows.sum())
        return (percent(count / total), f"{count} of {total} images") if total else ("unmeasured", f"no {kind}")

    return {
        "caught": card(caught, images.clean_fires, "images with fire"),
        "flagged": card(flagged, images.clean_fire_free, "fire-free images"),
    }


def _box_cards(tp: int, fp: int, fn: int) -> Cards:
    return {
        "tp": (str(tp), f"precision {percent(tp / (tp + fp))}" if tp + fp else ""),
        "fp": (str(fp), ""),
        "fn": (str(fn), f"recall {percent(tp / (tp + fn))}" if tp + fn else ""),
    }
