import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.boxes import Boxes
from pipeline.data.labelset import LabelSet
from pipeline.data.splits import complete_splits, draws_of


def split(classes, groups, seed=0, published=""):
    """Image N has the same name and bytes in every call. Class 2 is fire-free."""
    count, boxed = len(groups), np.flatnonzero(classes < 2)
    files = [f"{image:05}.jpg" for image in range(count)]
    digests = np.frombuffer(b"".join(hashlib.sha256(name.encode()).digest() for name in files), "V32")
    boxes = Boxes([[0, 0, 5, 5]] * len(boxed), classes[boxed], images=boxed)
    labels = LabelSet(files, [None] * count, np.full((count, 2), 10), ["a", "b"], boxes)
    draws = draws_of(files, np.zeros(count), digests, groups, seed)
    return complete_splits(labels, np.full(count, published), groups, draws)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(1, 4)), min_size=40, max_size=80), st.integers(0, 9))
def test_a_split_keeps_groups_whole_and_classes_in_proportion(scenes, seed):
    kinds, sizes = np.array(scenes).T
    classes, groups = np.repeat(kinds, sizes), np.repeat(np.arange(len(scenes)), sizes)
    splits = split(classes, groups, seed)
    assert all(len(set(splits[groups == group])) == 1 for group in set(groups))
    for kind in (0, 1):
        count = (classes == kind).sum()
        assert (splits[classes == kind] == "train").sum() == pytest.approx(0.7 * count, abs=3 + 0.05 * count)


@pytest.mark.parametrize("published", ["", "train"])
@pytest.mark.parametrize("seed", range(5))
def test_images_stay_in_their_split_as_the_dataset_grows(seed, published):
    random = np.random.default_rng(seed)
    classes, groups = random.choice(3, 1020, p=[0.5, 0.35, 0.15]), random.integers(900, size=1020)
    groups[1010:] = np.arange(1010, 1020)  # ten new scenes, and ten more frames of any
    before, after = (
        split(classes[:1000], groups[:1000], seed, published),
        split(classes, groups, seed, published)[:1000],
    )
    assert not ((before == "train") & (after == "test")).any() and (before != after).sum() <= 5
    assert (before != split(classes[:1000], groups[:1000], seed + 1, published)).sum() > 150


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([30], [30, 0, 0]), ([30, 10], [30, 10, 0]), ([10, 10, 10], [10, 10, 10]), ([70, *[1] * 30], [70, 15, 15])],
)
def test_a_few_videos_fill_as_many_splits_as_they_can(sizes, expected):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    splits = split(np.zeros(len(groups), int), groups)
    assert [(splits == name).sum() for name in ("train", "val", "test")] == pytest.approx(expected, abs=2)
