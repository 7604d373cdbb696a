import numpy as np
import pytest
from helpers import write
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.alarm.folder import Event
from pipeline.alarm.replay import Replay
from pipeline.alarm.rule import AlarmRule, Policy
from pipeline.alarm.scoring import rate_interval, score_alarms
from pipeline.alarm.zones import Zones
from pipeline.boxes import Boxes
from pipeline.data.intervals import read_intervals
from pipeline.errors import InputError
from pipeline.video.camera import Pacer

HERE, THERE = [0.1, 0.1, 0.3, 0.3], [0.6, 0.6, 0.8, 0.8]


def events(scene, seconds=60, fps=10, zones=(), **settings):
    """`scene` gives a box with its score at a time, or a list of them, or None. A third number is the class."""
    rule, found = AlarmRule(Policy(np.array([0.4, np.inf, 0.4]), **settings), Zones(zones)), []
    for now in np.arange(0, seconds, 1 / fps):
        seen = scene(now) or []
        rows = [(*one, 0)[:3] for one in (seen if isinstance(seen, list) else [seen]) if one]
        boxes = Boxes([row[0] for row in rows], [row[2] for row in rows], [row[1] for row in rows])
        found += [("cleared", now) for _ in rule.update(now, boxes)]
        found += [("alarm", now) for _ in rule.confirm(rule.due(), 1.0)]
    return found


def names(found):
    return [event for event, _ in found]


@settings(max_examples=12)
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


def test_each_region_has_its_own_alarm_and_its_own_end():
    found = events(lambda now: [(HERE, 0.9), 10 <= now < 20 and (THERE, 0.9)])
    assert names(found) == ["alarm", "alarm", "cleared"]
    assert [now for _, now in found] == pytest.approx([2, 12, 30], abs=0.21)


def test_two_fires_at_once_are_two_alarms_and_the_parts_of_one_are_one():
    assert names(events(lambda now: [(HERE, 0.9), (THERE, 0.9)])) == ["alarm"] * 2
    smoke = [0.1, 0.25, 0.8, 0.65]
    assert names(events(lambda now: [(HERE, 0.9), now > 0.3 and (THERE, 0.9), now > 0.5 and (smoke, 0.9, 2)])) == [
        "alarm"
    ]


def test_flames_and_the_smoke_above_them_are_one_alarm_but_two_flames_are_two():
    flames, above = [0.4, 0.6, 0.5, 0.9], [0.42, 0.1, 0.6, 0.45]
    assert names(events(lambda now: [(flames, 0.9), now > 5 and (above, 0.9, 2)])) == ["alarm"]
    assert names(events(lambda now: [(flames, 0.9), now > 5 and (above, 0.9)])) == ["alarm"] * 2


def test_a_fire_that_spreads_across_the_picture_stays_one_alarm():
    def scene(now):
        burning = [place for place in range(9) if 6 * place <= now < 6 * place + 15]
        return [([place / 10, 0.5, place / 10 + 0.09, 0.7], 0.9) for place in burning]

    assert names(events(scene)) == ["alarm"]


def test_smoke_that_reaches_a_lamp_doesnt_hide_its_fire():
    smoke = [0.2, 0.2, 0.9, 0.65]
    found = events(lambda now: [(HERE, 0.9), now > 10 and (smoke, 0.9, 2), now > 20 and (THERE, 0.9)])
    assert names(found) == ["alarm"] * 2


def test_a_lamp_doesnt_keep_the_ground_of_what_once_touched_it():
    found = events(lambda now: [(HERE, 0.9), 5 < now < 10 and ([0, 0, 1, 1], 0.9), now > 40 and (THERE, 0.9)])
    assert names(found) == ["alarm"] * 2


def test_faint_boxes_hold_only_an_alarm_that_they_raised():
    for first, expected in ((0.9, 0), (0.05, 1)):
        rule = AlarmRule(Policy(np.array([0.02]), firm=np.array([0.4])))
        for now in range(30):
            score = first if now < 5 else 0.05
            rule.update(now, Boxes([HERE], [0], [score]))
            rule.confirm(rule.due() if now < 5 else [], score)
        assert len(rule.alarms) == expected


def test_a_faint_box_ties_no_fire_to_another_alarm():
    rule = AlarmRule(Policy(np.array([0.02]), firm=np.array([0.4])))
    for now in range(20):
        count = 1 + now // 5
        rule.update(now, Boxes([HERE, [0.25, 0.25, 0.7, 0.7], THERE], [0] * 3, [0.9, 0.3, 0.9])[:count])
        rule.confirm([region for region in rule.due() if rule.boxes.scores[region.rows].max() > 0.5], 0.9)
    assert len(rule.alarms) == 2


def test_ignore_zones():
    zones = [[0, 0, 0.5, 0.5]]
    assert events(lambda now: (HERE, 0.9), zones=zones) == []
    assert names(events(lambda now: ([0.2, 0.2, 0.9, 0.9], 0.9), zones=zones)) == ["alarm"]


def test_zones_that_overlap_count_once_and_neighbours_add_up():
    assert names(events(lambda now: (HERE, 0.9), zones=[[0, 0, 0.174, 1], [0.05, 0, 0.174, 0.9]])) == ["alarm"]
    assert events(lambda now: (HERE, 0.9), zones=[[0, 0, 0.17, 1], [0.17, 0, 0.24, 1]]) == []


edges = st.lists(st.integers(0, 20), min_size=2, max_size=2, unique=True).map(sorted)
rectangles = st.tuples(edges, edges).map(lambda pair: (pair[0][0], pair[1][0], pair[0][1], pair[1][1]))


@given(st.lists(rectangles, max_size=6), rectangles)
def test_coverage_equals_a_count_of_pixels(zones, box):
    mask = np.zeros((20, 20), bool)
    for left, top, right, bottom in zones:
        mask[top:bottom, left:right] = True
    expected = mask[box[1] : box[3], box[0] : box[2]].mean()
    assert Zones(np.array(zones) / 20).coverage(np.array([box]) / 20)[0] == pytest.approx(expected)


def test_a_dead_camera_clears_nothing():
    rule = AlarmRule(Policy(np.array([0.4])))
    for now in range(3):
        rule.update(now, Boxes([HERE], [0], [0.9]))
    due = rule.due()
    rule.interrupt()  # even while the region is being vetted
    assert len(rule.confirm(due, 0.9)) == 1
    assert [len(rule.update(now, Boxes())) for now in range(1000, 1011)] == [0] * 10 + [1]


@given(st.sampled_from([7.5, 12, 25, 29.97, 60]), st.sampled_from([1, 5, 10]))
def test_pacing_gives_the_asked_rate(camera, fps):
    pacer = Pacer(fps)
    assert sum(map(pacer.due, np.arange(0, 20, 1 / camera))) == pytest.approx(20 * min(fps, camera), abs=2)


def test_alarm_scores():
    ends = {"13": 40, "500": 600, "990": 1100}
    raised = [Event("alarm", "a", float(rise), "", "", rise) for rise in ends]
    scores = score_alarms([Replay("a", 1900, raised, ends), Replay("b", 1800)], [[(10, 60), (1000, 1050)], []])
    assert scores.videos[0].seconds_to_alarm == [3, None]  # an alarm that was already false catches nothing
    assert [alarm.false for alarm in scores.videos[0].alarms] == [False, True, True]
    assert (scores.fires, scores.fires_caught, scores.false_alarms_per_hour) == (2, 1, 2)
    # The exact Poisson limits, as tables give them.
    assert scores.false_alarms_per_hour_interval == pytest.approx((0.242, 7.225), abs=1e-3)
    assert rate_interval(0, 0.5) == pytest.approx((0, 2 * 3.689), abs=1e-2)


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
