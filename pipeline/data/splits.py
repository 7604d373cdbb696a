"""A seeded split that keeps related images together, classes in proportion, and images in place as a dataset grows."""

import hashlib
from collections.abc import Sequence

import numpy as np

from pipeline.boxes import Array
from pipeline.data.labelset import SPLITS, UNSPLIT, LabelSet

# Where train and val end, on a line from 0 to 1.
THREE_WAYS, WITHOUT_TEST, OF_NEGATIVES = (0.7, 0.85), (0.85, 1.0), (0.8, 1.0)
LEEWAY, NO_LEEWAY_UP_TO = 0.06, 70  # how far chance may move a cut, as a fraction of the images beyond that count
BULKY = 0.1  # a group with more of the images than this would swamp val or test
FEWEST_NEGATIVES_TO_SPLIT = 5


def draws_of(files: Sequence[str], origins: Array, digests: Array, groups: Array, seed: int) -> Array:
    """(images,) a number from 0 to 1 for each group, drawn from the bytes of its first image by origin and name.

    No other image plays a part, so a group draws the same number again when the dataset has grown.
    """
    order = np.lexsort((np.array([name.rpartition("/")[2] for name in files]), origins))
    _, first, own = np.unique(groups[order], return_index=True, return_inverse=True)
    hashes = [hashlib.sha256(b"%d %b" % (seed, digest.tobytes())).digest() for digest in digests[order[first]]]
    draws = np.empty(len(files))
    draws[order] = np.array([int.from_bytes(one[:6]) / 2**48 for one in hashes])[own]
    return draws


def complete_splits(labels: LabelSet, published: Array, groups: Array, draws: Array) -> Array:
    """(images,) each one's split. Published ones are kept, and without a `val`, one is cut from `train`."""
    splits = _following(published, groups)
    kinds = _rarest_classes(labels)
    free = np.flatnonzero(splits == UNSPLIT)
    lacking = [split for split in SPLITS if split not in splits]
    splits[free] = _place(kinds[free], groups[free], draws[free], THREE_WAYS, lacking)
    if "val" not in splits:
        rows = np.flatnonzero(splits == "train")
        splits[rows] = _place(kinds[rows], groups[rows], draws[rows], WITHOUT_TEST, ["train", "val"])
    return splits


def with_negatives(splits: Array, groups: Array, draws: Array) -> Array:
    """Places the images that are still UNSPLIT: with their relatives, or else a fifth in val and the rest in train."""
    splits = _following(splits, groups)
    free = np.flatnonzero(splits == UNSPLIT)
    if len(free) < FEWEST_NEGATIVES_TO_SPLIT:
        splits[free] = "train"
    else:
        splits[free] = _place(np.zeros(len(free)), groups[free], draws[free], OF_NEGATIVES, ["train", "val"])
    return splits


def _following(given: Array, groups: Array) -> Array:
    """An image with no split takes that of a relative."""
    splits = given.astype("U5")
    for split in SPLITS:
        splits[(splits == UNSPLIT) & np.isin(groups, groups[given == split])] = split
    return splits


def _rarest_classes(labels: LabelSet) -> Array:
    """(images,) the rank of each image's rarest class, from 0; fire-free images rank last."""
    boxes = labels.boxes
    ranks = np.argsort(np.argsort(np.bincount(boxes.classes, minlength=len(labels.names)), kind="stable"))
    rarest = np.full(len(labels), len(labels.names))
    np.minimum.at(rarest, boxes.images, ranks[boxes.classes])
    return rarest


def _place(kinds: Array, groups: Array, draws: Array, ends: tuple[float, float], needed: Sequence[str]) -> Array:
    """Each kind of image is split by itself. The `needed` splits get a group each, if there are enough groups."""
    _, first, own, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    group_kinds = kinds[first]
    np.minimum.at(group_kinds, own, kinds)
    # Bulky groups come first, and so go to train.
    positions = np.where(sizes > max(BULKY * len(groups), 1), -sizes, 0) + draws[first]
    order = np.argsort(positions)
    chosen = np.zeros(len(sizes), int)
    for kind in np.unique(group_kinds):
        alike = order[group_kinds[order] == kind]
        chosen[alike] = _dealt(positions[alike], sizes[alike], ends)
    for place, split in enumerate(SPLITS):
        fullest = np.bincount(chosen, minlength=1).argmax()
        spare = order[chosen[order] == fullest]
        if split in needed and place not in chosen and len(spare) > 1:
            chosen[spare[-1] if place > fullest else spare[0]] = place
    if "val" in needed and 1 not in chosen:  # training can do without a test split, but not without val
        chosen[chosen == 2] = 1
    return np.array(SPLITS)[chosen[own]]


def _dealt(positions: Array, sizes: Array, ends: tuple[float, float]) -> Array:
    """(groups,) 0, 1 or 2 for groups in order of position. A cut leaves its end only to keep the proportions."""
    before = np.concatenate([[0], np.cumsum(sizes)])
    leeway = LEEWAY * max(before[-1] - NO_LEEWAY_UP_TO, 0)
    cuts = []
    for end in ends:
        due = end * before[-1]
        wanted = np.clip(before[np.searchsorted(positions, end)], due - leeway, due + leeway)
        cuts.append(max(np.abs(before - wanted).argmin(), 1))
    return np.searchsorted(cuts, np.arange(len(sizes)), side="right")
