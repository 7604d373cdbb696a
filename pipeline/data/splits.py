"""A seeded, class-balanced split that keeps related images together."""

import numpy as np

from pipeline.boxes import Array
from pipeline.data.labelset import SPLITS, UNSPLIT, LabelSet
from pipeline.errors import InputError

SHARES = np.array([0.7, 0.15, 0.15])


def complete_splits(labels: LabelSet, published: Array, groups: Array, seed: int) -> Array:
    """Keep the published splits, and place the images that have none. Without a `val`, one is cut from `train`."""
    splits = _place(labels, published, groups, SHARES, seed)
    if not (splits == "val").any():
        shares = np.array([SHARES[0] + SHARES[2], SHARES[1], 0])
        rows = np.flatnonzero(splits == "train")
        splits[rows] = _place(labels.take(rows), np.full(len(rows), UNSPLIT), groups[rows], shares, seed)
    if not (splits == "train").any() or not (splits == "val").any():
        raise InputError(
            "There aren't enough unrelated images for both training and validation. Add images of other scenes; "
            "or, if the dataset has no train split, give resplit=true."
        )
    return splits


def _place(labels: LabelSet, published: Array, groups: Array, shares: Array, seed: int) -> Array:
    splits, free = published.astype("U5"), published == UNSPLIT
    for split in SPLITS:  # a relative of a published image follows it
        follows = free & np.isin(groups, groups[published == split])
        splits[follows], free = split, free & ~follows
    if not free.any():
        return splits
    has = np.zeros((len(labels), len(labels.names) + 2), bool)  # each class; fire-free; any image
    has[labels.boxes.images, labels.boxes.classes] = True
    has[:, -2], has[:, -1] = ~has.any(axis=1), True
    _, members = np.unique(groups[free], return_inverse=True)
    content = np.zeros((members.max() + 1, has.shape[1]))
    np.add.at(content, members, has[free])
    content /= np.maximum(content.sum(axis=0), 1)

    # The bulkiest groups go first, each to the split that is the least full of what the group holds.
    order = np.random.default_rng(seed).permutation(len(content))
    order = order[np.argsort(-content[order].max(axis=1), kind="stable")]
    filled, chosen = np.zeros((len(shares), has.shape[1])), np.zeros(len(content), int)
    for group in order:
        fullness = (filled + content[group] / 2) @ content[group] / np.maximum(shares, 1e-12)
        chosen[group] = fullness.argmin()
        filled[chosen[group]] += content[group]
    splits[free] = np.array(SPLITS)[chosen[members]]
    return splits
