import json

import pytest
from helpers import CASES, load, write, write_image
from test_readers import voc_document

from pipeline.data import json_text

# File, class, corners. Fire is found once in two, after a false box; smoke is found.
TRUTH = [("0001", 0, (40, 32, 60, 48)), ("1", 0, (10, 8, 30, 40)), ("2", 1, (50, 40, 100, 80))]
FOUND = [("1", 0, (40, 32, 60, 48), 0.9), ("0001", 0, (40, 32, 60, 48), 0.8), ("2", 1, (50, 40, 100, 80), 0.01)]
NAMES, STEMS, EXPECTED = ["fire", "smoke"], ["0001", "1", "2"], {"fire": 0.25, "smoke": 1.0}


def yolo_row(cls, box):
    return (
        f"{cls} {(box[0] + box[2]) / 200} {(box[1] + box[3]) / 160} {(box[2] - box[0]) / 100} {(box[3] - box[1]) / 80}"
    )


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def make_labels(root, kind):
    if kind == "coco":
        document = {
            "images": [
                {"id": 7 + at, "file_name": f"{stem}.jpg", "width": 100, "height": 80} for at, stem in enumerate(STEMS)
            ],
            "categories": [{"id": at + 1, "name": name} for at, name in enumerate(NAMES)],
            "annotations": [
                {"image_id": 7 + at, "category_id": cls + 1, "bbox": xywh(box)}
                for at, (_, cls, box) in enumerate(TRUTH)
            ],
        }
        return write(root / "labels.json", document)
    write(root / "classes.txt", "fire\nsmoke")
    for stem, cls, box in TRUTH:
        if kind == "voc":
            write(root / "labels" / "test" / f"{stem}.xml", voc_document(f"{stem}.jpg", box, NAMES[cls]))
        else:
            write(root / "labels" / "test" / f"{stem}.txt", yolo_row(cls, box))
        if kind in ("yolo", "yaml"):
            write_image(root / "images" / "test" / f"{stem}.jpg")
    return write(root / "data.yaml", "test: images/test") if kind == "yaml" else root / "labels" / "test"


def jsonl(root, change=lambda rows: rows):
    rows = [
        {
            "file": f"{stem}.jpg",
            "width": 100,
            "height": 80,
            "boxes": [box],
            "scores": [score],
            "classes": [NAMES[cls].title()],
        }
        for stem, cls, box, score in FOUND
    ]
    return write(root / "p.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, change(rows))))


def results(root, **changes):
    rows = [
        {"image_id": int(stem), "file_name": f"{stem}.jpg", "category_id": cls + 1, "bbox": xywh(box), "score": score}
        | changes
        for stem, cls, box, score in FOUND
    ]
    return write(root / "p.json", [{key: value for key, value in row.items() if value is not None} for row in rows])


def texts(root, scored=True):
    for stem, cls, box, score in FOUND:
        write(root / "p" / f"{stem}.txt", yolo_row(cls, box) + f" {score}" * scored)
    return root / "p"


def evaluated(cli, labels, predictions, **keys):
    return load(cli("evaluate", labels=labels, predictions=predictions, report=False, **keys).out / "metrics.json")


def per_class(document):
    return {name: row["ap"] for name, row in document["protocols"]["voc"]["per_class"].items()}


@pytest.mark.parametrize("predictions", [jsonl, results, texts])
@pytest.mark.parametrize("kind", ["yolo", "yaml", "bare", "coco", "voc"])
def test_every_pair_of_formats_gives_the_same_score(cli, tmp_path, kind, predictions):
    labels = make_labels(tmp_path / "set", kind)
    if (kind, predictions) == ("bare", results):
        assert "sizes are unknown" in cli("evaluate", labels=labels, predictions=results(tmp_path), code=2).error
        return
    document = evaluated(cli, labels, predictions(tmp_path))
    assert per_class(document) == EXPECTED and not document["notes"]
    assert document["protocols"]["coco"]["map_medium"] == (None if (kind, predictions) == ("bare", texts) else 1)


@pytest.mark.parametrize(
    ("kind", "make", "cause"),
    [
        ("yolo", lambda root: results(root, file_name=None), "could be 0001.jpg, 1.jpg"),
        ("coco", lambda root: results(root, file_name=None), "image_id 1 isn't among"),
        ("coco", lambda root: results(root, file_name=None, image_id=7, category_id=0), "off by one"),
        ("coco", lambda root: results(root, file_name="01.jpg"), "01.jpg isn't among"),
        ("coco", lambda root: results(root, score=None), "confidence"),
        ("coco", lambda root: results(root, score=float("nan")), "NaN"),
        ("coco", lambda root: results(root, score="nan"), "NaN"),
        ("coco", lambda root: results(root, bbox=[1, 1, -5, 5]), "negative side"),
        ("coco", lambda root: write(root / "p.json", "[{}]".encode("utf-16")), "UTF-8"),
        ("yolo", lambda root: results(root, file_name="train/1.jpg"), "train/1.jpg isn't among"),
        ("yolo", lambda root: texts(root, scored=False), "save_conf=True"),
        ("yolo", lambda root: jsonl(root, lambda rows: rows[1:]), "no line for 1.jpg"),
        ("yolo", lambda root: jsonl(root, lambda rows: rows + rows[:1]), "both stand for"),
        ("yolo", lambda root: jsonl(root, lambda rows: [row | {"width": 640} for row in rows]), "640x80"),
        ("yolo", lambda root: jsonl(root, lambda rows: [row | {"classes": ["flame"]} for row in rows]), "rename="),
        ("yolo", lambda root: jsonl(root, lambda rows: [row | {"scores": []} for row in rows]), "line 1"),
        ("yolo", lambda root: jsonl(root, lambda rows: [row | {"version": 2} for row in rows]), "Upgrade"),
    ],
)
def test_predictions_that_do_not_fit_name_the_cause(cli, tmp_path, kind, make, cause):
    assert (
        cause in cli("evaluate", labels=make_labels(tmp_path / "set", kind), predictions=make(tmp_path), code=2).error
    )


def test_labels_and_predictions_of_an_image_called_test(cli, tmp_path):
    labels, predictions = make_labels(tmp_path / "set", "bare"), texts(tmp_path)
    for folder in (labels, predictions):
        (folder / "0001.txt").rename(folder / "test.txt")
    assert per_class(evaluated(cli, labels, predictions)) == EXPECTED


def test_equal_names_in_different_folders_stay_apart(cli, tmp_path):
    for folder, row in (("a", "0 0.5 0.5 0.2 0.2"), ("b", "")):
        write_image(tmp_path / "images" / folder / "1.jpg")
        write(tmp_path / "labels" / folder / "1.txt", row)
    for name, ap in (("a/1.txt", 1), ("b/1.txt", 0), ("a_1.txt", 1)):
        write(tmp_path / name[:2].replace("/", "-") / name, "0 0.5 0.5 0.2 0.2 0.9")
        write(tmp_path / name[:2].replace("/", "-") / name.translate(str.maketrans("ab", "ba")), "")
        assert per_class(evaluated(cli, tmp_path / "labels", tmp_path / name[:2].replace("/", "-"))) == {"0": ap}
    bare = write(tmp_path / "p" / "1.txt", "0 0.5 0.5 0.2 0.2 0.9").parent
    assert "could be a/1.jpg, b/1.jpg" in cli("evaluate", labels=tmp_path / "labels", predictions=bare, code=2).error


def test_ids_that_are_off_by_one_but_all_known(cli, tmp_path):
    labels, rows = CASES / "five-classes" / "labels.json", load(CASES / "five-classes" / "predictions.json")
    shifted = write(
        tmp_path / "p.json", [row | {"category_id": row["category_id"] + 1} for row in rows if row["category_id"] < 5]
    )
    assert "off by one" in cli("evaluate", labels=labels, predictions=shifted, code=2).error
    assert per_class(evaluated(cli, labels, shifted, class_offset=-1))["dog"] == pytest.approx(0.321429, abs=1e-6)


def test_long_results_are_read_in_pieces_even_with_nested_objects(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(json_text, "PIECE_BYTES", 10)
    predictions = results(tmp_path, extra=[{"a": "}, {"}, {"b": 2}])
    assert per_class(evaluated(cli, make_labels(tmp_path, "coco"), predictions)) == EXPECTED


def test_no_predictions_score_zero(cli, tmp_path):
    out = cli("evaluate", labels=make_labels(tmp_path, "coco"), predictions=write(tmp_path / "p.json", "[]")).out
    assert per_class(load(out / "metrics.json")) == {"fire": 0, "smoke": 0}


def test_no_labels_are_undefined(cli, tmp_path):
    labels = write(tmp_path / "labels.json", load(make_labels(tmp_path, "coco")) | {"annotations": []})
    document = load(cli("evaluate", labels=labels, predictions=jsonl(tmp_path)).out / "metrics.json")
    assert {protocol["map"] for protocol in document["protocols"].values()} == {None}


def test_counts_at_a_threshold_and_renaming(cli, tmp_path):
    labels = make_labels(tmp_path / "set", "yolo")
    point = evaluated(cli, labels, jsonl(tmp_path), conf=0.5, rename="{smoke:null}")["operating_point"]
    assert point["per_class"] == {
        "fire": {"threshold": 0.5, "tp": 1, "fp": 1, "fn": 1, "precision": 0.5, "recall": 0.5, "f1": 0.5}
    }
    assert point["images"] == {"tp": 2, "fp": 0, "fn": 0, "tn": 1}


def test_the_worked_table_and_the_note_on_cut_predictions(cli):
    case = CASES / "two-images"
    result = cli(
        "evaluate", labels=case / "labels.json", predictions=case / "predictions.json", table="Dog", report=False
    )
    header, *rows = (line.split(",") for line in (result.out / "worked_table.csv").read_text().splitlines())
    assert header == ["rank", "image", "confidence", "iou", "verdict", "tp", "fp", "precision", "recall"]
    assert [row[4:7] + row[8:] for row in rows] == [
        ["TP", "1", "0", "0.25"], ["FP", "1", "1", "0.25"], ["TP", "2", "1", "0.5"], ["FP", "2", "2", "0.5"],
    ]  # fmt: skip
    assert "look cut at confidence" in result.text


def test_ids_as_text_and_flags_as_decimals(cli, tmp_path):
    document, rows = (load(CASES / "two-images" / name) for name in ("labels.json", "predictions.json"))
    document["annotations"] = [row | {"iscrowd": 0.0, "category_id": 1.0} for row in document["annotations"]]
    predictions = write(tmp_path / "p.json", [row | {"image_id": str(row["image_id"])} for row in rows])
    assert per_class(evaluated(cli, write(tmp_path / "l.json", document), predictions)) == {
        "dog": pytest.approx(5 / 12)
    }


@pytest.mark.parametrize("folder", ["test/", "./images/test/", "/on/another/machine/", "C:\\photos\\"])
def test_longer_paths_to_the_same_images(cli, tmp_path, folder):
    predictions = jsonl(tmp_path, lambda rows: [row | {"file": folder + row["file"]} for row in rows])
    assert per_class(evaluated(cli, make_labels(tmp_path / "set", "yolo"), predictions)) == EXPECTED
