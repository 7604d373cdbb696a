import logging

import numpy as np
import pytest

from pipeline.boxes import Boxes
from pipeline.data.classes import ClassMap, fire_classes
from pipeline.data.labelset import LabelSet
from pipeline.data.merging import class_warnings
from pipeline.errors import InputError


def chosen(names, *arguments, **options):
    return [name for name, is_fire in zip(names, fire_classes(names, *arguments, **options)) if is_fire]


@pytest.mark.parametrize(
    ("fire", "other"),
    [
        (["fire_small", "fire_large", "smoke"], []),
        (["burning"], ["no fire"]),
        (["Fire", "flames", "black smoke", "small-fire", "Campfire", "smoke_2", "normal fire"], ["default", "glow"]),
        (["FireSmall", "forestfire", "Fire and Smoke", "smoke_no_fire", "burning car", "0-fire"], []),
        (["fire"], ["fire hydrant", "firefighter", "smoke_detector", "fire-extinguisher", "FireTruck", "fire-like"]),
        (["fire"], ["Non-Smoke", "nofire", "not_fire", "fire-free", "smokeless", "NoFire", "无火"]),
        (["fuego", "humo", "Fumée", "火焰", "연기", "огонь"], ["persona"]),
        (["smoke"], ["cloud", "fog", "background"]),
        (["0"], []),
    ],
)
def test_the_usual_names(fire, other):
    assert chosen(fire + other) == fire


@pytest.mark.parametrize(
    "names",
    [
        ["person", "car", "fire hydrant"],
        ["0", "1"],
        ["fire", "1"],
        ["smoke", "eld"],
        ["fire", "candle flame"],
        ["fire", "fireworks"],
        ["no fire"],
        ["dog"],
    ],
)
def test_unclear_names_are_asked_about(names):
    with pytest.raises(InputError, match="fire_classes="):
        fire_classes(names, strict=True)
    assert chosen(names, [names[0].upper()], strict=True) == names[:1]


def test_the_choice_is_stated(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("pipeline"), "propagate", True)
    with caplog.at_level(logging.INFO, "pipeline"):
        fire_classes(["fire", "person"])
        fire_classes(["fire"], quiet=True)
        assert chosen(["dog", "no fire"], strict=False) == ["dog"]
    assert caplog.messages[0] == "Fire classes: fire. Not fire: person."
    assert len(caplog.messages) == 2 and "count dog; fire_classes=" in caplog.messages[1]


def test_a_class_map_joins_by_name_and_changes_nothing():
    onto = ["fire", "smoke"]
    classes = ClassMap.between(["Smoke", "flame", "person", "steam"], onto, {"FLAME": "fire", "person": None})
    assert (classes.names, onto) == (("fire", "smoke", "steam"), ["fire", "smoke"])
    assert classes.apply(Boxes([[0, 0, 1, 1]] * 4, [0, 1, 2, 3])).classes.tolist() == [1, 0, 2]


def warnings(**sets):
    def labels(names):
        boxes = Boxes([[0, 0, 1, 1]] * len(names), range(len(names)))
        return LabelSet(["a"], [None], np.ones((1, 2)), [*names, "never drawn"], boxes)

    return class_warnings([(source, labels(names)) for source, names in sets.items()])


def test_warnings_on_merging():
    assert not warnings(a=["fire", "smoke"], b=["Smoke", "Fire"]) and not warnings(a=["fire_small", "fire"])
    synonym, lacking = warnings(a=["flame"], b=["fire", "smoke"])
    assert "rename={flame:fire}" in synonym and "a never labels smoke" in lacking
    assert "only numbers: 0, 1" in warnings(a=["0", "1"])[0]
