"""The parts of metrics.json beyond the protocols: leaks, the operating point and intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.evaluation.scored import Scored
from pipeline.machine import cpu_count
from pipeline.metrics import Score, operating
from pipeline.metrics.intervals import interval, resampled_map, share_interval
from pipeline.metrics.matching import Matches

FEWEST_IMAGES = 20  # a score on fewer is noise
FEWEST_GROUPS = 10  # resampling fewer says nothing
RESAMPLES = 1000
BENCHMARK_RECALL = 0.8


def leak_summary(
    scored: Scored, leaked: Array | None, score: Callable[[Boxes, Boxes], dict[str, Score]]
) -> dict[str, Any]:
    if leaked is None:
        return {"checked": False}
    clean = np.flatnonzero(~leaked)
    summary: dict[str, Any] = {"checked": True, "leaked_images": int(leaked.sum()), "remaining_images": len(clean)}
    labels = scored.labels.boxes.of_images(clean) if leaked.any() else Boxes()
    scores = score(labels, scored.predictions.of_images(clean)) if len(clean) >= FEWEST_IMAGES and len(labels) else {}
    return summary | {"protocols_without": {name: one.as_dict() for name, one in scores.items()} or None}


def operating_point(
    scored: Scored, matches: Matches, thresholds: Array, alarming: Array, negatives: tuple[Boxes, int] | None
) -> dict[str, Any]:
    """Boxes at IoU 0.5, and whole images. `negatives` are more fire-free images: their boxes, and how many they are."""
    labels, names = scored.labels, scored.labels.names
    kept = operating.above(scored.predictions, thresholds)
    counts = operating.box_counts(matches, scored.predictions.scores, thresholds[:, None])
    columns = {key: getattr(counts, key)[:, 0].tolist() for key in ("tp", "fp", "fn", "precision", "recall", "f1")}
    burning = operating.images_with(labels.boxes, len(labels), alarming)
    flagged = operating.images_with(kept, len(labels), alarming)
    false_alarms = {"dataset": flagged[~burning]}
    if negatives:
        false_alarms["negatives"] = operating.images_with(
            operating.above(negatives[0], thresholds), negatives[1], alarming
        )
    point = {
        "fire_classes": [name for name, alarms in zip(names, alarming) if alarms],
        "per_class": {
            name: {"threshold": float(thresholds[index])} | {key: column[index] for key, column in columns.items()}
            for index, name in enumerate(names)
        },
        "images": operating.image_counts(burning, flagged),
        "fires_caught": _share(flagged[burning]),
        "false_alarms": _share(np.concatenate(list(false_alarms.values()))),
        "false_alarms_by_source": {source: _share(flags) for source, flags in false_alarms.items()},
        "confusion_matrix": {
            "classes": [*names, "background"],
            "rows_are_labels": operating.confusion_matrix(labels.boxes, kept, len(names)).tolist(),
        },
    }
    if negatives and burning.any():
        top = operating.top_scores(scored.predictions, len(labels), alarming)[burning]
        threshold = operating.threshold_for_recall(top, BENCHMARK_RECALL)
        point["negatives_flagged_at_80_percent_recall"] = _share(
            operating.top_scores(*negatives, alarming) >= threshold
        )
    return point


def _share(flags: Array) -> dict[str, Any] | None:
    count, total = int(flags.sum()), len(flags)
    return (
        {"count": count, "total": total, "share": count / total, "interval": share_interval(count, total)}
        if total
        else None
    )


def resampled(scored: Scored, coco: Score) -> dict[str, Array]:
    """mAP50 and mAP50-95 on each resample."""
    samples = resampled_map(
        scored.labels.boxes, scored.predictions, coco.matches, scored.groups, RESAMPLES, threads=cpu_count()
    )
    if len(np.unique(scored.groups)) < FEWEST_GROUPS:
        samples[:] = np.nan
    # With classes=all, classes that were only predicted add zeros to the mean.
    samples *= (coco.matches.label_counts[0] > 0).sum() / np.isfinite(coco.ap[0]).sum().clip(1)
    return {"map50": samples[:, 0], "map": samples.mean(axis=1)}


def intervals(scored: Scored, coco: Score) -> dict[str, Any]:
    bounds = {
        key: np.clip(interval(values, coco.figures[key]), 0, 1).tolist()
        for key, values in resampled(scored, coco).items()
    }
    bounds = {key: ends for key, ends in bounds.items() if not np.isnan(ends).any()}
    return {**bounds, "resamples": RESAMPLES, "groups": len(np.unique(scored.groups))}
