"""Images that predictions say nothing of.

Most formats can't tell an image with no box from one that was never run, but the pattern of the gaps often can.
"""

from pathlib import Path

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.labelset import LabelSet
from pipeline.data.predictions.reading import Missing, Written
from pipeline.errors import InputError, examples

DENSE, SPARSE = 8, 3  # boxes in an image
FEWEST_ABSENT = 3  # labelled images; fewer make no pattern
NOTED = 0.25  # of the labelled images


def on_covered_images(
    written: Written, labels: LabelSet, boxes: Boxes, missing: Missing | None, path: Path
) -> tuple[LabelSet, Boxes]:
    """What is to be scored. Without `missing`, an image with no prediction has no box, unless the file looks cut."""
    counts = np.bincount(written.images, minlength=len(labels))
    covered = counts > 0
    if written.listed is not None:
        covered[written.listed] = True
    if missing == "empty" or covered.all():
        return labels, boxes
    names = [labels.where(image) for image in np.flatnonzero(~covered)]
    if missing == "skip":
        if not covered.any():
            raise InputError(f"{path} names no image, so missing=skip leaves nothing to score.")
        images = np.flatnonzero(covered)
        return labels.noting("skipped_images", names).take(images), boxes.of_images(images)
    labelled = np.bincount(labels.boxes.images, minlength=len(labels)) > 0
    absent = np.flatnonzero(labelled & ~covered)
    if len(absent) < FEWEST_ABSENT:
        return labels, boxes
    if covered.any() and (pattern := _pattern(counts, covered, labelled, np.argsort(labels.files))):
        raise InputError(
            f"{path} has no prediction for {len(names):,} of {len(labels):,} images ({examples(names, 2)}), {pattern}. "
            "Part of the file looks missing. Run the detector on all of them, or give missing=skip to score only the "
            "others; missing=empty counts them as having no box."
        )
    if len(absent) >= NOTED * labelled.sum():
        labels = labels.noting("unpredicted_images", [labels.where(image) for image in absent])
    return labels, boxes


def _pattern(counts: Array, covered: Array, labelled: Array, by_name: Array) -> str | None:
    """What sets the gaps apart from a detector's misses, if anything. Fire-free images are rightly empty."""
    usual = np.median(counts[covered])
    absent = (labelled & ~covered).sum()
    # A detector that leaves many images empty leaves others nearly so.
    dense = usual >= DENSE and absent >= 4 * (covered & labelled & (counts <= SPARSE)).sum()
    if dense and absent >= 0.35 * labelled.sum():
        return f"though the others have about {usual:.0f} each"
    if any(_is_a_part(covered[order], labelled[order], dense) for order in (slice(None), by_name)):
        return "and they are the first, the last or evenly spaced ones"
    return None


def _is_a_part(covered: Array, labelled: Array, dense: bool) -> bool:
    """Whether the labelled images are well covered in one stretch, or in one shard, and not at all outside it."""
    places = np.flatnonzero(covered)
    step = max(int(np.gcd.reduce(np.diff(places))), 1)
    part = np.zeros(len(covered), bool)
    part[places[0] : places[-1] + 1 : step] = True
    inside, outside = covered[part & labelled], (labelled & ~part).sum()
    if len(inside) < 10:
        return False
    # The more a detector misses inside, the more must be absent outside.
    fewest, share = (6, 0.05) if dense else (10, 0.2)
    if inside.mean() < 0.75:
        fewest, share = 30, 0.4
    return bool(inside.mean() >= 0.4 and outside >= max(fewest, share * labelled.sum()))
