"""Predictions in another convention are refused with the keys that read them right. Bad ones get their score."""

import json
import re
from dataclasses import fields, replace

import numpy as np
import pytest
from helpers import load, write
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import metrics
from pipeline.boxes import Boxes
from pipeline.config.keys import PredictionKeys
from pipeline.data import json_text
from pipeline.data.labelset import LabelSet
from pipeline.data.predictions.joining import read_and_join
from pipeline.data.predictions.reading import Reading
from pipeline.errors import InputError

NAMES = ["fire", "smoke", "ember"]
SIZES = np.array([(800, 600), (1280, 720), (600, 900)])


def random_boxes(random, sizes):
    sides = random.uniform(0.08, 0.6, sizes.shape) * sizes
    starts = random.random(sizes.shape) * (sizes - sides)
    return np.hstack([starts, starts + sides])


def scene(seed=0, count=60, found=0.7, error=0.08, strays=10, confused=0.1, sizes=SIZES):
    """Labels, and the boxes of a detector that finds some of them, roughly, among stray boxes."""
    random = np.random.default_rng(seed)
    sizes = sizes[random.integers(len(sizes), size=count)]
    images = np.repeat(np.arange(count), random.integers(4, size=count) + (np.arange(count) == 0))
    truth = Boxes(random_boxes(random, sizes[images]), random.integers(3, size=len(images)), images=images)
    files, ids = [f"im{image:03}.jpg" for image in range(count)], list(range(1, count + 1))
    labels = LabelSet(files, [None] * count, sizes, NAMES, truth, image_ids=ids, class_ids=[1, 2, 3])

    hits = truth[random.random(len(truth)) < found]
    moved = hits.xyxy + random.normal(0, error, (len(hits), 4)) * np.tile(hits.xyxy[:, 2:] - hits.xyxy[:, :2], 2)
    classes = np.where(random.random(len(hits)) < confused, random.integers(3, size=len(hits)), hits.classes)
    near = Boxes(
        np.sort(moved.reshape(-1, 2, 2), axis=1).reshape(-1, 4), classes, random.random(len(hits)), hits.images
    )
    images = np.repeat(np.arange(count), random.poisson(strays, count))
    scores = random.random(len(images)) ** 4 / 2
    stray = Boxes(random_boxes(random, sizes[images]), random.integers(3, size=len(images)), scores, images)
    boxes = Boxes.concatenate([near, stray]).clipped(sizes)
    return labels, boxes[np.argsort(boxes.images, kind="stable")]


def in_frame(xyxy, sizes, frame):
    longer = sizes.max(axis=1, keepdims=True)
    gain, padding = {
        "pixels": (np.ones((1, 2)), np.zeros((1, 2))),
        "normalised": (1 / sizes, np.zeros((1, 2))),
        "stretched:640": (640 / sizes, np.zeros((1, 2))),
        "stretched:700x500": ((700, 500) / sizes, np.zeros((1, 2))),
        "scaled:1024": (1024 / longer * (1, 1), np.zeros((1, 2))),
        "letterboxed:640": (640 / longer * (1, 1), (640 - sizes * 640 / longer) / 2),
    }[frame]
    return xyxy * np.tile(gain, 2) + np.tile(padding, 2)


def in_format(xyxy, box_format):
    x1, y1, x2, y2 = xyxy.T
    columns = {
        "xyxy": (x1, y1, x2, y2),
        "yxyx": (y1, x1, y2, x2),
        "xywh": (x1, y1, x2 - x1, y2 - y1),
        "cxcywh": ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1),
    }
    return np.column_stack(columns[box_format]).tolist()


OWN = {
    "results": ("xywh", "pixels"),
    "document": ("xywh", "pixels"),
    "lines": ("xyxy", "pixels"),
    "text": ("cxcywh", "normalised"),
}


def saved(folder, kind, labels, boxes, box_format=None, frame=None, row="{cls} {box} {score}"):
    numbers = in_format(
        in_frame(boxes.xyxy, labels.sizes[boxes.images], frame or OWN[kind][1]), box_format or OWN[kind][0]
    )
    rows = list(zip(boxes.images.tolist(), boxes.classes.tolist(), numbers, boxes.scores.tolist()))
    results = [
        {"image_id": at + 1, "category_id": cls + 1, "bbox": box, "score": score} for at, cls, box, score in rows
    ]
    by_image = {labels.files[at]: [one for one in rows if one[0] == at] for at in sorted(set(boxes.images.tolist()))}
    if kind == "results":
        return write(folder / "p.json", results)
    if kind == "document":
        images = [{"id": labels.files.index(name) + 1, "file_name": name} for name in by_image]
        categories = [{"id": at + 1, "name": name} for at, name in enumerate(NAMES)]
        return write(folder / "p.json", {"images": images, "categories": categories, "annotations": results})
    if kind == "lines":
        lines = [
            {
                "file": name,
                "boxes": [one[2] for one in own],
                "scores": [one[3] for one in own],
                "classes": [NAMES[one[1]] for one in own],
            }
            for name, own in by_image.items()
        ]
        return write(folder / "p.jsonl", "\n".join(map(json.dumps, lines)))
    for name, own in by_image.items():
        texts = [
            row.format(cls=cls, name=NAMES[cls], box=" ".join(map(str, box)), score=score) for _, cls, box, score in own
        ]
        write(folder / "p" / name.replace(".jpg", ".txt"), "\n".join(texts))
    return folder / "p"


def score(labels, boxes):
    return metrics.evaluate(labels.boxes, boxes, labels.names, ["voc"])["voc"].map


def scored(path, labels, words="", renames=None):
    """With keys as a message gives them."""
    keys = dict.fromkeys((field.name for field in fields(PredictionKeys)), None) | dict(
        word.split("=") for word in words.split()
    )
    keys["class_map"] = keys["class_map"].strip("{}").split(",") if keys["class_map"] else []
    keys["class_offset"] = keys["class_offset"] and int(keys["class_offset"])
    return score(*read_and_join(path, labels, PredictionKeys(**keys).reading, renames or {}))


def advice(path, labels, words="", renames=None):
    """The keys that a refusal offers to read the file right, and those that score it as it is."""
    with pytest.raises(InputError) as refusal:
        scored(path, labels, words, renames)
    return [" ".join(re.findall(r"\w+=\S+", part)) for part in str(refusal.value).split(";")]


@pytest.mark.parametrize("kind", OWN)
@pytest.mark.parametrize(
    ("box_format", "frame"),
    [
        *((box_format, None) for box_format in ("xywh", "xyxy", "cxcywh", "yxyx")),
        *((None, frame) for frame in ("pixels", "normalised", "stretched:640", "stretched:700x500", "scaled:1024")),
        ("xyxy", "letterboxed:640"),
        ("yxyx", "normalised"),
    ],
)
def test_boxes_in_another_convention_are_refused_with_the_keys_that_read_them(tmp_path, kind, box_format, frame):
    labels, boxes = scene()
    path, keys = saved(tmp_path, kind, labels, boxes, box_format, frame), ""
    wrong = {"box_format": box_format != OWN[kind][0] and box_format, "box_frame": frame != OWN[kind][1] and frame}
    if any(wrong.values()):
        keys = advice(path, labels)[0]
        assert keys == " ".join(f"{key}={value}" for key, value in wrong.items() if value)
    assert scored(path, labels, keys) == pytest.approx(score(labels, boxes)) and score(labels, boxes) > 0.3


def test_a_file_can_be_scored_as_it_is(tmp_path):
    labels, boxes = scene()
    path = saved(tmp_path, "results", labels, boxes, "xyxy")
    assert scored(path, labels, advice(path, labels)[1]) < score(labels, boxes) / 2


def test_normalised_boxes_are_known_by_their_size_however_bad_they_are(tmp_path):
    labels, boxes = scene(found=0)
    assert advice(saved(tmp_path, "results", labels, boxes, frame="normalised"), labels)[0] == "box_frame=normalised"


@pytest.mark.parametrize("kind", OWN)
def test_doubled_predictions(tmp_path, kind):
    labels, boxes = scene()
    path = saved(tmp_path, kind, labels, Boxes.concatenate([boxes, boxes]))
    assert advice(path, labels) == ["repeats=drop", "repeats=keep"]
    assert (
        scored(path, labels, "repeats=keep")
        < scored(path, labels, "repeats=drop")
        == pytest.approx(score(labels, boxes))
    )


@pytest.mark.parametrize("kind", OWN)
@pytest.mark.parametrize(
    ("strays", "kept"),
    [(10, np.random.default_rng(0).permutation(60)[:30]), (1, np.arange(30)), (1, np.arange(1, 60, 2))],
)
def test_predictions_for_a_part_of_the_images(tmp_path, kind, strays, kept):
    labels, boxes = scene(strays=strays)
    boxes = boxes[np.isin(boxes.images, kept)]
    path, covered = saved(tmp_path, kind, labels, boxes), np.unique(boxes.images)
    assert "missing=skip" in advice(path, labels)[0]
    assert scored(path, labels, "missing=empty") == pytest.approx(score(labels, boxes))
    assert scored(path, labels, "missing=skip") == pytest.approx(score(labels.take(covered), boxes.of_images(covered)))


def test_many_images_without_a_prediction_are_noted_where_they_may_be_misses(tmp_path):
    labels, boxes = scene(found=0.3, strays=0)
    joined, _ = read_and_join(saved(tmp_path, "results", labels, boxes), labels, Reading(), {})
    assert len(joined.findings["unpredicted_images"]) == len(np.setdiff1d(labels.boxes.images, boxes.images))


@pytest.mark.parametrize("kind", OWN)
@pytest.mark.parametrize("order", [(1, 0, 2), (2, 1, 0), (1, 2, 0)])
def test_classes_in_another_order(tmp_path, kind, order):
    labels, boxes = scene()
    mixed = replace(boxes, classes=np.array(order)[boxes.classes])
    path = saved(tmp_path, kind, labels, mixed)
    right, as_it_is = advice(path, labels)
    assert scored(path, labels, right) == pytest.approx(score(labels, boxes))
    assert scored(path, labels, as_it_is) == pytest.approx(score(labels, mixed))
    assert advice(path, labels, renames={"smoke": None})[0] == right


def test_swapped_classes_that_are_merged_anyway_are_scored(tmp_path):
    labels, boxes = scene()
    path = saved(tmp_path, "results", labels, replace(boxes, classes=np.array([1, 0, 2])[boxes.classes]))
    assert scored(path, labels, renames={"smoke": "fire"}) > 0.3


def test_the_advice_on_shifted_ids_counts_the_offset_already_given(tmp_path):
    labels, boxes = scene()
    path = saved(tmp_path, "results", labels, boxes)
    assert advice(path, labels, "class_offset=1") == ["class_offset=0."]


@pytest.mark.parametrize(
    ("row", "box_format", "frame", "keys"),
    [
        ("{cls} {score} {box}", None, None, "score_column=second"),
        ("{name} {score} {box}", "xywh", "pixels", "score_column=second box_format=xywh box_frame=pixels"),
        ("{cls} {box} {score} 7", None, None, ""),
    ],
)
@pytest.mark.parametrize("detector", [{}, {"count": 1, "found": 1, "error": 0, "strays": 0, "confused": 0}])
def test_text_with_the_confidence_second_or_a_track_id(tmp_path, row, box_format, frame, keys, detector):
    labels, boxes = scene(**detector)
    path = saved(tmp_path, "text", labels, boxes, box_format, frame, row)
    if keys:
        assert advice(path, labels)[0] == keys
    assert scored(path, labels, keys) == pytest.approx(score(labels, boxes))


def test_track_ids_are_not_taken_for_confidences(tmp_path):
    labels, boxes = scene()
    path = saved(tmp_path, "text", labels, replace(boxes, scores=np.arange(len(boxes)) % 9 + 1))
    with pytest.raises(InputError, match="track id"):
        scored(path, labels)


def test_image_ids_that_are_file_stems(tmp_path):
    labels, boxes = scene()
    results = load(saved(tmp_path, "results", labels, boxes))
    named = [row | {"image_id": f"im{row['image_id'] - 1:03}"} for row in results]
    assert scored(write(tmp_path / "named.json", named), labels) == pytest.approx(score(labels, boxes))

    # Every number is both an image's id and the stem of another image.
    numbered = replace(labels, files=[f"{61 - one:04}.jpg" for one in labels.image_ids])
    assert scored(tmp_path / "p.json", numbered) == pytest.approx(score(labels, boxes))
    path = write(tmp_path / "numbered.json", [row | {"image_id": 61 - row["image_id"]} for row in results])
    assert advice(path, numbered)[0] == "image_ids=stem"
    assert scored(path, numbered, "image_ids=stem") == pytest.approx(score(labels, boxes))


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    count=st.sampled_from([1, 2, 5, 20, 100]),
    found=st.sampled_from([0, 0.05, 0.3, 1]),
    error=st.sampled_from([0, 0.1, 0.3, 0.6]),
    strays=st.sampled_from([0, 0.3, 2, 30]),
    confused=st.sampled_from([0, 0.5, 1]),
    square=st.booleans(),
    cut=st.sampled_from([0, 0.25, 0.9]),
)
def test_a_detector_that_is_merely_bad_gets_its_score(tmp_path_factory, square, cut, **detector):
    labels, boxes = scene(sizes=np.array([(416, 416)]) if square else SIZES, **detector)
    boxes = boxes[boxes.scores >= cut]
    path = saved(tmp_path_factory.mktemp("bad"), "results", labels, boxes)
    assert scored(path, labels) == pytest.approx(score(labels, boxes))


@pytest.mark.parametrize(
    "fault",
    [
        lambda boxes, sizes: replace(boxes, classes=np.zeros(len(boxes), int)),
        lambda boxes, sizes: boxes[boxes.classes == 1],
        lambda boxes, sizes: boxes.moved_to(np.hstack([0 * sizes, sizes])),
        lambda boxes, sizes: boxes.moved_to(boxes.xyxy + 60),
        lambda boxes, sizes: boxes.moved_to(boxes.xyxy + np.array([-80, -80, 80, 80])),
        lambda boxes, sizes: Boxes.concatenate([boxes, replace(boxes, scores=boxes.scores / 2)]),
    ],
    ids=["one name for all", "one class only", "whole frames", "off to a side", "too large", "no NMS"],
)
def test_a_detector_with_a_fault_of_its_own_gets_its_score(tmp_path, fault):
    labels, boxes = scene()
    boxes = fault(boxes, labels.sizes[boxes.images])
    assert scored(saved(tmp_path, "results", labels, boxes), labels) == pytest.approx(score(labels, boxes))


@pytest.mark.parametrize("piece", [7, 150, 1000])
@pytest.mark.parametrize("spell", [json.dumps, lambda rows: "\ufeff" + json.dumps(rows, indent=1, sort_keys=True)])
def test_results_read_the_same_in_pieces_of_any_size(tmp_path, monkeypatch, piece, spell):
    labels, boxes = scene(count=8)
    monkeypatch.setattr(json_text, "PIECE_BYTES", piece)
    path = write(tmp_path / "spelled.json", spell(load(saved(tmp_path, "results", labels, boxes))))
    _, read = read_and_join(path, labels, Reading(), {})
    np.testing.assert_allclose(read.xyxy, boxes.xyxy)
    assert (read.scores == boxes.scores).all() and (read.images == boxes.images).all()
