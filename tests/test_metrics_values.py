import hotcoco
import numpy as np
import pytest
from helpers import CASES, SHARED, load, needs_shared
from references import as_boxes, coco_documents

from pipeline.boxes import Boxes, pairwise_iou
from pipeline.metrics import Evaluator, confusion_matrix, evaluate, operating
from pipeline.metrics.errors import find_mistakes
from pipeline.metrics.intervals import interval, resampled_map, share_interval

PROTOCOLS = ("voc11", "voc", "coco", "area")
A, B, FAR = [0, 0, 10, 10], [20, 0, 30, 10], [50, 50, 60, 60]


def scores_of(cli, folder, **keys):
    result = cli(
        "evaluate", labels=folder / "labels.json", predictions=folder / "predictions.json", report=False, **keys
    )
    return load(result.out / "metrics.json")["protocols"]


@pytest.mark.parametrize(
    ("case", "name", "expected"),
    [
        ("two-images", "dog", [0.454545, 0.416667, 0.422442, 0.395833]),
        ("five-classes", "dog", [0.350649, 0.321429, 0.322489, 0.288095]),
        ("five-classes", "person", [0.545455, 0.5, 0.504950, 0.5]),
        ("five-classes", "teddy", [0.5, 0.5, 0.5, 0.25]),
        ("five-classes", "truck", [1, 1, 1, 1]),
        ("five-classes", "sheep", [None] * 4),
    ],
)
def test_worked_cases(cli, case, name, expected):
    scores = scores_of(cli, CASES / case)
    assert [scores[protocol]["per_class"][name]["ap"] for protocol in PROTOCOLS] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("classes", "expected"), [("labelled", 0.599026), ("all", 0.479221)])
def test_a_class_that_was_only_predicted(cli, classes, expected):
    assert scores_of(cli, CASES / "five-classes", classes=classes)["voc11"]["map"] == pytest.approx(expected, abs=1e-6)


@needs_shared
@pytest.mark.parametrize(("inclusive", "expected"), [(True, 0.245687), (False, 0.225397)])
def test_the_published_survey_case(cli, inclusive, expected):
    scores = scores_of(cli, SHARED / "cases" / "survey-toy", iou=0.3, inclusive_pixels=inclusive)
    assert [scores["voc11"]["map"], scores["voc"]["map"]] == pytest.approx([0.268398, expected], abs=1e-6)


def test_a_recall_of_exactly_three_tenths_counts():
    labels = Boxes([[20 * index, 0, 20 * index + 10, 10] for index in range(10)], [0] * 10)
    assert evaluate(labels, labels[:3], ["fire"])["voc11"].map == pytest.approx(4 / 11)


def test_a_perfect_detector():
    scores = evaluate(Boxes([A], [0]), Boxes([A], [0], [0.9]), ["fire"])
    assert {name: score.map for name, score in scores.items()} == pytest.approx(
        {"voc11": 1, "voc": 1, "area": 1, "coco": 1, "ultralytics": 0.995}
    )


def test_voc_gives_no_second_choice():
    labels, predictions = Boxes([A, [0, 0, 10, 12]], [0, 0]), Boxes([A, A], [0, 0], [0.9, 0.8])
    scores = evaluate(labels, predictions, ["fire"])
    assert (scores["voc"].map, scores["coco"].figures["map50"]) == (0.5, 1)


def test_iou():
    assert pairwise_iou(np.array([A, [3, 3, 3, 3]]), np.array([[5, 0, 15, 10], [3, 3, 3, 3]])).tolist() == [
        [1 / 3, 0],
        [0, 0],
    ]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Boxes([[0, 0, np.nan, 1]], [0]), "NaN"),
        (lambda: Boxes([A], [0], [np.inf]), "infinity"),
        (lambda: Boxes([[5, 5, 2, 2]], [0]), "from_xywh"),
        (lambda: Boxes([A], [0.5]), "whole numbers"),
        (lambda: Boxes([A], [0, 1]), "shape"),
        (lambda: evaluate(Boxes([A], [1]), Boxes(), ["fire"]), "count from 0"),
        (lambda: evaluate(Boxes(), Boxes(), ["fire"], iou=50), "at most 1"),
        (lambda: Evaluator(["fire"], ["pascal"]), "unknown protocol"),
    ],
)
def test_bad_arrays_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_confusion_matrix():
    labels = Boxes([A, B, [0, 30, 9, 39]], [0, 0, 1])
    predictions = Boxes([A, A, B, FAR], [1, 0, 1, 0], [0.9, 0.8, 0.7, 0.6])
    assert confusion_matrix(labels, predictions, 2).tolist() == [[1, 1, 0], [0, 0, 1], [1, 1, 0]]


def test_choosing_thresholds():
    scores = np.array([0.9, 0.8, 0.6, 0.4, 0.4])
    assert operating.best_f1_threshold(scores, np.array([1, 1, 0, 1, 0], bool), 3) == pytest.approx(0.7)
    assert operating.threshold_for_recall(scores, 0.6) == 0.6
    assert operating.threshold_for_false_alarms(scores, 0.4) == pytest.approx(0.600001)
    assert operating.threshold_for_false_alarms(scores, 0) == pytest.approx(0.900001)
    assert share_interval(0, 100) == pytest.approx((0, 0.037), abs=1e-3)


def detector_output(seed, images=60, classes=3):
    random, labels, predictions = np.random.default_rng(seed), [], []
    for image in range(images):
        for _ in range(random.integers(4)):
            xywh, cls = np.append(random.uniform(0, 200, 2), random.uniform(30, 90, 2)), int(random.integers(classes))
            labels.append(
                {"image": image, "cls": cls, "xywh": xywh.tolist(), "crowd": False, "area": xywh[2] * xywh[3]}
            )
            for _ in range(random.integers(4)):
                guess = cls if random.random() < 0.8 else int(random.integers(classes))
                moved = np.abs(xywh + random.normal(0, random.choice([3, 15, 80]), 4))
                predictions.append({"image": image, "cls": guess, "xywh": moved.tolist(), "score": random.random()})
    return labels, predictions


@pytest.mark.parametrize("seed", range(3))
def test_mistakes_equal_hotcocos_tide(seed):
    rows = detector_output(seed)
    truth, results = coco_documents(*rows, 60, 3)
    reference = hotcoco.COCO(truth)
    evaluation = hotcoco.COCOeval(reference, reference.loadRes(results), "bbox")
    evaluation.evaluate()
    theirs = evaluation.tide_errors()
    labels, predictions = map(as_boxes, rows)
    ours = find_mistakes(labels, predictions, evaluate(labels, predictions, "abc", ["coco"])["coco"].matches)
    kinds = ["Cls", "Loc", "Both", "Dupe", "Bkg", "Miss"]
    assert list(ours.counts.values()) == [theirs["counts"][kind] for kind in kinds]
    assert list(ours.costs.values()) == pytest.approx([theirs["delta_ap"][kind] for kind in kinds], abs=1e-9)


def test_a_resample_equals_scoring_the_drawn_images():
    rows = detector_output(0, images=30)
    for row in rows[0][::7]:
        row["crowd"] = True
    labels, predictions = map(as_boxes, rows)
    groups, matches = np.arange(30) // 2, evaluate(labels, predictions, "abc", ["coco"])["coco"].matches
    samples = resampled_map(labels, predictions, matches, groups, resamples=3, seed=5)
    for sample, draws in zip(samples, np.random.default_rng([5, 0]).integers(15, size=(3, 15))):
        images = [image for group in draws for image in np.flatnonzero(groups == group)]
        drawn = (Boxes.stack([side[side.images == image] for image in images]) for side in (labels, predictions))
        assert sample == pytest.approx(evaluate(*drawn, "abc", ["coco"])["coco"].ap.mean(axis=1), abs=1e-12)


def test_intervals_cover_the_true_map_when_groups_stay_together():
    def draw(seed, groups):
        labels, predictions = map(as_boxes, detector_output(seed, images=groups, classes=1))
        frames = [image for image in range(groups) for _ in range(3)]  # three identical frames of each scene
        sides = [
            Boxes.stack([side[rows[image]] for image in frames])
            for side in (labels, predictions)
            for rows in [side.rows_by_image(groups)]
        ]
        return *sides, evaluate(*sides, ["fire"], ["coco"])["coco"], np.array(frames)

    truth, grouped, ungrouped = draw(1000, 6000)[2].figures["map50"], [], []
    for seed in range(100):
        labels, predictions, score, frames = draw(seed, 60)
        for covered, groups in ((grouped, frames), (ungrouped, np.arange(len(frames)))):
            low, high = interval(
                resampled_map(labels, predictions, score.matches, groups, 200)[:, 0], score.figures["map50"]
            )
            covered.append(low <= truth <= high)
    assert 0.88 <= np.mean(grouped) <= 0.99
    assert np.mean(ungrouped) < 0.85
