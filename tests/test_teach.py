"""`teach`, on the scripted detector and an encoder of tints."""

import subprocess
import sys
from pathlib import Path

import cv2
import pytest
from helpers import clean_environment, ffmpeg, snapshot, texture, write_image
from scripted import write_model
from tinted import ALARMING, BOX, boxes_in, fitted, pictures, scene, several, write_encoder

import pipeline
from pipeline.alarm.folder import EVENTS, MARKS, Event, Mark, append_line
from pipeline.data.audit.seen import SeenImages
from pipeline.errors import InputError
from pipeline.inference.model import Model
from pipeline.inference.second_look import Judge
from pipeline.inference.second_look.effect import Effect
from pipeline.inference.second_look.fitting import find_for
from pipeline.inference.second_look.lessons import read_lessons
from pipeline.inference.second_look.record import read_record


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tinted")
    plain = write_model(folder / "plain", thresholds={"fire": 0.35}, seen=SeenImages.of_frames([texture(1)]))
    return fitted(folder, source=plain).folder


@pytest.fixture
def signs(tmp_path):
    pictures(tmp_path / "signs", several("sign", 10))
    return tmp_path / "signs"


def flagged(model, *things):
    judge = Judge(Model.open(model), ALARMING)
    return [judge.verdict(scene(thing), boxes_in(scene(thing))).flagged for thing in things]


def test_a_lesson_stops_a_false_alarm_and_keeps_the_fires(cli, model, signs):
    before = snapshot(model), snapshot(signs)
    taught = cli("teach", model=model, not_fire=signs)
    assert flagged(model, "sign", "fire") == [True, True]
    assert flagged(taught.out, "sign", "fire") == [False, True]
    rows = [" ".join(line.split()) for line in taught.text.splitlines()]
    assert "not fire, taught 10 10 (100%) 0 (0%)" in rows
    assert "not fire, each held out 10 10 (100%) 0 (0%)" in rows
    assert "the model's val fires 20 20 (100%) 20 (100%)" in rows
    assert (snapshot(model), snapshot(signs)) == before


def test_one_picture_held_out_is_judged_as_if_untaught(model, tmp_path):
    picture = write_image(tmp_path / "sign.png", scene("sign"))
    effect = pipeline.teach(model=model, not_fire=[picture], out=tmp_path / "out").effect
    assert (effect.not_fire.after, effect.not_fire_held_out.after) == (0, 1)


def test_lessons_add_up_and_carry_over(cli, model, signs, tmp_path):
    pictures(tmp_path / "embers", several("ember", 6))
    first = cli("teach", model=model, not_fire=signs).out
    second = cli("teach", model=first, fire=tmp_path / "embers").out
    assert flagged(first, "sign", "ember") == [False, False]
    exported_again = fitted(tmp_path / "again", source=second).folder
    lent = cli("teach", model=model, lessons=second).out
    for later in (second, exported_again, lent):
        assert flagged(later, "sign", "ember", "fire", "lamp") == [False, True, True, False]
        listed = [(one.sources, one.not_fire, one.fire) for one in read_record(Model.open(later)).lessons]
        assert listed == [(["signs"], 10, 0), (["embers"], 0, 6)]


def test_a_later_lesson_corrects_an_earlier_one(cli, model, signs):
    mistaken = cli("teach", model=model, not_fire=signs).out
    assert flagged(cli("teach", model=mistaken, fire=signs).out, "sign") == [True]


def test_lessons_from_another_encoder_are_not_used(cli, model, signs, tmp_path, caplog):
    taught = cli("teach", model=model, not_fire=signs).out
    other = fitted(tmp_path / "other", source=taught, encoder=write_encoder(tmp_path / "encoder", "other"))
    assert "another encoder" in caplog.text
    assert read_record(other).lessons == []
    assert "another encoder" in cli("teach", model=other.folder, lessons=taught, code=2).error


def test_a_lesson_that_loses_fires_is_refused_and_names_them(cli, model, signs):
    pictures(signs / "mixed up", several("fire", 8))
    refused = cli("teach", model=model, not_fire=signs, code=2)
    assert "points of the model's val fires" in refused.error
    assert all(f"{index:02}-fire.png" in refused.text for index in range(8))
    assert not refused.out.exists()


def test_a_lesson_that_would_lose_fires_is_first_narrowed_to_what_is_near_an_alarm(model, signs, tmp_path, monkeypatch):
    pictures(signs / "harmless", several("lamp", 5))
    monkeypatch.setattr(Effect, "is_harmless", property(lambda effect: effect.narrowed))
    taught = pipeline.teach(model=model, not_fire=signs, out=tmp_path / "out")
    weights = read_lessons(Model.open(taught.out)).examples.weights
    assert (sum(weights > 1), sum(weights < 0.01)) == (10, 5)
    assert flagged(taught.out, "sign", "lamp", "fire") == [False, False, True]


def test_many_pictures_like_fire_need_confirming_even_if_val_loses_nothing(cli, model, tmp_path):
    pictures(tmp_path / "flares", several("flare", 6))
    refused = cli("teach", model=model, not_fire=tmp_path / "flares", code=2)
    assert "confirmed=true" in refused.error
    taught = cli("teach", model=model, not_fire=tmp_path / "flares", confirmed=True)
    assert flagged(taught.out, "flare", "fire") == [False, True]


def test_taught_pictures_count_as_seen(cli, model, tmp_path):
    frames = [scene("sign", frame=cv2.resize(texture(seed), (320, 240)) // 3 + 80) for seed in (2, 3)]
    taught = cli("teach", model=model, not_fire=write_image(tmp_path / "sign.png", frames[0])).out
    copies = [write_image(tmp_path / f"{at}.jpg", frame) for at, frame in enumerate([*frames, texture(1)])]
    assert Model.open(taught).seen.has_seen(copies).tolist() == [True, False, True]


def test_a_video_teaches(cli, model, signs, tmp_path):
    ffmpeg("-framerate", 2, "-i", signs / "%02d-sign.png", "-pix_fmt", "yuv420p", tmp_path / "yard.mp4")
    assert flagged(cli("teach", model=model, not_fire=tmp_path / "yard.mp4").out, "sign", "fire") == [False, True]


def add_alarm(folder, name, frame, verdict):
    if frame is not None:
        write_image(folder / "frames" / f"{name}.png", frame)
    facts = {"boxes": [BOX], "scores": [0.8], "classes": ["fire"], "frame": f"frames/{name}.png"}
    append_line(folder / EVENTS, Event("alarm", "yard", 1.0, "2027-01-01T00:00:00", "Fire", name, **facts))
    if verdict:
        append_line(folder / MARKS, Mark(name, "2027-01-01T00:00:01", True, verdict))


def test_a_watch_folder_teaches_its_marked_alarms_and_only_their_regions(cli, model, tmp_path):
    watch = tmp_path / "watch"
    add_alarm(watch, "unmarked", scene("lamp"), None)
    assert "no marked alarm" in cli("teach", model=model, not_fire=watch, code=2).error
    add_alarm(watch, "false", scene("fire", 0.9, (240, 160, 300, 220), scene("sign")), "false")
    add_alarm(watch, "real", scene("ember"), "real")
    add_alarm(watch, "deleted", None, "false")
    taught = cli("teach", model=model, not_fire=watch)
    assert "1 alarms marked false, 1 marked real, and 1 unmarked" in taught.text
    assert "alarm deleted is gone" in taught.text
    assert flagged(taught.out, "sign", "ember", "fire", "lamp") == [False, True, True, False]


def test_fires_that_the_detector_misses_are_named(cli, model, tmp_path):
    empty = write_image(tmp_path / "faint.png", scene("fire", 0))
    assert "faint.png" in cli("teach", model=model, fire=empty).text.split("finds nothing")[1]


def test_what_cannot_be_taught_is_refused(cli, model, signs, tmp_path):
    assert "Nothing to teach" in cli("teach", model=model, code=2).error
    assert "as fire and as no fire" in cli("teach", model=model, not_fire=signs, fire=signs, code=2).error
    assert "never taught" in cli("teach", model=model, lessons=model, code=2).error
    for plain in (write_model(tmp_path / "old"), fitted(tmp_path, encoder=find_for("false")).folder):
        with pytest.raises(InputError, match="firesight export"):
            pipeline.teach(model=plain, not_fire=[signs], out=tmp_path / "out")


def test_it_needs_no_torch_and_no_hub(model, signs, tmp_path):
    absent = ("torch", "transformers", "huggingface_hub", "ultralytics", "onnx", "nncf")
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); import scripted, pipeline; "
        "print(pipeline.teach(model=sys.argv[1], not_fire=[sys.argv[2]], out=sys.argv[3]).effect.not_fire)"
    )
    words = [sys.executable, "-c", program, model, signs, tmp_path / "out"]
    tests = Path(__file__).parent
    done = subprocess.run(words, capture_output=True, text=True, env=clean_environment(), cwd=tests, check=False)
    assert done.stdout.strip() == "Change(pictures=10, before=10, after=0)", done.stderr
