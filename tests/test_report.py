import csv
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import CASES, lines, load, write, write_image
from references import coco_documents
from test_metrics_values import detector_output

from pipeline.data.scenes import film
from pipeline.inference import Detector

HOSTILE = ["<script>alert(1)</script>", "=1+1", r"$\frac{a$", "_hidden", '"><img src=x onerror=alert(1)>', "火\x1b[31m"]


def test_the_report_stands_alone_and_its_slider_counts(demo, page, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto((alone := write(tmp_path / "report.html", (demo.out / "report.html").read_bytes())).as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert page.locator("h2").all_inner_texts() == ["Protocols", "Curves", "What costs the most", "How it was made"]
    assert page.evaluate("document.images.length > 7 && [...document.images].every(image => image.naturalWidth)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    document = load(demo.out / "metrics.json")
    low, high = document["intervals"]["map"]
    assert low < document["protocols"]["coco"]["map"] < high and f"{low:.3f} to {high:.3f}" in page.inner_text(
        "#verdict"
    )
    assert "cross-check agrees" in page.inner_text(".checks")

    stored = np.concatenate([line["scores"] for line in lines(demo.out / "predictions.jsonl")])
    for percent in (2, 50, 93):
        page.fill("#threshold", str(percent))
        tp, fp, fn = (int(page.inner_text(f"#{key}")) for key in ("tp", "fp", "fn"))
        assert (tp + fp, tp + fn) == ((stored >= percent / 100).sum(), document["labels"])
    assert page.pdf().startswith(b"%PDF")
    plots = {path.name for path in (demo.out / "plots").iterdir()}
    assert {
        f"{name}.{kind}" for name in ("pr_curve", "confusion_matrix", "training_curves") for kind in ("png", "svg")
    } <= plots


def test_hostile_names_stay_text_among_eighty_classes(cli, tmp_path, page):
    rows = detector_output(0, images=400, classes=80)
    for side in rows:
        for row in side[::3]:
            row["cls"] %= len(HOSTILE)
    truth, results = coco_documents(*rows, 400, 80)
    for category, name in zip(truth["categories"], HOSTILE):
        category["name"] = name
    for image in truth["images"]:
        image["file_name"] = f"=<img src=x onerror=alert({image['id']})>.jpg"
    result = cli(
        "evaluate",
        labels=write(tmp_path / "l.json", truth),
        predictions=write(tmp_path / "p.json", results),
        table="=1+1",
    )
    page.goto((result.out / "report.html").as_uri())
    text = page.inner_text("body")
    assert (
        all(name in text for name in HOSTILE[:5])
        and "onerror=alert" in text
        and page.locator("img[src=x]").count() == 0
    )
    assert "\x1b" not in result.text
    for path in result.out.rglob("*.csv"):
        assert not [cell for row in csv.reader(path.read_text().splitlines()) for cell in row if cell.startswith("=")]
    texts = " ".join("".join(ElementTree.parse(path).getroot().itertext()) for path in result.out.glob("plots/*.svg"))
    assert HOSTILE[2] in texts and HOSTILE[3] in (result.out / "plots/pr_curve.svg").read_text()


def test_unmeasured_false_alarms_are_called_so(cli):
    case = CASES / "two-images"
    out = cli("evaluate", labels=case / "labels.json", predictions=case / "predictions.json").out
    assert "False alarms are unmeasured" in (out / "report.html").read_text()
    assert "map" not in load(out / "metrics.json")["intervals"]


@pytest.mark.parametrize("rule", [{"target_recall": 0.6}, {"false_alarm_budget": 0}])
def test_thresholds_are_chosen_on_val_and_used_by_detect(cli, demo, rule):
    keys = {"model": demo.model, "data": demo.data, "report": False}
    on_test = cli("evaluate", **keys, **rule).out
    chosen = load(on_test / "metrics.json")["thresholds"]
    on_val = load(cli("evaluate", **keys | {"model": on_test}, split="val").out / "metrics.json")
    assert (
        chosen == on_val["thresholds"] != load(demo.model / "model.json")["thresholds"] and chosen["chosen_on"] == "val"
    )
    point = on_val["operating_point"]
    assert (
        0.6 <= point["fires_caught"]["share"] < 0.7 if "target_recall" in rule else point["false_alarms"]["count"] == 0
    )
    assert Detector(on_test).thresholds.tolist() == list(chosen["per_class"].values())
    flagged = sum(
        bool(line["boxes"])
        for line in lines(cli("detect", model=on_test, source=demo.images, save=False).out / "predictions.jsonl")
    )
    counts = load(on_test / "metrics.json")["operating_point"]["images"]
    assert flagged == counts["tp"] + counts["fp"]


def test_negatives_count_as_false_alarms_with_a_model_or_saved_predictions(cli, demo, tmp_path):
    quiet, *_, burning = film(4, 128, 96, 0)
    write_image(tmp_path / "skies" / "a.jpg", quiet)
    write_image(tmp_path / "skies" / "b.jpg", burning)
    direct = load(
        cli("evaluate", model=demo.model, data=demo.data, negatives=tmp_path / "skies", conf=0.5, report=False).out
        / "metrics.json"
    )
    found, skies = (
        cli("detect", model=demo.model, source=source, conf=0.001, save=False).out
        for source in (demo.images, tmp_path / "skies")
    )
    saved = load(
        cli("evaluate", labels=demo.data, predictions=found, negatives=skies, conf=0.5, report=False).out
        / "metrics.json"
    )
    assert direct["operating_point"] == saved["operating_point"]
    assert direct["protocols"]["coco"]["map"] == pytest.approx(saved["protocols"]["coco"]["map"], abs=1e-3)
    assert direct["operating_point"]["false_alarms_by_source"]["negatives"]["share"] == 0.5


def test_compare(cli, demo, page, tmp_path):
    worse = cli("evaluate", model=demo.model, data=demo.data, imgsz=64, report=False).out
    out = cli("compare", a=worse, b=demo.out).out
    row = load(out / "compare.json")["map"]
    expected = [load(folder / "metrics.json")["protocols"]["coco"]["map"] for folder in (worse, demo.out)]
    assert [row["a"], row["b"]] == expected and 0 < row["interval"][0] < row["difference"] < row["interval"][1]
    page.goto((out / "report.html").as_uri())
    assert "b is better" in page.inner_text(".cards") and page.locator(".pair img").count() >= 2
    assert load(cli("compare", a=worse, b=worse).out / "compare.json")["map"]["interval"] == [0, 0]

    other_split = cli("evaluate", model=demo.model, data=demo.data, split="val", report=False).out
    assert "different images" in cli("compare", a=other_split, b=demo.out, code=2).error
    altered = shutil.copytree(demo.data.parent, tmp_path / "altered")
    write_image(altered / "images/test/test0000.jpg", np.zeros((256, 256, 3), np.uint8))
    same_names = cli("evaluate", model=demo.model, data=altered, report=False).out
    assert "different images" in cli("compare", a=same_names, b=demo.out, code=2).error


def test_a_model_knows_its_own_training_images_in_another_split(cli, demo, tmp_path):
    scenes = demo.data.parent
    data = write(
        tmp_path / "data.yaml", {"test": [str(demo.images), str(scenes / "images/train")], "names": ["fire", "smoke"]}
    )
    leaks = load(cli("evaluate", model=demo.model, data=data, report=False).out / "metrics.json")["leaks"]
    assert (leaks["leaked_images"], leaks["remaining_images"]) == (640, 106)
    assert leaks["protocols_without"] == load(demo.out / "metrics.json")["protocols"]
    result = cli("evaluate", model=demo.model, data=demo.data, negatives=scenes / "images/train", code=2)
    assert "trained on 640 of the negatives" in result.error
