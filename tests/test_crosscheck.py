import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import load, write

from pipeline.boxes import Boxes
from pipeline.metrics import evaluate
from pipeline.metrics.agreement import Reported, compare

A, FAR = [0, 0, 100, 100], [200, 200, 300, 300]


def test_the_figures_are_those_of_plain_val(cli, demo, tmp_path):
    data = shutil.copytree(demo.data.parent, tmp_path / "scenes") / "data.yaml"
    result = load(cli("crosscheck", model=demo.weights, data=data, split="val").out / "crosscheck.json")
    from ultralytics import YOLO  # by now set up to stay offline

    model, saving = YOLO(shutil.copy(demo.weights, tmp_path)), {"save_json": True, "save_txt": True, "save_conf": True}
    plain = model.val(data=str(data), plots=False, project=str(tmp_path), **saving).box
    # Its saved boxes are clipped and rounded.
    for saved in ("predictions.json", "labels"):
        out = cli("evaluate", labels=data, split="val", predictions=tmp_path / "val" / saved, report=False).out
        assert load(out / "metrics.json")["protocols"]["coco"]["map"] == pytest.approx(
            result["walk"]["COCO mAP50-95"][-1]["value"], abs=1e-3
        )
    assert result["agrees"] and result["max_abs_diff"] < 1e-9
    ours = [result["figures"][key]["firesight"] for key in ("map50", "map", "precision", "recall")]
    assert ours == pytest.approx([plain.map50, plain.map, plain.mp, plain.mr], abs=1e-6)
    assert (
        result["walk"]["COCO mAP50-95"][0]["value"] == pytest.approx(plain.map, abs=1e-6)
        and result["detect"]["map50"] > 0.6
    )
    first, _, merged = result["walk"]["delivered mAP50"]
    assert merged["change"].startswith("box merging")
    assert (first["value"], merged["value"]) == (result["val"]["map50"], result["detect"]["map50"])


def test_classes_join_by_name_not_position(cli, demo, tmp_path):
    for label in (demo.data.parent / "labels" / "test").iterdir():
        write(
            tmp_path / "labels/test" / label.name,
            "\n".join(f"{1 - int(row[0])}{row[1:]}" for row in label.read_text().splitlines()),
        )
        write(
            tmp_path / "images/test" / f"{label.stem}.jpg", (demo.images / f"{label.stem}.jpg").read_bytes() + b"tail"
        )
    data = write(tmp_path / "data.yaml", "test: images/test\nnames: [Smoke, FIRE]")
    result = load(cli("crosscheck", model=demo.model, data=data).out / "crosscheck.json")
    assert result["agrees"] and result["val"] == pytest.approx(load(demo.out / "crosscheck.json")["val"], abs=1e-6)


def shifted_box(found, row):
    xyxy = found.boxes.xyxy.copy()
    xyxy[row] += 12
    return replace(found, boxes=found.boxes.moved_to(xyxy))


def swapped_class(found, row):
    return replace(
        found, boxes=replace(found.boxes, classes=found.boxes.classes ^ (np.arange(len(found.boxes)) == row))
    )


def lost_image(found, row):
    images = np.delete(np.arange(len(found.paths)), found.boxes.images[row])
    boxes, hits = found.boxes.of_images(images), found.hits[found.boxes.images != found.boxes.images[row]]
    paths = [found.paths[image] for image in images]
    return replace(
        found, paths=paths, boxes=boxes, hits=hits, ranking=np.argsort(-boxes.scores), extents=found.extents[images]
    )


@pytest.mark.parametrize("plant", [shifted_box, swapped_class, lost_image])
def test_a_planted_fault_fails(cli, demo, monkeypatch, plant):
    from pipeline.yolo import validation

    real = validation.validate

    def faulty(*arguments):
        found = real(*arguments)
        return plant(found, found.hits.sum(axis=1).argmax())

    monkeypatch.setattr(validation, "validate", faulty)
    result = load(cli("crosscheck", model=demo.model, data=demo.data, code=1).out / "crosscheck.json")
    assert not result["agrees"] and result["max_abs_diff"] > 1e-6 and result["faults"]


def reported(labels, as_they_saw, hits, ranking):
    score = evaluate(labels, as_they_saw, ["fire"], ["ultralytics"])["ultralytics"]
    figures = {key: score.figures[key] for key in ("map50", "map", "precision", "recall")}
    return Reported(figures, {0: score.ap[:, 0]}, np.array(hits), np.array(ranking), np.array([640]))


def test_a_tie_is_shown_as_the_cause():
    labels, boxes = Boxes([A], [0]), Boxes([A, FAR], [0, 0], [0.5, 0.5])
    result = compare(
        labels, boxes, ["fire"], ["a.jpg"], reported(labels, boxes[::-1], [[True] * 10, [False] * 10], [1, 0])
    )
    assert result.agrees and result.max_abs_diff_before_explanations > 0.4 and result.tolerance == 1e-6
    assert [(item.cause, item.score) for item in result.explanations] == [
        ("equal scores, ranked in another order", 0.5)
    ]
    untied = replace(boxes, scores=[0.5001, 0.5])
    assert not compare(
        labels, untied, ["fire"], ["a.jpg"], reported(labels, boxes[::-1], [[True] * 10, [False] * 10], [1, 0])
    ).agrees


@pytest.mark.parametrize(("height", "excused"), [(49.99998, True), (49.9, False)])
def test_only_an_iou_within_rounding_is_excused(height, excused):
    labels = Boxes([A], [0])
    theirs = reported(labels, Boxes([[0, 0, 100, 50]], [0], [0.9]), [[True] + [False] * 9], [0])
    result = compare(labels, Boxes([[0, 0, 100, height]], [0], [0.9]), ["fire"], ["a.jpg"], theirs)
    assert result.agrees == excused == bool(result.explanations) != bool(result.faults)
