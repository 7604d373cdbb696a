import numpy as np
import pytest
from helpers import write
from hypothesis import given
from hypothesis import strategies as st

from pipeline.alarm.rule import AlarmRule, Policy
from pipeline.alarm.scoring import Replay, score_alarms
from pipeline.boxes import Boxes
from pipeline.data.classes import fire_classes
from pipeline.data.intervals import read_intervals
from pipeline.errors import InputError
from pipeline.video.camera import Pacer

HERE, THERE = [0.1, 0.1, 0.3, 0.3], [0.6, 0.6, 0.8, 0.8]


def events(scene, seconds=60, fps=10, **settings):
    """`scene` gives the box and score at a time, or None."""
    rule, found = AlarmRule(Policy(np.array([0.4, np.inf]), **settings)), []
    for now in np.arange(0, seconds, 1 / fps):
        box, score, *kind = scene(now) or (None, None)
        if event := rule.update(now, Boxes([box], kind or [0], [score]) if box else Boxes()):
            found.append((event, now))
    return found


def names(found):
    return [event for event, _ in found]


@given(st.floats(1, 60))
def test_one_fire_gives_one_alarm_at_any_frame_rate(fps):
    found = events(lambda now: 5 <= now < 15 and (HERE, 0.9), 30, fps)
    assert names(found) == ["alarm", "cleared"]
    assert [now for _, now in found] == pytest.approx([7, 25], abs=2.01 / fps)


@pytest.mark.parametrize(
    "scene",
    [
        lambda now: now < 1.5 and (HERE, 0.9),  # brief
        lambda now: now % 1 < 0.3 and (HERE, 0.9),  # blinking
        lambda now: (HERE, 0.39),  # unsure
        lambda now: (HERE, 0.9, 1),  # a class that never alarms
        lambda now: ([now / 5 % 0.9, 0.1, now / 5 % 0.9 + 0.1, 0.3], 0.9),  # passing by
        lambda now: ([HERE, THERE, [0.1, 0.6, 0.3, 0.8]][round(now * 10) % 3], 0.9),  # never in one place
    ],
)
def test_what_is_no_alarm(scene):
    assert events(scene) == []


def test_a_flickering_growing_fire_is_one_alarm():
    assert names(events(lambda now: now % 1 < 0.8 and ([0.4, 0.7 - now / 100, 0.5 + now / 200, 0.8], 0.9))) == ["alarm"]


def test_a_lower_threshold_holds_the_alarm():
    assert names(events(lambda now: (HERE, 0.9 if now < 5 else 0.25))) == ["alarm"]
    assert names(events(lambda now: (HERE, 0.9 if now < 5 else 0.15))) == ["alarm", "cleared"]


@pytest.mark.parametrize(("place", "expected"), [(HERE, 45), (THERE, 22)])
def test_the_cooldown_delays_only_the_same_region(place, expected):
    found = events(lambda now: (HERE, 0.9) if now < 5 else now >= 20 and (place, 0.9))
    assert names(found) == ["alarm", "cleared", "alarm"] and found[2][1] == pytest.approx(expected, abs=0.21)


def test_ignore_zones():
    zones = np.array([[0, 0, 0.5, 0.5]])
    assert events(lambda now: (HERE, 0.9), zones=zones) == []
    assert names(events(lambda now: ([0.2, 0.2, 0.9, 0.9], 0.9), zones=zones)) == ["alarm"]


def test_a_dead_camera_clears_nothing():
    rule = AlarmRule(Policy(np.array([0.4])))
    assert [rule.update(now, Boxes([HERE], [0], [0.9])) for now in range(3)] == [None, None, "alarm"]
    rule.interrupt()
    assert [rule.update(now, Boxes()) for now in range(1000, 1011)] == [None] * 10 + ["cleared"]


@given(st.sampled_from([7.5, 12, 25, 29.97, 60]), st.sampled_from([1, 5, 10]))
def test_pacing_gives_the_asked_rate(camera, fps):
    pacer = Pacer(fps)
    assert sum(map(pacer.due, np.arange(0, 20, 1 / camera))) == pytest.approx(20 * min(fps, camera), abs=2)


def test_alarm_scores():
    replays = [Replay("a", 1900, [(13, 40), (500, 600), (990, 1100)]), Replay("b", 1800, [])]
    scores = score_alarms(replays, [[(10, 60), (1000, 1050)], []])
    assert scores["videos"][0]["seconds_to_alarm"] == [3, None]  # an alarm that was already false catches nothing
    assert (scores["fires"], scores["fires_caught"], scores["false_alarms_per_hour"]) == (2, 1, 2)


@pytest.mark.parametrize(
    "text",
    [
        "a.mp4,1.5,75",
        "sep=;\nBarn fires\nvideo;start;end\na.mp4;1.5E+00;75",
        "\ufeffVideo;Start;End\r\n\r\na.mp4;1,5;1:15\r\nb.mp4;;\r\n",
        "start\tend\tvideo\n1.5\t20\tclips/a.mp4\n10\t0:01:15\ta.mp4",
        '"a.mp4", 1.5, 75, a note',
    ],
)
def test_fire_intervals_as_people_save_them(tmp_path, text):
    assert read_intervals(write(tmp_path / "f.csv", text), ["a.mp4", "b.mp4"]) == [[(1.5, 75)], []]


@pytest.mark.parametrize("row", ["c.mp4,1,2", "a.mp4,soon,2", "a.mp4,5,2", 'a.mp4,0,"1,200"'])
def test_bad_intervals_name_the_line(tmp_path, row):
    with pytest.raises(InputError, match="line 2"):
        read_intervals(write(tmp_path / "f.csv", f"video,start,end\n{row}"), ["a.mp4"])


def test_which_classes_mean_fire():
    fire = ["Fire", "flames", "black smoke", "small-fire", "Campfire", "smoke_2", "normal fire"]
    other = ["fire hydrant", "firefighter", "smoke_detector", "no fire", "Non-Smoke", "nofire", "not_fire", "default"]
    assert fire_classes(fire + other).tolist() == [True] * len(fire) + [False] * len(other)
    assert fire_classes(["fuego", "humo"]).all()
    assert fire_classes(["fire", "glow"], ["GLOW"]).tolist() == [False, True]
