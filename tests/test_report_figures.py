"""What `evaluate` counts: leaks, negatives, thresholds and alarms, and what it hands back."""

import shutil
import subprocess
import sys

import cv2
import msgspec
import numpy as np
import pytest
from helpers import CASES, clean_environment, ffmpeg, lines, load, write, write_image
from scripted import draw, write_model
from staged_site import THRESHOLDS, build_site, scene

import pipeline
from pipeline.data.audit.seen import SeenImages
from pipeline.errors import CheckFailed
from pipeline.evaluation import trial
from pipeline.evaluation.document import Alarms, Metrics, Rates, Share
from pipeline.inference import Detector
from pipeline.inference.model import Model
from pipeline.inference.second_look import Judge
from pipeline.inference.second_look.record import RECORD, Operating, SecondLookRecord
from pipeline.report.verdict import Aims, answer
from pipeline.stored import read_document, write_document


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build_site(tmp_path_factory.mktemp("site"))


@pytest.fixture
def scored(cli, site):
    """Evaluates the site's model on its data without a report, and gives the printed text and metrics.json."""

    def call(**keys):
        result = cli("evaluate", **{"model": site.model, "data": site.data, "report": False} | keys)
        if not result.error:
            result.metrics = load(result.out / "metrics.json")
        return result

    return call


def having_seen(folder, paths):
    return write_model(folder, imgsz=160, thresholds=THRESHOLDS, seen=SeenImages.of_paths(list(paths)))


def with_alarm_threshold(folder, threshold):
    write_model(folder, imgsz=160, thresholds=THRESHOLDS)
    alone = Operating(threshold, 0, 0, 0, 0)
    write_document(folder / RECORD, SecondLookRecord(["fire", "smoke"], "a rule", alone, left_out="It was offline."))
    Model.open(folder).save()
    return folder


def counts(rates):
    return [(rates[key]["count"], rates[key]["total"]) for key in ("fires_caught", "false_alarms")]


def test_the_result_has_the_figures_and_prints_nothing(site, tmp_path, capsys):
    result = pipeline.evaluate(model=site.model, data=site.data, negatives=site.negatives, report=False, out=tmp_path)
    stored = load(tmp_path / "metrics.json")
    assert (result.map50, result.map) == tuple(stored["protocols"]["coco"][key] for key in ("map50", "map"))
    assert (result.fires_caught, result.false_alarms, result.report) == (28 / 30, 4 / 22, None)
    assert read_document(tmp_path / "metrics.json", Metrics) == result.metrics and not capsys.readouterr().out
    assert next(iter(result.figures().items())) == ("coco", result.map)
    with pytest.raises(AttributeError):
        result.metrics.images = 0
    with pytest.raises(CheckFailed, match="below min_map50"):
        type(result).load(tmp_path, min_map50=1).check()


def test_saved_predictions_are_scored_without_a_runtime_or_plots(tmp_path):
    keys = {name: str(CASES / "two-images" / f"{name}.json") for name in ("labels", "predictions")}
    script = f"import pipeline, sys; pipeline.evaluate(**{keys}, report=False, out='out'); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=clean_environment(), capture_output=True)
    loaded = set(done.stdout.decode().split())
    assert "numpy" in loaded and not loaded & {"cv2", "openvino", "onnxruntime", "torch", "matplotlib", "scipy", "av"}


def test_the_headline_and_the_minimum_leave_leaked_images_out(scored, site, tmp_path):
    easiest = [site.data.parent / f"images/test/test-fire{index:x}.png" for index in range(15, 30)]
    result = scored(model=having_seen(tmp_path / "model", easiest))
    leaks, published = result.metrics["leaks"], result.metrics["protocols"]["coco"]["map50"]
    clean = leaks["protocols_without"]["coco"]["map50"]
    assert (leaks["leaked_images"], leaks["remaining_images"]) == (15, 25) and clean < published - 0.01
    assert f"don't leak from training: coco mAP50 {clean:.3f}" in result.text
    assert f"on all 40: coco mAP50 {published:.3f}" in result.text and "caught: 13 of 15" in result.text
    assert counts(result.metrics["operating_point"])[0] == (28, 30)
    between = (clean + published) / 2
    assert "without the 15 leaked" in scored(model=tmp_path / "model", min_map50=between, code=1).error
    scored(min_map50=between)


def test_a_split_that_all_leaks_can_not_be_measured(cli, scored, site, tmp_path):
    model = having_seen(tmp_path / "model", site.data.parent.glob("images/test/*"))
    result = cli("evaluate", model=model, data=site.data, min_map=0.1, code=1)
    assert "can't be measured" in result.error and "mAP can't be measured: 40 of the 40 test images" in result.text
    assert "can&#39;t be measured</b>" in (result.out / "report.html").read_text()
    assert load(result.out / "metrics.json")["protocols"]["coco"]["map"] > 0.9
    split = cli(*next(line.split()[1:] for line in result.text.splitlines() if "firesight prepare" in line))
    assert not load(split.out / "audit.json")["leaks"]


def test_the_interval_does_not_depend_on_the_images_names_or_order(site, tmp_path):
    from pipeline.evaluation.resampling import intervals
    from pipeline.evaluation.scored import Scored
    from pipeline.metrics import evaluate

    pipeline.evaluate(model=site.model, data=site.data, report=False, out=tmp_path)
    first = Scored.load(tmp_path)
    second = first.of_images(np.random.default_rng(0).permutation(40))
    second = msgspec.structs.replace(second, groups=1000 - second.groups)
    found = [
        intervals(one, evaluate(one.labels.boxes, one.predictions, one.labels.names, "coco")["coco"])
        for one in (first, second)
    ]
    assert found[0].map50 == pytest.approx(found[1].map50, abs=1e-12) and found[0].map50[0] < found[0].map50[1]


@pytest.mark.parametrize("rule", [{"target_recall": 0.6}, {"false_alarm_budget": 0}])
def test_thresholds_are_chosen_on_val_and_used_by_detect(cli, scored, site, rule):
    on_test = scored(**rule)
    chosen = on_test.metrics["thresholds"]
    on_val = scored(model=on_test.out, split="val").metrics
    assert chosen == on_val["thresholds"] and chosen["chosen_on"] == "val" and chosen["per_class"] != THRESHOLDS
    caught, false = counts(on_val["operating_point"])
    assert (caught[0], false[0]) == ((18, 0) if "target_recall" in rule else (23, 0))
    assert Detector(on_test.out).thresholds.tolist() == list(chosen["per_class"].values())
    found = cli("detect", model=on_test.out, source=site.data.parent / "images/test", save=False).out
    images = on_test.metrics["operating_point"]["images"]
    assert sum(bool(line["boxes"]) for line in lines(found / "predictions.jsonl")) == images["tp"] + images["fp"]


def test_negatives_count_the_same_with_a_model_or_saved_predictions(cli, scored, site):
    direct = scored(negatives=site.negatives, conf=0.65)
    skies = cli("detect", model=site.model, source=site.negatives, conf=0.001, save=False).out
    saved = scored(model=None, data=None, labels=site.data, predictions=direct.out, negatives=skies, conf=0.65)
    assert direct.metrics["operating_point"] == saved.metrics["operating_point"]
    assert direct.metrics["operating_point"]["false_alarms_by_source"]["negatives"]["count"] == 2
    refused = scored(model=None, predictions=direct.out, negatives=site.negatives, code=2)
    assert "predictions.jsonl that detect wrote" in refused.error


def test_negatives_alone_and_with_a_video(scored, site, tmp_path):
    for index in range(4):
        write_image(tmp_path / f"frames/{index}.png", draw(scene(400 + index), (9, 9, 70, 70), "smoke", 0.8))
    ffmpeg("-framerate", 1, "-i", tmp_path / "frames/%d.png", "-pix_fmt", "yuv420p", tmp_path / "steam.mp4")
    result = scored(data=None, negatives=f"[{site.negatives},{tmp_path / 'steam.mp4'}]")
    point = result.metrics["operating_point"]
    assert (point["false_alarms"]["count"], point["false_alarms"]["total"], point["fires_caught"]) == (7, 16, None)
    assert result.metrics["images"] == 0 and "only false alarms are measured" in result.text
    assert "Give data=" in scored(data=None, negatives=site.negatives, false_alarm_budget=0.1, code=2).error


def test_seen_and_damaged_negatives_are_named_and_left_out(scored, site, tmp_path):
    model = having_seen(tmp_path / "model", [site.negatives / "lamp0.png"])
    folder = shutil.copytree(site.negatives, tmp_path / "negatives")
    write(folder / "cut.jpg", cv2.imencode(".jpg", scene(500))[1].tobytes()[:1500])
    result = scored(model=model, negatives=folder)
    assert "left out: lamp0.png" in result.text and "cut.jpg" in result.text
    assert result.metrics["operating_point"]["false_alarms_by_source"]["negatives"]["total"] == 11
    assert "trained on 1 of the negatives" in scored(model=model, negatives=folder / "lamp0.png", code=2).error
    kept = scored(model=model, negatives=folder / "lamp0.png", leaks=False)
    assert kept.metrics["operating_point"]["false_alarms_by_source"]["negatives"]["count"] == 1
    assert "the rate holds only there" in kept.text


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"table": "cat"}, "no class 'cat'"),
        ({"fire_classes": "flames"}, "no class 'flames'"),
        ({"class_conf": "{cat:0.5}"}, "no class 'cat'"),
        ({"negatives": "nowhere"}, "nowhere"),
        ({"alarm_threshold": 0.5}, "Give conf="),
        ({"box_format": "xyxy"}, "not model="),
    ],
)
def test_a_bad_key_is_refused_before_the_model_runs(scored, monkeypatch, keys, cause):
    monkeypatch.setattr(trial, "predict", pytest.fail)
    assert cause in scored(**keys, code=2).error


def test_a_budget_without_fire_free_val_images_is_refused_before_the_model_runs(scored, site, tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "predict", pytest.fail)
    data = shutil.copytree(site.data.parent, tmp_path / "data")
    for path in (*data.glob("*/val/*quiet*"), *data.glob("*/val/glow*")):
        path.unlink()
    assert "fire-free images in val" in scored(data=data, false_alarm_budget=0.1, code=2).error


def test_images_are_flagged_at_the_alarm_threshold_and_boxes_at_their_own(cli, scored, site, tmp_path):
    result = scored(model=with_alarm_threshold(tmp_path / "model", 0.25), negatives=site.negatives)
    alarms, plain = result.metrics["alarms"], scored(negatives=site.negatives).metrics
    assert (alarms["used"], alarms["left_out"]) == ("detector", "It was offline.") and "It was offline." in result.text
    assert counts(result.metrics["operating_point"]) == counts(alarms["ways"]["detector"]) == [(29, 30), (4, 22)]
    assert counts(alarms["ways"]["boxes"]) == counts(plain["operating_point"]) == [(28, 30), (4, 22)]
    assert result.metrics["operating_point"]["per_class"] == plain["operating_point"]["per_class"]

    for keys in ({"alarm_threshold": 0.75}, {"false_alarm_budget": 0}):
        changed = scored(model=tmp_path / "model", negatives=site.negatives, **keys)
        stored = scored(model=changed.out, negatives=site.negatives).metrics
        assert stored["alarms"] == changed.metrics["alarms"] != alarms
        threshold = Judge(Model.open(changed.out), np.ones(2, bool)).threshold
        assert threshold == pytest.approx(keys.get("alarm_threshold", 0.62), abs=0.005)


def test_alarms_are_reported_with_the_second_look_and_without(cli, site, tmp_path, monkeypatch):
    """A stand-in for the encoder, which rejects whatever lies at the lamps' place."""
    model = with_alarm_threshold(tmp_path / "model", 0.45)
    alone = Judge.verdict

    def verdict(judge, frame, boxes):
        vetoed = judge.looks & (boxes.xyxy == (20, 20, 60, 60)).all(axis=1)
        return alone(judge.without_look(), None, boxes[~vetoed])

    monkeypatch.setattr(Judge, "_open", lambda judge, *_: setattr(judge, "_look", "an encoder"))
    monkeypatch.setattr(Judge, "verdict", verdict)
    result = cli("evaluate", model=model, data=site.data, negatives=site.negatives)
    metrics = load(result.out / "metrics.json")
    ways = metrics["alarms"]["ways"]
    assert counts(ways["second_look"]) == counts(metrics["operating_point"]) == [(28, 30), (1, 22)]
    assert counts(ways["detector"]) == [(28, 30), (4, 22)] and "and false alarms 4 of 22" in result.text
    curves = (result.out / "plots/alarms.csv").read_text()
    assert "with the second look," in curves and "detector alone," in curves
    assert "lamp0.png,0.0,tn,negatives,false,0.6,fp," in (result.out / "tables/images.csv").read_text()
    assert "alarm_threshold=0.5" in (result.out / "report.html").read_text()


def test_tiles_find_a_distant_fire(scored, tmp_path):
    frame = draw(cv2.resize(scene(1), (1280, 1024)), (604, 404, 616, 416))
    write_image(tmp_path / "far/images/test/far.png", frame)
    write(tmp_path / "far/labels/test/far.txt", f"0 {610 / 1280} {410 / 1024} {12 / 1280} {12 / 1024}")
    data = write(tmp_path / "far/data.yaml", "test: images/test\nnames: [fire, smoke]")
    found = [scored(data=data, tiles=tiles).metrics for tiles in (False, True)]
    assert [one["operating_point"]["fires_caught"]["count"] for one in found] == [0, 1]


@pytest.mark.parametrize(
    ("caught", "false", "start"),
    [
        ((98, 100), (1, 300), "Yes"),
        ((98, 100), (0, 9), "Perhaps"),
        ((80, 100), (1, 300), "Not yet"),
        ((98, 100), (9, 100), "Not yet"),
    ],
)
def test_the_answer_follows_the_rates_and_their_intervals(scored, caught, false, start):
    metrics = read_document(scored().out / "metrics.json", Metrics)
    shares = (Share.of(np.arange(total) < count) for count, total in (caught, false))
    metrics = msgspec.structs.replace(metrics, alarms=Alarms("boxes", {"boxes": Rates(None, *shares, None)}, None))
    assert answer(metrics, Aims(), None).text.startswith(start)
