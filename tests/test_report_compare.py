import shutil

import numpy as np
import pytest
from helpers import CASES, load, write_image
from hypothesis import given
from hypothesis import strategies as st
from scripted import write_model
from staged_site import THRESHOLDS, build_site, scene

import pipeline
from pipeline.data.audit.seen import SeenImages
from pipeline.metrics.intervals import paired_share_interval


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = build_site(tmp_path_factory.mktemp("site"))

    def evaluate(name, **keys):
        keys = {"model": site.model, "data": site.data, "report": False} | keys
        return pipeline.evaluate(**keys, out=site.root / name).out

    site.evaluate = evaluate
    site.plain = evaluate("plain", negatives=site.negatives)
    site.strict = evaluate("strict", negatives=site.negatives, conf=0.85)
    site.small = evaluate("small", imgsz=32)
    return site


def test_two_runs_keep_the_released_keys(cli, site):
    found = load(cli("compare", a=site.small, b=site.plain).out / "compare.json")
    expected = [load(folder / "metrics.json")["protocols"]["coco"]["map"] for folder in (site.small, site.plain)]
    row = found["map"]
    assert [row["a"], row["b"]] == expected and 0 < row["interval"][0] < row["difference"] < row["interval"][1]
    assert (found["a"], found["images"], found["groups"], row["finding"]) == (str(site.small), 40, 40, "b is better")
    # b was also given negatives, which a never saw.
    assert [run["false_alarms"]["total"] for run in found["runs"]] == [10, 10] and "12 of the neg" in found["notes"][0]


@pytest.mark.slow
def test_any_number_of_named_runs(cli, site, page):
    result = cli("compare", runs=f"[{site.plain},{site.strict},{site.small}]", names="[now,<b>strict,small]")
    found = load(result.out / "compare.json")
    strict, small = found["against_first"]
    assert strict["map"]["interval"] == [0, 0] and strict["fires_caught"]["finding"] == "now is better"
    assert small["map"]["finding"] == "now is better" and found["differs"] == ["imgsz", "thresholds"]
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto((result.out / "report.html").as_uri())
    assert "<b>strict minus now" in page.inner_text("body") and page.locator(".pair img").count() >= 2
    assert "Fires that <b>strict loses: 21" in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_rates_are_paired_on_negatives_wherever_they_lie(site, tmp_path):
    moved = shutil.copytree(site.negatives, tmp_path / "moved")
    (moved / "lamp0.png").rename(moved / "z.png")
    write_image(moved / "lamp0.png", scene(999))
    first = site.evaluate("first", data=None, negatives=site.negatives)
    second = site.evaluate("second", data=None, negatives=moved, conf=0.75)
    result = pipeline.compare(runs=[first, second], out=tmp_path / "out")
    assert [(run.false_alarms.count, run.false_alarms.total) for run in result.runs.values()] == [(3, 12), (1, 12)]
    row = result.differences["second"]
    assert row.map is None and row.false_alarms.difference == pytest.approx(-2 / 12)
    assert row.false_alarms.finding == "no clear difference"


def test_images_that_leak_for_any_run_are_left_out(site, tmp_path):
    seen = SeenImages.of_paths([site.data.parent / f"images/test/test-fire{index}.png" for index in range(5)])
    leaky = site.evaluate("leaky", model=write_model(tmp_path / "m", imgsz=160, thresholds=THRESHOLDS, seen=seen))
    found = pipeline.compare(a=site.plain, b=leaky, out=tmp_path / "out").comparison
    metrics = load(leaky / "metrics.json")
    assert found.leaked_images == 5 and [run.fires_caught.total for run in found.runs] == [25, 25]
    assert found.runs[0].map == metrics["leaks"]["protocols_without"]["coco"]["map"]
    assert found.map.b == metrics["protocols"]["coco"]["map"]


def test_classes_all_is_honoured_and_one_image_gives_no_finding(cli):
    files = {name: CASES / "five-classes" / f"{name}.json" for name in ("labels", "predictions")}
    run = cli("evaluate", **files, classes="all", report=False).out
    result = cli("compare", a=run, b=run)
    row = load(result.out / "compare.json")["map50"]
    assert row["a"] == load(run / "metrics.json")["protocols"]["coco"]["map50"] and row["interval"] is None
    assert "no clear difference" not in result.text + (result.out / "report.html").read_text()


def test_runs_on_other_images_are_refused(cli, site, tmp_path):
    assert "different images" in cli("compare", a=site.evaluate("val", split="val"), b=site.plain, code=2).error
    altered = shutil.copytree(site.data.parent, tmp_path / "altered")
    write_image(altered / "images/test/test-quiet0.png", scene(998))
    assert "different images" in cli("compare", a=site.evaluate("altered", data=altered), b=site.plain, code=2).error
    assert "runs=" in cli("compare", runs=site.plain, code=2).error
    assert "names=" in cli("compare", runs=f"{{old:{site.plain},new:{site.small}}}", code=2).error


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=10, max_size=60))
def test_the_paired_interval_is_bonett_and_prices_and_copies_add_no_evidence(pairs):
    first, second = np.array(pairs).T
    total, groups = len(pairs) + 2, np.arange(len(pairs))
    gained, lost = ((second & ~first).sum() + 1) / total, ((first & ~second).sum() + 1) / total
    half = 1.959964 * np.sqrt((gained + lost - (gained - lost) ** 2) / total)
    low, high = paired_share_interval(first, second, groups)
    assert (low, high) == pytest.approx(np.clip([gained - lost - half, gained - lost + half], -1, 1))
    copied = paired_share_interval(*(np.repeat(column, 20) for column in (first, second, groups)))
    assert copied == pytest.approx((low, high))
