import logging

import numpy as np
import pytest
from helpers import lines, write_image
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import Rectangles, blank, draw, write_model

from pipeline.boxes import Boxes, tile_grid
from pipeline.errors import InputError
from pipeline.inference import Detector
from pipeline.inference.seams import merge_views
from pipeline.inference.tiles import Tiled

FAR = (2001, 1003, 2013, 1021)  # a pixel or two in the whole view of a 4K frame


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), thresholds={"fire": 0.12, "smoke": 0.12})


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(32, 700))
def test_tiles_are_equal_cover_the_image_and_overlap(width, height, side):
    tiles = tile_grid(width, height, side)
    assert (tiles[:, 2:] - tiles[:, :2] == (min(side, width), min(side, height))).all()
    assert tiles[0, :2].tolist() == [0, 0] and tiles[-1, 2:].tolist() == [width, height]
    lefts, tops = np.unique(tiles[:, 0]), np.unique(tiles[:, 1])
    assert len(tiles) == len(lefts) * len(tops)
    assert max(np.diff(lefts).max(initial=0), np.diff(tops).max(initial=0)) <= 0.8 * side + 1


@pytest.mark.parametrize(
    ("mode", "size", "imgsz", "count"),
    [
        ("auto", (1920, 1080), 320, 0),
        ("auto", (1080, 1920), 320, 0),
        ("auto", (3840, 2160), 320, 135),
        ("auto", (3840, 2160), 640, 32),
        ("auto", (3840, 2160), 1920, 0),
        ("auto", (8000, 6000), 320, 252),
        ("false", (3840, 2160), 320, 0),
        ("true", (1280, 720), 640, 6),
        ("true", (640, 480), 640, 0),
    ],
)
def test_which_frames_are_tiled(mode, size, imgsz, count):
    frame = np.broadcast_to(np.uint8(0), (size[1], size[0], 3))
    assert len(Tiled(Rectangles(), imgsz, mode).plan(frame)) == count


def test_up_to_1080p_the_network_runs_once():
    rectangles = Rectangles()
    Tiled(rectangles, 320)([draw(blank(1920, 1080), (100, 100, 200, 200))])
    assert rectangles.shapes == [(1080, 1920)]


def test_a_distant_fire_is_found_by_default_and_detect_says_how(cli, model, tmp_path):
    source = write_image(tmp_path / "far.png", draw(blank(3840, 2160), FAR))
    tiled = cli("detect", model=model, source=source, save=False)
    (line,) = lines(tiled.out / "predictions.jsonl")
    assert line["classes"] == ["fire"] and line["boxes"][0] == pytest.approx(FAR, abs=1)
    assert "135 tiles of 320 px" in tiled.text
    plain = cli("detect", model=model, source=source, save=False, tiles="false")
    assert lines(plain.out / "predictions.jsonl")[0]["boxes"] == [] and "tiles of" not in plain.text


class NearSighted(Rectangles):
    """Sees nothing in the whole of a frame, so that everything must come from tiles."""

    def __init__(self, frame, **options):
        super().__init__(**options)
        self.frame = frame

    def __call__(self, frames):
        return [Boxes() if frame is self.frame else boxes for frame, boxes in zip(frames, super().__call__(frames))]


@settings(max_examples=40)
@given(st.integers(0, 380), st.integers(0, 280), st.integers(4, 200), st.integers(4, 200), st.sampled_from([1, 3]))
def test_a_thing_across_seams_gives_one_whole_box(left, top, width, height, threads):
    corners = [left, top, min(left + width, 400), min(top + height, 300)]
    frame = draw(blank(400, 300), corners)
    boxes = Tiled(NearSighted(frame, batch=threads, threads=threads), 96, "true")([frame])[0]
    assert boxes.xyxy.tolist() == [corners]


def test_neighbours_and_classes_stay_apart(model):
    things = [((500, 500, 520, 520), "fire"), ((530, 500, 550, 520), "fire"), ((500, 470, 550, 498), "smoke")]
    frame = blank(2560, 1440)
    for score, (corners, name) in zip((0.9, 0.8, 0.7), things):
        draw(frame, corners, name, score)
    boxes = Detector(model)(frame)
    assert boxes.classes.tolist() == [0, 0, 1]
    np.testing.assert_allclose(boxes.xyxy, [corners for corners, _ in things], atol=1.5)
    assert len(Detector(model, max_det=2)(frame)) == 2


def test_a_large_fire_is_one_box(model):
    boxes = Detector(model)(draw(blank(2560, 1440), (400, 300, 1800, 1200)))
    np.testing.assert_allclose(boxes.xyxy, [[400, 300, 1800, 1200]], atol=8)


def test_what_only_a_tile_sees_does_not_count():
    class FooledByTiles(Rectangles):
        def __call__(self, frames):
            return [Boxes([[5, 5, 60, 60]], [1], [0.9]) if one.shape[:2] == (96, 96) else Boxes() for one in frames]

    assert len(Tiled(FooledByTiles(), 96, "true")([blank(400, 300)])[0]) == 0


def test_more_area_needs_a_surer_box(model):
    def found(width, height, name, score):
        return len(Detector(model, tiles=True)(draw(blank(width, height), (900, 600, 906, 606), name, score)))

    assert found(1920, 1080, "smoke", 0.15) and not found(3840, 2160, "smoke", 0.15)
    assert found(3840, 2160, "smoke", 0.2) and found(3840, 2160, "fire", 0.15)
    assert not found(1920, 1080, "smoke", 0.11)  # the class's own threshold still holds


def test_looking_at_some_tiles_gives_what_all_give(model):
    frame, predictor = draw(blank(3840, 2160), FAR), Detector(model).predictor(parallel=True)
    tiles = predictor.plan(frame)
    near = (tiles[:, :2] < FAR[2:]).all(axis=1) & (tiles[:, 2:] > FAR[:2]).all(axis=1)
    whole = predictor.whole([frame])[0]
    assert len(predictor.merge(whole, predictor.look(frame, tiles[:5]))) == 0
    some = predictor.merge(whole, predictor.look(frame, tiles[near]))
    assert len(some) == 1 and some.xyxy.tolist() == predictor([frame])[0].xyxy.tolist()


def test_the_whole_view_never_hides_a_surer_box():
    haze, flame = [0, 0, 1000, 1000], Boxes([[10, 10, 50, 50]], [0], [0.9])
    weak = merge_views(Boxes([haze], [0], [0.01]), flame)
    assert weak.scores.tolist() == [0.9, 0.01] and weak.xyxy[0].tolist() == [10, 10, 50, 50]
    sure = merge_views(Boxes([haze], [0], [0.5]), flame)
    assert sure.scores.tolist() == [0.9] and sure.xyxy.tolist() == [haze]
    blurred = merge_views(Boxes([[8, 8, 52, 52]], [0], [0.5]), flame)
    assert blurred.xyxy.tolist() == flame.xyxy.tolist()


def test_tiles_are_announced_once_and_a_wrong_mode_is_refused(model, caplog):
    detector = Detector(model, tiles=True)
    with caplog.at_level(logging.INFO, "pipeline"):
        list(detector.stream([blank(640, 480), blank(800, 600)] * 2))
    assert caplog.text.count("tiles of") == 1
    with pytest.raises(InputError, match="tiles=often"):
        Detector(model, tiles="often")
