"""The alarm threshold and the second look, on the scripted detector and an encoder of tints."""

import shutil

import cv2
import numpy as np
import pytest
from helpers import texture
from hypothesis import given
from hypothesis import strategies as st
from scripted import blank, draw, write_model
from tinted import ALARMING, BOX, boxes_in, fitted, pictures, scene, several

from pipeline.boxes import Boxes
from pipeline.errors import InputError
from pipeline.inference.model import Model
from pipeline.inference.second_look import Judge
from pipeline.inference.second_look.classifier import Classifier, Examples, held_out_likeness
from pipeline.inference.second_look.crops import SIDE, crop_around, picture_bounds, window_around
from pipeline.inference.second_look.embedding import Embedder
from pipeline.inference.second_look.fitting import find_for
from pipeline.inference.second_look.record import CLASSIFIER, ENCODER, ENCODER_WEIGHTS, read_record
from pipeline.inference.second_look.threshold import choose_alarm_threshold


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("tinted"))


@pytest.fixture(scope="module")
def judge(model):
    return Judge(model, ALARMING)


def judged(judge, frame):
    return judge.verdict(frame, boxes_in(frame))


def test_a_weak_fire_alarms_and_a_sure_lamp_does_not(judge):
    fire, lamp = scene("fire", 0.2), scene("lamp", 0.95)
    assert judged(judge, fire).flagged
    assert not judged(judge, lamp).flagged
    assert not judged(judge.without_look(), fire).flagged
    assert judged(judge.without_look(), lamp).flagged
    assert judged(judge, blank()).score == 0


def test_the_record_says_what_the_judge_does_on_val(model, judge):
    frames = {path: cv2.imread(str(path)) for path in (model.folder.parent / "val").iterdir()}
    for one, stored in ((judge, judge.record.combined), (judge.without_look(), judge.record.alone)):
        flagged = [path.stem[3:] for path, frame in frames.items() if judged(one, frame).flagged]
        assert (flagged.count("fire"), flagged.count("lamp")) == (stored.caught, stored.false_alarms)
    assert (judge.record.combined.caught, judge.record.combined.false_alarms) == (20, 0)


def test_a_fire_is_found_beside_a_lamp_that_outscores_it(judge):
    frame = scene("fire", 0.4, (220, 150, 270, 200), scene("lamp", 0.95, (20, 20, 80, 80)))
    verdict = judged(judge, frame)
    assert verdict.flagged
    assert boxes_in(frame).xyxy[verdict.box].tolist() == [220, 150, 270, 200]


def test_a_small_box_in_a_4k_frame_is_looked_at_closely(judge):
    box = (3000, 1900, 3040, 1940)
    assert judged(judge, scene("fire", 0.8, box, blank(3840, 2160))).flagged
    assert not judged(judge, scene("lamp", 0.8, box, blank(3840, 2160))).flagged


def test_a_users_conf_is_the_least_that_counts(model, judge):
    strict, keen = judge.with_conf({"Fire": 0.6}), Judge(model, ALARMING, "false", {"fire": 0.12})
    assert strict.candidate_conf == {"fire": 0.6, "smoke": 0.02}
    assert [judged(strict, scene("fire", score)).flagged for score in (0.55, 0.65)] == [False, True]
    assert not judged(strict, scene("lamp", 0.9)).flagged
    assert [judged(keen, scene("lamp", score)).flagged for score in (0.1, 0.14)] == [False, True]
    with pytest.raises(InputError, match="flame"):
        judge.with_conf({"flame": 0.5})


def test_a_model_without_a_record_alarms_at_its_box_thresholds(tmp_path, caplog):
    model = Model.open(write_model(tmp_path, ("fire", "smoke", "person"), thresholds={"fire": 0.5, "smoke": 0.2}))
    judge = Judge(model, [True, True, False], "true")
    assert "no second look" in caplog.text
    assert judge.threshold is None
    assert judge.candidate_conf == {"fire": 0.5, "smoke": 0.2, "person": 0.25}
    boxes = Boxes([BOX] * 3, [2, 0, 1], [0.9, 0.4, 0.3])
    assert not judge.verdict(None, boxes[:2]).flagged
    assert judge.verdict(None, boxes).flagged
    assert judge.verdict(None, boxes).box == 2


def test_a_failing_encoder_lets_the_alarm_out(model, monkeypatch, caplog):
    judge = Judge(model, ALARMING)
    monkeypatch.setattr(Embedder, "_tokens", lambda *_: 1 / 0)
    assert judged(judge, scene("fire")).flagged
    assert judged(judge, scene("lamp")).flagged
    assert caplog.text.count("The second look failed") == 1
    assert judge.same(judge.appearance(scene("lamp"), BOX), judge.appearance(scene("lamp"), BOX))


@pytest.mark.parametrize("name", [ENCODER, ENCODER_WEIGHTS, CLASSIFIER])
def test_a_damaged_second_look_is_named_and_never_silences(model, tmp_path, caplog, name):
    copy = shutil.copytree(model.folder, tmp_path / "copy")
    (copy / name).write_bytes((copy / name).read_bytes()[:-20])
    assert judged(Judge(Model.open(copy), ALARMING), scene("fire")).flagged
    assert name in caplog.text
    with pytest.raises(InputError, match="damaged"):
        Judge(Model.open(copy), ALARMING, "true")


def test_a_mistyped_choice_is_refused(model):
    with pytest.raises(InputError, match="Give auto, true, false"):
        Judge(model, ALARMING, "flase")


def test_a_second_look_that_is_worse_on_val_is_not_used(tmp_path):
    val = pictures(tmp_path / "val", several("lamp", 10, 0.6) + several("fire", 10, 0.2, 0.4), labelled=("lamp",))
    judge = Judge(fitted(tmp_path, val=val), ALARMING)
    assert not judge.looks
    assert "flags 10 fire-free images, and the detector alone 0" in judge.left_out
    assert judged(judge, scene("lamp", 0.7)).flagged


def test_fires_without_labels_are_named_and_not_learned_from(tmp_path):
    train = pictures(tmp_path / "train", several("fire", 36) + several("lamp", 20))
    train = type(train)(train.paths, train.fire[train.fire.images >= 3])
    record = read_record(fitted(tmp_path, train=train))
    assert record.doubted == ["train/00-fire.png", "train/01-fire.png", "train/02-fire.png"]


@pytest.mark.parametrize(
    ("goal", "caught", "false_alarms"), [({"target_recall": 0.9}, 18, 10), ({"false_alarm_budget": 0.2}, 3, 2)]
)
def test_without_an_encoder_the_threshold_still_follows_the_goal(tmp_path, goal, caught, false_alarms):
    judge = Judge(fitted(tmp_path, encoder=find_for("false"), **goal), ALARMING)
    assert "second_look=false" in judge.left_out
    assert not list((tmp_path / "model").glob("*encoder*"))
    assert (judge.record.alone.caught, judge.record.alone.false_alarms) == (caught, false_alarms)
    assert judge.candidate_conf["smoke"] == judge.threshold


def test_the_second_look_follows_a_recall_target(tmp_path):
    record = read_record(fitted(tmp_path, target_recall=0.5))
    assert (record.combined.caught, record.combined.false_alarms, record.kept) == (10, 0, True)


def test_a_second_export_leaves_nothing_of_the_first(model, tmp_path):
    again = fitted(tmp_path, encoder=find_for("false"), source=model.folder)
    assert [path.name for path in again.folder.glob("second_look*")] == ["second_look.json"]


SCORES = st.lists(st.integers(1, 1000).map(lambda number: number / 1000), min_size=1, max_size=30)


@given(SCORES, SCORES, st.floats(0, 1))
def test_a_threshold_keeps_its_promise(fires, fire_free, share):
    scores, burning = np.array(fires + fire_free), np.arange(len(fires + fire_free)) < len(fires)
    assert np.mean(scores[burning] >= choose_alarm_threshold(scores, burning, target_recall=share)) >= share
    assert np.mean(scores[~burning] >= choose_alarm_threshold(scores, burning, false_alarm_budget=share)) <= share


def test_the_default_threshold_lies_in_the_gap_despite_a_wrong_label():
    scores = np.array([*np.linspace(0.5, 0.9, 20), *np.linspace(0, 0.2, 19), 0.85])
    assert 0.25 < choose_alarm_threshold(scores, np.arange(40) < 20) < 0.4


@pytest.mark.parametrize("fire_free", [0, 5])
def test_an_easy_val_does_not_raise_the_thresholds_to_its_own_scores(tmp_path, fire_free):
    val = pictures(tmp_path / "val", several("fire", 10, 0.9, 1) + several("lamp", fire_free, 0, 0))
    judge = Judge(fitted(tmp_path, val=val), ALARMING)
    assert judge.looks
    assert judged(judge, scene("fire", 0.2)).flagged
    assert judged(judge.without_look(), scene("fire", 0.4)).flagged


def test_held_out_likeness_is_that_of_a_refit():
    random = np.random.default_rng(0)
    vectors = random.normal(1, 1, (30, 6))
    examples = Examples(vectors / np.linalg.norm(vectors, axis=1)[:, None], random.random(30), random.uniform(1, 9, 30))
    groups = np.arange(30) % 4 - 1
    likeness = held_out_likeness(examples, groups)
    for group in range(3):
        refit = Classifier.fit(examples[groups != group])
        assert likeness[groups == group] == pytest.approx(refit(examples.vectors[groups == group]))


@given(st.integers(1, 300), st.integers(1, 300), st.lists(st.floats(-0.2, 1.2), min_size=4, max_size=4))
def test_any_box_in_any_frame_has_a_crop_and_is_the_same_as_itself(judge, width, height, corners):
    frame = cv2.resize(texture(0), (width, height))
    box = (np.sort(np.reshape(corners, (2, 2)), axis=0) * (width, height)).ravel()
    assert crop_around(frame, box, picture_bounds(frame)).pixels.shape == (SIDE, SIDE, 3)
    plain = judge.without_look()
    assert plain.same(plain.appearance(frame, box), plain.appearance(frame, box))


def test_black_bars_are_left_out_of_a_crop_but_a_box_is_not():
    frame = np.pad(blank(), ((40, 40), (0, 0), (0, 0)))
    left, top, right, bottom = window_around(np.array([0.0, 45, 300, 270]), picture_bounds(frame))
    assert frame[top:bottom, left:right].min() == 90
    # A dark frame with one lit band in its middle looks as if it had bars.
    assert window_around(np.array([101.0, 5, 104, 20]), picture_bounds(frame))[1] <= 5


def lamp(shift=0, exposure=1.0, noise=0):
    frame = cv2.resize(texture(3), (320, 240)) // 3
    cv2.circle(frame, (130, 110), 24, (150, 200, 215), -1)
    frame = np.roll(frame, shift, axis=1) * exposure + np.random.default_rng(noise).normal(0, 3, frame.shape)
    return frame.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("with_encoder", [False, True])
def test_a_silenced_lamp_is_known_by_its_looks_and_a_fire_before_it_is_not(judge, with_encoder):
    judge = judge if with_encoder else judge.without_look()
    marked = judge.appearance(lamp(), BOX)
    assert judge.same(marked, judge.appearance(lamp(exposure=1.15, noise=1), (96, 84, 157, 146)))
    assert judge.same(marked, judge.appearance(lamp(shift=90, noise=2), (190, 80, 250, 140)))
    assert not judge.same(marked, judge.appearance(scene("fire", 1, (115, 100, 135, 120), lamp(noise=3)), BOX))
    assert not judge.same(marked, judge.appearance(draw(lamp(), BOX, "smoke"), BOX))
    assert not judge.same(marked, judge.appearance(lamp(), (0, 0, 320, 240)))
