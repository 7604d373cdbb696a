"""Box merging: NMS, voting, and the choice among them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.boxes import Boxes, Merging, pairwise_iou
from pipeline.data.labelset import LabelSet
from pipeline.evaluation.calibration import Validation
from pipeline.inference.merging import candidate_thresholds, merge

EVERYTHING = np.zeros(2)


def crowded(seed, count=60):
    rng = np.random.default_rng(seed)
    corners = rng.choice([10, 40], (count, 2)) + rng.normal(0, 4, (count, 2))
    xyxy = np.hstack([corners, corners + rng.uniform(20, 40, (count, 2))])
    return Boxes(xyxy, rng.integers(2, size=count), rng.uniform(0.05, 1, count) ** 3)


def test_voting_by_hand():
    xyxy = [[0, 0, 10, 10], [0, 0, 10, 8], [0, 0, 10, 4], [0, 0, 10, 9], [0, 0, 9, 10]]
    candidates = Boxes(xyxy, [0, 0, 0, 1, 0], [0.8, 0.5, 0.3, 0.6, 0.01])
    boxes = merge(candidates, Merging(0.5, voting=True), np.array([0.7, 0.7]), 300)
    # The others overlap too little, are of another class, or are too weak beside it.
    assert boxes.xyxy[0] == pytest.approx([0, 0, 10, (0.8 * 10 + 0.5 * 0.8 * 8) / (0.8 + 0.5 * 0.8)])
    assert boxes.scores.tolist() == [0.8]


@given(st.integers(0, 1000), st.sampled_from([0.3, 0.5, 0.7]))
def test_nms_is_the_greedy_one(seed, iou):
    candidates, kept = crowded(seed).best_first(), []
    overlaps = pairwise_iou(candidates.xyxy, candidates.xyxy) * (candidates.classes[:, None] == candidates.classes)
    for row in range(len(candidates)):
        if not (overlaps[row, kept] > iou).any():
            kept.append(row)
    assert merge(crowded(seed), Merging(iou), EVERYTHING, 300).xyxy.tolist() == candidates.xyxy[kept].tolist()


@given(st.integers(0, 1000), st.floats(0.01, 0.9), st.floats(0.01, 0.9))
def test_a_box_does_not_move_with_the_threshold(seed, fire, smoke):
    """So what `evaluate` scores at 0.001 is what `detect` delivers."""
    candidates, merging, thresholds = crowded(seed), Merging(0.4, voting=True), np.array([fire, smoke])
    decoded = candidates[candidates.scores >= candidate_thresholds(thresholds, merging)[candidates.classes]]
    scored = merge(candidates, merging, np.full(2, 0.001), 300)
    expected = scored[scored.scores >= thresholds[scored.classes]]
    np.testing.assert_allclose(merge(decoded, merging, thresholds, 300).xyxy, expected.xyxy, atol=1e-4)


def test_a_box_without_area_stays_where_it_is():
    assert merge(Boxes([[5, 5, 5, 9]], [0], [0.9]), Merging(0.5, True), EVERYTHING, 300).xyxy.tolist() == [[5, 5, 5, 9]]


def chosen_for(labels, candidates):
    """Ten images alike."""
    truth = Boxes.stack([Boxes(labels, [0] * len(labels))] * 10)
    val = LabelSet([f"{at}.jpg" for at in range(10)], [None] * 10, np.full((10, 2), 200), ["fire"], truth)
    one = Boxes([box for box, _ in candidates], [0] * len(candidates), [score for _, score in candidates])
    return Validation(val, ["fire"], {}).choose_merging([one] * 10)


def test_val_chooses_voting_where_candidates_scatter_around_the_truth():
    merging, score = chosen_for([[10, 10, 110, 110]], [([4, 10, 104, 110], 0.9), ([17, 10, 117, 110], 0.89)])
    assert merging.voting and score.map == pytest.approx(1)


def test_val_keeps_ultralytics_merging_where_true_boxes_overlap():
    labels = [[0, 0, 100, 100], [25, 0, 125, 100]]
    merging, score = chosen_for(labels, [(labels[0], 0.9), (labels[1], 0.8)])
    assert merging == Merging() and score.map == pytest.approx(1)


def test_val_chooses_a_lower_overlap_where_boxes_nest():
    labels = [[0, 0, 100, 100], [150, 150, 190, 190]]
    merging, score = chosen_for(labels, [(labels[0], 0.9), ([0, 0, 100, 60], 0.8), (labels[1], 0.7)])
    assert merging == Merging(0.5) and score.map50 == pytest.approx(1)
