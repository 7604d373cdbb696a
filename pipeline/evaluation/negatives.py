"""The fire-free images on which a model's false alarms are measured."""

from collections.abc import Collection, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from pipeline.data.audit.fingerprints import fingerprint
from pipeline.data.images import video_of
from pipeline.data.names import relative_names
from pipeline.errors import InputError, examples
from pipeline.evaluation.leaks import seen_among
from pipeline.evaluation.scored import Negatives
from pipeline.inference.model import Model
from pipeline.video.negatives import negative_images


def unseen_negatives(
    given: Sequence[Path], model: Model, model_path: Path, leave_out: Collection[Path], keep_seen: bool
) -> tuple[Negatives, list[str]]:
    """Those that the model hasn't learned from, or all with `keep_seen`, and notes. They have no predictions yet."""
    unwanted = set(leave_out)
    paths = [path for path in negative_images(given) if path not in unwanted]
    if not paths:
        return Negatives(), []
    notes = []
    prints = fingerprint(paths)
    if damaged := list(compress(paths, ~prints.readable)):
        if len(damaged) == len(paths):
            raise InputError(f"No negative can be read: {examples(damaged)}. Each is cut short, or not an image.")
        notes.append(f"{len(damaged)} of the negatives can't be read, so they are left out: {examples(damaged)}.")
        paths = list(compress(paths, prints.readable))
        prints = prints[prints.readable]
    seen = seen_among(paths, model.seen, model_path)
    if seen.any() and keep_seen:
        notes.append(f"The model has seen {seen.sum()} of the negatives, or their scene, so the rate holds only there.")
        seen = np.zeros_like(seen)
    elif seen.all():
        raise InputError(
            f"The model was trained on {len(paths)} of the negatives, or taught with them, and that is all there are. "
            "Measure false alarms on unseen images. Other footage of a fixed camera that it learned from counts as "
            "seen; to measure on that, add leaks=false."
        )
    elif seen.any():
        names = examples([path.name for path in compress(paths, seen)])
        notes.append(f"The model has seen {seen.sum()} of the negatives, so they are left out: {names}.")
    elif model.seen is None:
        notes.append("This model has no record of its training images, so it may have seen the negatives.")
    paths = list(compress(paths, ~seen))
    videos = [video_of(path.name) for path in paths]
    if any(videos):
        notes.append(
            "Frames of one video are alike, so the interval of the false alarms is narrower than it should be."
        )
    stills = [path for path, video in zip(paths, videos) if not video]
    names_of_stills = dict(zip(stills, relative_names(stills))) if stills else {}
    last_frames = {video: place for place, video in enumerate(videos)}
    negatives = Negatives(
        files=[names_of_stills.get(path, path.name) for path in paths],
        paths=list(paths),
        digests=[digest.tobytes().hex()[:16] for digest in prints.digests[~seen]],
        groups=[last_frames[video] if video else place for place, video in enumerate(videos)],
    )
    return negatives, notes
