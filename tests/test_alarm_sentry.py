"""From frames to alarms in simulated time: skipping, tiles, the second look and silences."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from scripted import Rectangles, blank, draw, write_model
from watching import FIRE, LAMP, scene, with_flame

from pipeline.alarm.rule import Policy
from pipeline.alarm.scanner import Scanner, find_boxes
from pipeline.alarm.sentry import CameraSetup, Sentry
from pipeline.alarm.vetting import Silence
from pipeline.inference import Detector
from pipeline.inference.model import Model
from pipeline.inference.second_look import Judge, Verdict
from pipeline.inference.tiles import Tiled
from pipeline.video.sources import Source


class Looking(Judge):
    """A second look that takes what `is_fire(frame, box)` says."""

    looks = True
    threshold = 0.9

    def verdict(self, frame, boxes):
        self.asked += 1
        return Verdict(0.5, self.is_fire(frame, boxes.xyxy[0]), 0)

    def without_look(self):
        return self.plain


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Model.open(write_model(tmp_path_factory.mktemp("model")))


@pytest.fixture
def sentry(model):
    def make(is_fire=None, predictor=None, policy=None, **settings):
        judge = Judge(model, np.ones(2, bool))
        if is_fire:
            plain, judge = judge, Looking(model, np.ones(2, bool))
            vars(judge).update(is_fire=is_fire, asked=0, plain=plain)
        predictor, policy = predictor or Tiled(Rectangles(), 320), policy or Policy(np.full(2, 0.25))
        return Sentry(CameraSetup(Source("yard", Path()), predictor, judge, policy, **settings))

    return make


def play(sentry, picture_at, seconds, start=0, fps=10):
    """The times of the alarms, and those of their ends."""
    raised, cleared = [], []
    for now in start + np.arange(round(seconds * fps)) / fps:
        scan = sentry.scanner.choose(now, picture_at(now))
        boxes = find_boxes(sentry.setup.predictor, [(sentry.scanner, scan)])[0]
        cleared += [now for _ in sentry.observe(scan, boxes)]
        if sighting := sentry.sighting(scan):
            raised += [now for _ in sentry.settle(sighting, sentry.vet(sighting))]
    return raised, cleared


def inferences(sentry):
    return len(sentry.setup.predictor.whole.shapes)


def with_walker(frame, now):
    left = round(40 * now) % 300
    frame[100:120, left : left + 20] = 200
    return frame


def test_a_still_picture_is_looked_at_every_two_seconds_whatever_its_noise(sentry):
    noisy = [
        cv2.add(blank(1280, 720), np.random.default_rng(seed).integers(0, 24, (720, 1280, 3), np.uint8))
        for seed in range(3)
    ]
    skipping, thorough = sentry(), sentry(skip_unchanged=False)
    play(skipping, lambda now: noisy[round(now * 10) % 3], 6)
    play(thorough, lambda now: blank(), 6)
    assert (inferences(skipping), inferences(thorough)) == (3, 60)


@pytest.mark.parametrize("onset", [3.0, 3.1, 3.4, 3.6])
@pytest.mark.parametrize("busy", [False, True])
def test_skipping_hardly_delays_an_alarm(sentry, onset, busy):
    def picture(now):
        frame = scene(FIRE) if now >= onset - 1e-6 else scene()
        return with_walker(frame, now) if busy else frame

    assert play(sentry(), picture, 7)[0] == [pytest.approx(onset + 2.2, abs=0.21)]


def test_smoke_that_comes_too_slowly_to_be_a_change_is_found(sentry):
    def picture(now):
        frame = blank()
        frame[50:150, 50:150] = (75, 26 if now < 1 else 25, 25)  # one level makes it a rectangle
        return frame

    assert play(sentry(), picture, 6)[0] == [pytest.approx(4)]


def test_a_glint_is_not_remembered_into_an_alarm(sentry):
    def picture(now):
        frame = blank()
        frame[50:150, 50:150] = (75, 25 if now == 0 else 26, 25)
        return frame

    assert play(sentry(), picture, 6) == ([], [])


def test_a_still_lamp_holds_its_alarm_between_looks(sentry):
    watching = sentry()
    assert play(watching, lambda now: scene(LAMP), 30) == ([2], []) and inferences(watching) < 40


def test_cameras_share_one_batch():
    calls = []

    class Counting(Rectangles):
        def __call__(self, frames):
            calls.append(len(frames))
            return super().__call__(frames)

    predictor = Tiled(Counting(batch=4), 320)
    scanners = [Scanner(predictor, 40) for _ in range(3)]
    for now, frames in ((0, [scene(), scene(LAMP), scene()]), (1, [scene(FIRE), scene(LAMP), scene(LAMP, FIRE)])):
        found = find_boxes(predictor, [(one, one.choose(now, frame)) for one, frame in zip(scanners, frames)])
    assert calls == [3, 2] and [len(boxes) for boxes in found] == [1, 1, 2]


def distant(fire):
    """A 4K frame in which the whole view can't see the fire."""
    frame = blank(3840, 2160)
    return draw(frame, (3300, 1900, 3318, 1918)) if fire else frame


def test_a_distant_fire_alarms_through_tiles_and_not_without(sentry, model):
    frames = distant(False), distant(True)
    tiled, plain = (sentry(predictor=Detector(model, tiles=mode).predictor(False)) for mode in ("auto", "false"))
    assert play(tiled, lambda now: frames[int(now >= 4)], 7, fps=5)[0] == [pytest.approx(6, abs=0.41)]
    assert play(plain, lambda now: frames[1], 3, fps=5)[0] == []


def test_tiles_keep_to_their_budget_and_each_gets_its_turn():
    scanner, turns = Scanner(Tiled(Rectangles(), 320, "true"), 10), Counter()
    for step in range(200):
        frame = blank(1280, 720)
        frame[:, :600] = 37 * step % 256  # the left half never rests, and would take the whole budget
        scan = scanner.choose(step / 10, frame)
        scanner.boxes(scan, None)
        turns.update(scan.tiles)
    plan = Tiled(Rectangles(), 320, "true").plan(frame)
    still = [turns[row] for row, tile in enumerate(plan) if tile[0] >= 600]
    changing = [turns[row] for row, tile in enumerate(plan) if tile[0] < 500]
    assert 190 <= turns.total() <= 201 and min(still) >= 2 and min(changing) > 2 * max(still)


def test_the_second_look_is_taken_only_on_what_is_about_to_alarm(sentry):
    watching = sentry(lambda frame, box: True)
    assert play(watching, lambda now: scene(LAMP) if now < 1.5 or now > 5 else scene(), 20)[0] == [pytest.approx(7.1)]
    assert watching.setup.judge.asked == 1


def test_a_vetoed_lamp_costs_few_looks_and_hides_no_fire(sentry):
    watching = sentry(lambda frame, box: bool(box[0] > 100 or frame[70, 60, 1]))
    assert play(watching, lambda now: with_walker(scene(LAMP), now), 30) == ([], [])
    assert watching.setup.judge.asked <= 3
    assert play(watching, lambda now: scene(LAMP, FIRE), 5, start=30)[0] == [pytest.approx(32, abs=0.51)]
    assert play(watching, lambda now: with_flame(scene(LAMP, FIRE)), 5, start=35)[0] == [pytest.approx(35.2)]


def test_a_faint_box_far_from_passing_rests_until_its_score_rises(sentry):
    watching = sentry(lambda frame, box: frame[60, 60, 2] > 200, policy=Policy(np.full(2, 0.02), firm=np.full(2, 0.6)))

    def picture(now):
        if 8 < now < 12:  # long enough for its region to be forgotten
            return blank()
        return draw(blank(), LAMP, "fire", 0.9 if now >= 20 else 0.2 + 0.05 * (round(now * 2) % 2))

    assert play(watching, picture, 22)[0] == [pytest.approx(20.2)] and watching.setup.judge.asked == 3


def test_one_lucky_frame_doesnt_undo_a_veto(sentry):
    watching = sentry(lambda frame, box: bool(frame[70, 60, 1]))
    assert play(watching, lambda now: with_flame(scene(LAMP)) if now == 5 else scene(LAMP), 8) == ([], [])
    assert watching.setup.judge.asked == 3


def test_the_alarm_goes_out_if_the_second_look_fails(sentry):
    assert play(sentry(lambda frame, box: 1 / 0), lambda now: scene(FIRE), 3)[0] == [2]


@pytest.fixture
def silenced(sentry):
    watching = sentry()
    marked = cv2.imencode(".jpg", scene(LAMP))[1].tobytes()
    watching.silence("lamp", Silence(watching.setup.judge, marked, np.array([LAMP], float)))
    assert play(watching, lambda now: scene(LAMP), 5) == ([], [])
    return watching


def test_a_fire_in_front_of_a_silenced_lamp_alarms_and_the_lamp_doesnt_hold_that_alarm(silenced):
    raised, cleared = play(silenced, lambda now: with_flame(scene(LAMP)) if now < 10 else scene(LAMP), 20, start=5)
    assert raised == [pytest.approx(7, abs=0.51)] and cleared == [pytest.approx(20, abs=1.2)]


def test_a_silence_goes_by_appearance_and_not_by_place(silenced):
    assert play(silenced, lambda now: scene((150, 100, 210, 160)), 5, start=5)[0] == []
    assert len(play(silenced, lambda now: draw(scene(), LAMP, "smoke"), 5, start=10)[0]) == 1


def test_someone_who_passes_a_silenced_lamp_raises_no_alarm(silenced):
    assert play(silenced, lambda now: with_flame(scene(LAMP)) if now < 6 else scene(LAMP), 5, start=5)[0] == []


def test_a_silence_can_be_undone(silenced):
    silenced.silence("lamp", None)
    assert play(silenced, lambda now: scene(LAMP), 1, start=5)[0] == [5]
