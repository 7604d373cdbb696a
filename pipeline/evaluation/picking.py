"""Choosing among images without labels: those that a model gets most wrong, and those that it has never seen."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pipeline.data.audit.fingerprints import fingerprint
from pipeline.data.audit.seen import SeenImages
from pipeline.data.classes import fire_classes
from pipeline.errors import InputError, examples
from pipeline.metrics.operating import top_scores

log = logging.getLogger(__name__)


def hardest(paths: Sequence[Path], count: int, model: Path, device: str) -> list[Path]:
    """The `count` fire-free images on which the model is most sure that it sees fire, in their given order."""
    from pipeline.inference import Detector
    from pipeline.inference.predicting import LEAST_CONFIDENCE, predict

    detector = Detector(model, conf=LEAST_CONFIDENCE, device=device)
    alarming = fire_classes(detector.names, strict=False, quiet=True)
    scores = top_scores(predict(detector, paths, "Negatives"), len(paths), alarming)
    chosen = np.argsort(-scores, kind="stable")[:count]
    log.info(
        "Picked the %d hardest of %d negatives, down to %.3f.", len(chosen), len(paths), max(scores[chosen[-1]], 0)
    )
    return [paths[index] for index in sorted(chosen)]


@dataclass(frozen=True)
class Kept:
    paths: list[Path] = field(default_factory=list)
    left_out: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # a sentence on each reason for that


def apart_from(paths: Sequence[Path], others: SeenImages, key: str, what: str) -> Kept:
    """The readable images of `key=` that aren't related to `others`, which `what` names. None at all is an error."""
    if not paths:
        return Kept()
    is_readable = fingerprint(paths).readable
    damaged = [path for path, readable in zip(paths, is_readable) if not readable]
    whole = [path for path, readable in zip(paths, is_readable) if readable]
    is_related = others.has_seen(whole) if whole else np.zeros(0, bool)
    related = [path for path, relation in zip(whole, is_related) if relation]
    kept = [path for path, relation in zip(whole, is_related) if not relation]
    notes = [
        f"Left out {len(dropped)} of the {len(paths)} images in {key}, as {reason}: {examples(dropped)}."
        for dropped, reason in ((damaged, "damaged or cut short"), (related, f"related to {what}"))
        if dropped
    ]
    if not kept:
        raise InputError(f"No image is left in {key}. {' '.join(notes)} Give other images.")
    return Kept(kept, [*damaged, *related], notes)
