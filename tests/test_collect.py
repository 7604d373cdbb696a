import shutil
import tracemalloc
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from helpers import load, snapshot, texture, write, write_image
from hypothesis import given
from hypothesis import strategies as st
from scripted import draw, find, write_model

import pipeline
from pipeline.alarm.folder import EVENTS, MARKS, Event, Mark, append_line
from pipeline.boxes import Boxes
from pipeline.data.images import read_image, video_of
from pipeline.video.picking import QUOTAS, Candidate, Picker, thumbnail
from pipeline.video.writer import VideoWriter

LAMP, FIRE = (22, 26, 30, 34), (196, 116, 204, 124)  # too small to change a thumbnail


def scene(seed):
    """In greys, so that the model sees nothing in it."""
    return cv2.cvtColor(texture(seed, 320, 240)[..., 0] // 2 + 64, cv2.COLOR_GRAY2BGR)


def record(path, frames):
    with VideoWriter(path, 2) as writer:
        for frame in frames:
            writer.write(frame)
    return path


def picked_in(out):
    return load(out / "collect.json")["picked"]


def prelabels(out, picked):
    rows = (out / "labels" / picked["file"]).with_suffix(".txt").read_text().split()
    return np.array(rows, float).reshape(-1, 5)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), thresholds={"fire": 0.6, "smoke": 0.6})


@pytest.fixture(scope="module")
def yard(model, tmp_path_factory):
    """Collected from a fixed camera that sees nothing, then a faint lamp, a bright one, and a small fire too."""
    folder = tmp_path_factory.mktemp("yard")
    lit = draw(scene(0), LAMP, "fire", 0.9)
    frames = [scene(0), scene(1), draw(scene(1), LAMP, "fire", 0.4), lit, draw(lit.copy(), FIRE, "smoke", 0.8)]
    video = record(folder / "yard é <b>.mp4", (frame for frame in frames for _ in range(10)))
    return pipeline.collect(model=model, source=video, out=folder / "set")


def test_each_thing_is_picked_once_clean_and_with_its_prelabels(yard):
    assert (yard.looked_at, yard.near_copies) == (50, 48)
    assert [(one.reason, one.frame, one.time) for one in yard.picked] == [("flagged", 40, 20), ("unsure", 20, 10)]
    flagged, unsure = picked_in(yard.out)
    expected = [[0, 26 / 320, 30 / 240, 8 / 320, 8 / 240], [1, 200 / 320, 120 / 240, 8 / 320, 8 / 240]]
    np.testing.assert_allclose(prelabels(yard.out, flagged), expected, atol=0.01)
    assert len(prelabels(yard.out, unsure)) == 0
    filmed = draw(draw(scene(0), LAMP, "fire", 0.9), FIRE, "smoke", 0.8)
    assert cv2.absdiff(read_image(yard.out / "images" / flagged["file"]), filmed).mean() < 3
    assert video_of(flagged["file"]) == video_of(unsure["file"]) is not None
    assert not list(yard.out.glob(".*"))


def test_labelling_tools_get_the_boxes_as_a_models(yard):
    file = yard.picked[0].file
    image = ElementTree.parse(yard.out / "prelabels" / "cvat.xml").find(f"image[@name='{file}']")
    assert [(box.get("label"), box.get("source")) for box in image] == [("fire", "auto"), ("smoke", "auto")]
    task = load(yard.out / "prelabels" / "label-studio.json")[0]
    assert task["data"]["image"].endswith(file) and len(task["predictions"][0]["result"]) == 2
    assert "annotations" not in task and load(yard.out / "collect.json")["labelled_by"] == "model"


def test_a_set_from_one_camera_is_audited_alone_and_its_correction_comes_back(cli, yard, tmp_path):
    folder = shutil.copytree(yard.out, tmp_path / "set")
    audited = cli("prepare", data=folder)
    assert "model-labelled" in audited.text and "collect.json" not in audited.text
    assert sum(len(path.read_text().splitlines()) for path in audited.out.glob("dataset/labels/*/*.txt")) == 2

    corrected = ElementTree.parse(folder / "prelabels" / "cvat.xml")
    for image in corrected.findall("image[box]"):
        image.remove(image.find("box[@label='fire']"))
    corrected.write(folder / "annotations.xml")
    for data in (folder / "annotations.xml", folder):
        labels = cli("prepare", data=data).out.glob("dataset/labels/*/*.txt")
        assert [row[0] for path in labels for row in path.read_text().splitlines()] == ["1"]


def test_frames_of_one_video_stay_in_one_split(cli, model, tmp_path):
    for video in range(6):
        record(tmp_path / "footage" / f"{video}" / "clip.mp4", [draw(scene(10 * video + at), FIRE) for at in range(4)])
    staged = cli("prepare", data=cli("collect", model=model, source=tmp_path / "footage").out).out
    places = {(video_of(path.name), path.parent.name) for path in staged.glob("dataset/images/*/*")}
    assert len(places) == 6 == len(dict(places)) and len(set(dict(places).values())) == 3


@pytest.mark.slow
def test_the_contact_sheet_shows_every_frame_with_its_boxes(yard, page):
    page.goto(yard.sheet.as_uri())
    page.wait_for_function("[...document.images].filter(image => image.naturalWidth === 320).length === 2")
    assert "model-labelled" in page.inner_text("p") and "yard é <b>.mp4 at 0:20.0" in page.inner_text("figcaption")
    picture, lamp = (page.locator(selector).first.bounding_box() for selector in ("img", ".box"))
    assert (lamp["x"] - picture["x"]) / picture["width"] == pytest.approx(LAMP[0] / 320, abs=0.01)


def test_images_are_copied_up_to_the_count_with_some_of_each_kind(cli, model, tmp_path):
    for index in range(30):
        picture = draw(scene(index), FIRE, "fire", (0.9, 0.4, 0.2)[index % 3])
        write_image(tmp_path / "photos" / str(index) / ("a.tif" if index % 2 else "A.jpg"), picture)
    write(tmp_path / "photos" / "notes.txt", "from the roof")
    write(tmp_path / "photos" / "cut.jpg", b"\xff\xd8")
    before = snapshot(tmp_path / "photos")
    result = cli("collect", model=model, source=tmp_path / "photos", count=10, code=2)
    assert "5 flagged, 3 unsure, 2 varied" in result.text and "notes.txt" in result.text and "cut.jpg" in result.error
    assert len(list((result.out / "labels").iterdir())) == 10 and snapshot(tmp_path / "photos") == before
    for picked in picked_in(result.out):
        copy = result.out / "images" / picked["file"]
        assert copy.suffix != ".tif" and not copy.is_symlink()
        assert np.array_equal(read_image(copy), read_image(tmp_path / "photos" / picked["source"]))


def test_a_watch_folder_gives_clean_frames_and_no_box_where_an_alarm_was_false(cli, model, tmp_path):
    folder = tmp_path / "watch"
    lamp = draw(scene(0), LAMP)
    write_image(folder / "alarms" / "drawn.jpg", scene(7))
    for name, verdict in (("lamp", "false"), ("again", None), ("fire", "real"), ("lost", None)):
        if name != "lost":
            write_image(folder / "frames" / f"{name}.jpg", draw(lamp.copy(), FIRE, "smoke"))
        boxes = {"boxes": [LAMP], "scores": [0.9], "classes": ["fire"], "frame": f"frames/{name}.jpg"}
        append_line(folder / EVENTS, Event("alarm", "yard", 1.0, f"when {name}", "text", name, **boxes))
        append_line(folder / MARKS, Mark(name, "then", True, verdict))
    result = cli("collect", model=model, source=folder)
    false, real = picked_in(result.out)
    assert (false["marked"], real["marked"]) == ("false", "real") and "when lost" in result.text
    assert (prelabels(result.out, false)[:, 0].tolist(), prelabels(result.out, real)[:, 0].tolist()) == ([1], [0, 1])
    assert video_of(false["file"]) == video_of(real["file"]) is not None


def test_a_wrong_source_is_refused_before_any_is_read(cli, model, tmp_path):
    video = record(tmp_path / "a.mp4", [scene(0)])
    for wrong, problem in (("nowhere", "matches no image"), ("rtsp://127.0.0.1:9/a", "is a camera")):
        result = cli("collect", model=model, source=f"[{video},{wrong}]", code=2)
        assert problem in result.error and not result.out.exists()


def test_a_small_fire_that_the_model_misses_is_new_but_another_exposure_is_not():
    burning = draw(scene(0), (196, 116, 216, 136))
    picker = Picker(10, None)
    frames = (scene(0), cv2.convertScaleAbs(scene(0), alpha=0.85), burning)
    assert [picker.offer(Candidate(0, thumbnail(frame), "varied", Boxes())) for frame in frames] == [True, False, True]


def test_a_busy_hour_of_a_fixed_camera_gives_tens_of_frames_in_constant_memory(tmp_path):
    random = np.random.default_rng(0)
    picker = Picker(200, tmp_path)
    yard = scene(0)
    memory = []
    tracemalloc.start()
    for second in range(0, 3600, 3):
        frame = yard.copy()
        left, top = random.integers(0, 160, 2)
        frame[top : top + 80, left : left + 60] = random.integers(256)  # a passer-by
        burning = second == 3300
        boxes = find(draw(frame, FIRE)) if burning else Boxes()
        picker.offer_frame(
            Candidate(second, thumbnail(frame), "flagged" if burning else "varied", boxes), f"{second}.jpg", frame
        )
        memory.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert 10 <= len(picker.kept) == len(list(tmp_path.iterdir())) <= 45 and memory[-1] - memory[400] < 200_000
    seconds = [kept.item for kept in picker.kept]
    assert 3300 in seconds and sum(second > 1200 for second in seconds) > 5


@given(st.lists(st.tuples(st.integers(0, 12), st.sampled_from(list(QUOTAS))), min_size=1), st.integers(1, 15))
def test_the_picker_keeps_each_scene_once_for_its_best_reason(offers, count):
    picker = Picker(count, None)
    for seed, reason in offers:
        boxes = Boxes() if reason == "varied" else Boxes([[0.1, 0.1, 0.2, 0.2]], [0])
        picker.offer(Candidate(seed, thumbnail(texture(seed)), reason, boxes))
    best = dict(sorted(offers, key=lambda offer: -list(QUOTAS).index(offer[1])))
    kept = {one.item: one.reason for one in picker.kept}
    assert len(kept) == len(picker.kept) == min(count, len(best)) and (count < len(best) or kept == best)
