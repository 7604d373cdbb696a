from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import as_boxes, coco_documents, pycocotools_eval, ultralytics_eval, voc_by_hand

from pipeline.metrics import PROTOCOLS, Evaluator, confusion_matrix, evaluate
from pipeline.metrics.explain import breakdown
from pipeline.metrics.sorting import order_by_score

NAMES, IMAGES = ["c0", "c1", "c2"], 3
COCO_FIGURES = ["map", "map50", "map75", "map_small", "map_medium", "map_large"]
COCO_FIGURES += ["mar1", "mar10", "mar100", "mar_small", "mar_medium", "mar_large"]


@st.composite
def scenes(draw, crowds=False, difficult=False, scales=(1, 8, 16)):
    """Boxes on a coarse grid: duplicates, zero areas, tied scores and IoUs on a threshold are all common."""
    scale = draw(st.sampled_from(scales))
    corner, side = st.sampled_from([0, 0, 1, 2]), st.sampled_from([0, 2, 3, 4, 4, 5, 6, 10])
    xywh = st.tuples(corner, corner, side, side).map(lambda box: tuple(value * scale for value in box))
    place = {"image": st.sampled_from([0, 0, 0, 1, 2]), "cls": st.sampled_from([0, 0, 0, 1, 2]), "xywh": xywh}
    rarely = st.sampled_from([False, False, False, True])
    flags = {"crowd": rarely if crowds else st.just(False), "difficult": rarely if difficult else st.just(False)}
    labels = draw(st.lists(st.fixed_dictionaries(place | flags), max_size=12))
    for row in labels:
        row["area"] = row["xywh"][2] * row["xywh"][3] * draw(st.sampled_from([1, 0.5]))
    score = st.sampled_from([0.25, 0.5, 0.75]) | st.floats(0, 1, width=32)
    return labels, draw(st.lists(st.fixed_dictionaries(place | {"score": score}), max_size=25))


def assert_equals_pycocotools(labels, predictions):
    ours = evaluate(as_boxes(labels), as_boxes(predictions), NAMES, ["coco"])["coco"]
    theirs = pycocotools_eval(*coco_documents(labels, predictions, IMAGES, len(NAMES)))
    figures = np.nan_to_num([ours.figures[key] for key in COCO_FIGURES], nan=-1)
    np.testing.assert_allclose(figures, theirs.stats, rtol=0, atol=1e-12)
    per_class = theirs.eval["precision"][:, :, :, 0, -1].mean(axis=1)
    np.testing.assert_allclose(np.nan_to_num(ours.ap, nan=-1), per_class, rtol=0, atol=1e-12)


@settings(max_examples=300)
@given(scenes(crowds=True, scales=(1, 8, 16, 0.1, 9.7)))
def test_coco_equals_pycocotools(scene):
    assert_equals_pycocotools(*scene)


@pytest.mark.parametrize("seed", range(4))
def test_coco_equals_pycocotools_past_the_detection_limit(seed):
    random = np.random.default_rng(seed)

    def row(**more):
        xywh = (*random.uniform(0, 60, 2).round(1), *random.uniform(20, 130, 2).round(1))
        return {"image": int(random.integers(IMAGES)), "cls": int(random.integers(2)), "xywh": xywh, **more}

    labels = [row(crowd=random.random() < 0.05, area=random.uniform(0, 15000)) for _ in range(200)]
    assert_equals_pycocotools(labels, [row(score=round(random.random(), 2)) for _ in range(900)])


@pytest.mark.slow
@settings(max_examples=300)
@given(scenes(scales=(1, 8, 0.1, 9.7)))
def test_ultralytics_equals_its_own_code(scene):
    labels, predictions = map(as_boxes, scene)
    ours = evaluate(labels, predictions, NAMES, ["ultralytics"])["ultralytics"]
    theirs = ultralytics_eval(labels, predictions, IMAGES)
    assert np.flatnonzero(~np.isnan(ours.ap[0])).tolist() == theirs.classes.tolist()
    np.testing.assert_allclose(ours.ap.T[theirs.classes], theirs.ap, rtol=0, atol=1e-12)
    for key in ("precision", "recall"):
        values = [ours.per_class[NAMES[index]][key] for index in theirs.classes]
        np.testing.assert_allclose(values, getattr(theirs, key), rtol=0, atol=1e-12)


@settings(max_examples=200)
@given(scenes(difficult=True), st.sampled_from([0.1, 0.3, 0.5, 0.75, 1.0]), st.booleans())
def test_voc_protocols_equal_a_plain_loop(scene, iou, inclusive):
    protocols = ["voc11", "voc", "area"]
    ours = evaluate(*map(as_boxes, scene), NAMES, protocols, iou=iou, inclusive_pixels=inclusive)
    for index in range(len(NAMES)):
        expected = voc_by_hand(*scene, index, iou, int(inclusive)) or [np.nan] * 3
        np.testing.assert_allclose([ours[name].ap[0, index] for name in protocols], expected, rtol=0, atol=1e-12)


@given(scenes(crowds=True, difficult=True))
def test_updating_image_by_image_equals_one_call(scene):
    labels, predictions = map(as_boxes, scene)
    evaluator = Evaluator(NAMES)
    for image in range(IMAGES):
        evaluator.update(labels[labels.images == image], predictions[predictions.images == image])
    at_once = evaluate(labels, predictions, NAMES)
    assert {name: score.as_dict() for name, score in evaluator.compute().items()} == {
        name: score.as_dict() for name, score in at_once.items()
    }


@given(scenes(crowds=True, difficult=True))
def test_each_step_of_the_breakdown_is_the_score_with_just_that_change(scene):
    labels, predictions = map(as_boxes, scene)
    sizes = np.full((IMAGES, 2), 40)
    before, after = evaluate(labels, predictions, NAMES), evaluate(labels, predictions.clipped(sizes), NAMES)
    halfway = [replace(PROTOCOLS[name], integration=PROTOCOLS["ultralytics"].integration) for name in ("coco", "voc")]
    rematched = evaluate(labels, predictions.clipped(sizes), NAMES, halfway)
    # These scenes never reach COCO's limit, so that step changes nothing.
    to_coco = [before["ultralytics"], after["ultralytics"], after["ultralytics"], rematched["coco"], after["coco"]]
    at_50 = [score.figures["map50"] for score in to_coco]
    expected = {
        "COCO mAP50-95": [score.map for score in to_coco],
        "COCO mAP50": at_50,
        "VOC mAP": [*at_50[:2], rematched["voc"].map, after["voc"].map, after["voc11"].map],
    }
    found = breakdown(labels, predictions, NAMES, sizes)
    for name, values in expected.items():
        steps = np.array([(step.value, step.delta) for step in found[name]], float)
        np.testing.assert_allclose(steps[:, 0], values, atol=1e-12)
        np.testing.assert_allclose(steps[1:, 1], np.diff(values), atol=1e-12)


@given(scenes())
def test_the_confusion_matrix_counts_every_box_once(scene):
    labels, predictions = map(as_boxes, scene)
    matrix = confusion_matrix(labels, predictions, len(NAMES))
    assert matrix[:-1].sum(axis=1).tolist() == np.bincount(labels.classes, minlength=3).tolist()
    assert matrix[:, :-1].sum(axis=0).tolist() == np.bincount(predictions.classes, minlength=3).tolist()


@given(
    st.lists(st.tuples(st.sampled_from([0, 1, 2**40, 2**61]), st.floats(-1e9, 1e9) | st.floats(0.5, 0.5 + 1e-15))),
)
def test_packed_sort_is_a_stable_sort(rows):
    groups, scores = np.array([row[0] for row in rows], np.int64), np.array([row[1] for row in rows])
    assert order_by_score(groups, scores).tolist() == np.lexsort((-scores, groups)).tolist()
