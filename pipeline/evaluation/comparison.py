"""compare.json: each run against the first, by paired differences on the images that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from pipeline.boxes import Array
from pipeline.evaluation.document import Interval, Metrics, Share
from pipeline.evaluation.pairing import Evaluated, Shared, aligned, shared_images
from pipeline.evaluation.resampling import resampled
from pipeline.evaluation.scored import Scored
from pipeline.evaluation.scoring import without_leaks
from pipeline.metrics import Score, evaluate
from pipeline.metrics.intervals import groups_by_content, interval, paired_share_interval
from pipeline.metrics.protocols import Averaged
from pipeline.stored import Stored

FILE_NAME = "compare.json"
NO_INTERVAL = "too few images to tell"


class Difference(msgspec.Struct, frozen=True):
    a: float  # the first run's figure
    b: float  # the other's
    difference: float  # b minus a
    interval: Interval | None
    finding: str


class Differences(msgspec.Struct, frozen=True):
    """One run against the first, without the images that leak for any run. None where that can't be measured."""

    name: str
    map50: Difference | None
    map: Difference | None
    fires_caught: Difference | None
    false_alarms: Difference | None


class ComparedRun(msgspec.Struct, frozen=True):
    """Its figures on the same images as `Differences`."""

    name: str
    path: str
    facts: dict[str, str]
    map50: float | None
    map: float | None
    fires_caught: Share | None
    false_alarms: Share | None


class Comparison(Stored, frozen=True, tag=1):
    # The first two runs. Their mAP here is on every image, as in metrics.json's protocols.
    a: str
    b: str
    images: int
    groups: int
    map50: Difference | None
    map: Difference | None
    fires_caught: Difference | None
    false_alarms: Difference | None
    # All the runs.
    classes: Averaged
    leaked_images: int
    runs: list[ComparedRun]
    differs: list[str]  # the facts on which they differ
    against_first: list[Differences]
    notes: list[str]


@dataclass(frozen=True)
class Compared:
    """The figures, with the arrays behind them. `scored` and `scores` are empty where mAP can't be measured."""

    comparison: Comparison
    runs: Sequence[Evaluated]
    shared: Shared
    scored: list[Scored]
    scores: list[Score]


def compare(runs: Sequence[Evaluated], classes: Averaged | None) -> Compared:
    """By default, classes are averaged as they were in the runs."""
    names = [run.name for run in runs]
    whole = aligned(runs)
    shared = shared_images(runs, whole[0])
    notes = list(shared.notes)
    averaged = {run.metrics.classes for run in runs}
    if classes is None and len(averaged) > 1:
        notes.append("The runs were evaluated with different classes=. Here they all have classes=labelled.")
    classes = classes or (averaged.pop() if len(averaged) == 1 else "labelled")

    leaked = 0 if whole[0].leaked is None else int(whole[0].leaked.sum())
    scored = [clean for one in whole if (clean := without_leaks(one))] if leaked else whole
    scores, by_map = _map_differences(scored, names, classes)
    published = _map_differences(whole[:2], names, classes)[1] if leaked else by_map
    fires, fire_free = shared.burning & ~shared.leaked, ~shared.burning & ~shared.leaked
    against_first = [
        Differences(
            name=names[at],
            map50=by_map.get((at, "map50")),
            map=by_map.get((at, "map")),
            fires_caught=_rate_difference(shared, fires, at, names, higher_is_better=True),
            false_alarms=_rate_difference(shared, fire_free, at, names, higher_is_better=False),
        )
        for at in range(1, len(runs))
    ]
    facts = [_facts(run.metrics) for run in runs]
    compared = [
        ComparedRun(
            name=run.name,
            path=str(run.folder),
            facts=facts[at],
            map50=scores[at].figures["map50"] if scores else None,
            map=scores[at].map if scores else None,
            fires_caught=Share.of(shared.flagged[at][fires]),
            false_alarms=Share.of(shared.flagged[at][fire_free]),
        )
        for at, run in enumerate(runs)
    ]
    keys = dict.fromkeys(key for own in facts for key in own)
    comparison = Comparison(
        a=compared[0].path,
        b=compared[1].path,
        images=len(whole[0].labels),
        groups=len(np.unique(whole[0].groups)),
        map50=published.get((1, "map50")),
        map=published.get((1, "map")),
        fires_caught=against_first[0].fires_caught,
        false_alarms=against_first[0].false_alarms,
        classes=classes,
        leaked_images=leaked,
        runs=compared,
        differs=[key for key in keys if len({own[key] for own in facts if key in own}) > 1],
        against_first=against_first,
        notes=notes,
    )
    return Compared(comparison, runs, shared, scored if scores else [], scores)


def _map_differences(
    runs: Sequence[Scored], names: Sequence[str], classes: Averaged
) -> tuple[list[Score], Mapping[tuple[int, str], Difference]]:
    """COCO's scores, and the differences by a run's place and the figure's key. Both are empty without labels."""
    if not runs or not len(runs[0].labels.boxes):
        return [], {}
    labels = runs[0].labels
    scores = [evaluate(labels.boxes, run.predictions, labels.names, ["coco"], classes=classes)["coco"] for run in runs]
    if np.isnan(scores[0].map):
        return [], {}
    groups = groups_by_content(labels.boxes, runs[0].predictions, runs[0].groups)
    samples = [resampled(run, score, groups) for run, score in zip(runs, scores)]
    differences = {}
    for at in range(1, len(runs)):
        for key in ("map50", "map"):
            a, b = scores[0].figures[key], scores[at].figures[key]
            bounds = interval(samples[at][key] - samples[0][key], b - a)
            differences[at, key] = _difference(a, b, bounds, if_higher=names[at], if_lower=names[0])
    return scores, differences


def _rate_difference(
    shared: Shared, rows: Array, at: int, names: Sequence[str], higher_is_better: bool
) -> Difference | None:
    if not rows.any():
        return None
    first, other = shared.flagged[0][rows], shared.flagged[at][rows]
    winners = (names[at], names[0]) if higher_is_better else (names[0], names[at])
    bounds = paired_share_interval(first, other, shared.groups[rows])
    return _difference(float(first.mean()), float(other.mean()), bounds, *winners)


def _difference(a: float, b: float, bounds: Interval, if_higher: str, if_lower: str) -> Difference:
    """`if_higher` names the better run if b's figure is clearly the higher."""
    low, high = bounds
    if np.isnan(low):
        return Difference(a, b, b - a, None, NO_INTERVAL)
    finding = "no clear difference"
    if low > 0 or high < 0:
        finding = f"{if_higher if low > 0 else if_lower} is better"
    return Difference(a, b, b - a, bounds, finding)


def _facts(metrics: Metrics) -> dict[str, str]:
    """What a run is known to have been made with."""
    model = metrics.model
    thresholds = metrics.operating_point.per_class
    facts = {"model": f"weights {model.sha256[:8]}" if model else "saved predictions"}
    if model:
        known = {"imgsz": model.imgsz, "runtime": model.runtime, "box merging": model.merging, "tiles": model.tiles}
        facts |= {key: str(value) for key, value in known.items() if value is not None}
        facts["lessons taught"] = str(model.lessons)
        facts["second look"] = "yes" if metrics.alarms and metrics.alarms.used == "second_look" else "no"
    facts["thresholds"] = ", ".join(f"{name} {point.threshold:.3f}" for name, point in sorted(thresholds.items())[:4])
    facts["alarm threshold"] = "none" if metrics.rates.threshold is None else f"{metrics.rates.threshold:.3f}"
    return facts
