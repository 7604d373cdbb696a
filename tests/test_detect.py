import resource
import signal
import subprocess
from functools import partial

import cv2
import numpy as np
import pytest
from helpers import (
    clean_environment,
    command,
    ffmpeg,
    lines,
    load,
    probe,
    running,
    snapshot,
    wait_for,
    write,
    write_image,
)
from PIL import Image
from scripted import FIRESIGHT, blank, draw, write_model
from web_server import serving

import pipeline
from pipeline.data.images import read_image
from pipeline.video.writer import VideoWriter

FIRE = [120, 100, 200, 180]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def frame():
    return draw(blank(), FIRE)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Two seconds at 25 fps, the second with a fire."""
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    with VideoWriter(path, 25) as writer:
        for index in range(50):
            writer.write(draw(blank(), FIRE) if index >= 25 else blank())
    return path


@pytest.fixture(scope="module")
def long_video(clip):
    path = clip.with_name("long.mp4")
    ffmpeg("-stream_loop", 400, "-i", clip, "-c", "copy", path)
    return path


def found_in(out):
    return lines(out / "predictions.jsonl")


def detecting(model, source, out, *words, **options):
    words = [*FIRESIGHT, "detect", f"model={model}", f"source={source}", f"out={out}", *words]
    return running(words, out.parent / "log", **options)


def test_a_folder_of_awkward_images(cli, model, tmp_path, frame):
    root = tmp_path / "photos [1]"
    write_image(root / "a" / "same.png", frame)
    write_image(root / "b" / "same.png", np.zeros_like(frame))
    write_image(root / "火 é.JPG", frame)
    write_image(root / "alpha.png", cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA))
    write_image(root / "deep.png", frame.astype(np.uint16) * 257)
    write_image(root / "twelve.tif", frame.astype(np.uint16) * 16)
    write_image(root / "grey.png", frame[..., 2])
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(frame[..., ::-1])).save(root / "turned.jpg", exif=exif, quality=95)
    Image.fromarray(frame[..., ::-1]).save(root / "gif.jpg", "GIF")
    write(root / "cut.jpg", (root / "turned.jpg").read_bytes()[:1500])
    write(root / "empty.png", b"")
    before = snapshot(root)

    result = cli("detect", model=model, source=root, code=2)
    found = {line["file"]: line for line in found_in(result.out)}
    assert "2 of the inputs" in result.error and "cut.jpg" in result.error and "empty.png" in result.error
    assert len(found) == 9 and found["b/same.png"]["boxes"] == [] and snapshot(root) == before
    assert {(line["width"], line["height"]) for line in found.values()} == {(320, 240)}
    for name in found.keys() - {"b/same.png", "grey.png"}:
        np.testing.assert_allclose(found[name]["boxes"], [FIRE], atol=2)
    assert "read as 12-bit" in result.text
    saved = {name: read_image(result.out / "annotated" / name) for name in found}
    assert not saved["b/same.png"].any() and (saved["a/same.png"] != frame).any()
    globbed = cli("detect", model=model, source=root / "*" / "*.png", save=False).out
    assert [line["file"] for line in found_in(globbed)] == ["a/same.png", "b/same.png"]
    assert not (globbed / "annotated").exists()


def test_every_file_of_a_folder_is_used_or_named(cli, model, clip, tmp_path, frame):
    root = tmp_path / "card"
    write(root / "photo", cv2.imencode(".jpg", frame)[1].tobytes())
    write(root / "export.bin", clip.read_bytes())
    Image.fromarray(blank()).save(root / "moving.png", append_images=[Image.fromarray(frame[..., ::-1])])
    for name in ("notes.txt", "player.exe", "Thumbs.db", ".DS_Store", "old/run.json"):
        write(root / name, "nothing to see")

    result = cli("detect", model=model, source=root)
    with_fire = [line["file"] for line in found_in(result.out) if line["boxes"]]
    assert with_fire == ["export.bin"] * 25 + ["moving.png", "photo"]
    assert load(result.out / "detect.json")["skipped"] == ["notes.txt", "player.exe", "old/"]
    assert "2 of the files" in result.text and "notes.txt, player.exe" in result.text and "old/" in result.text
    saved = sorted(path.name for path in (result.out / "annotated").iterdir())
    assert saved == ["export.bin.mp4", "moving.png.mp4", "photo.jpg"]


def test_the_result_in_python_with_every_nth_frame(model, clip, tmp_path):
    result = pipeline.detect(model=model, source=clip, every=5, max_frames=8, out=tmp_path / "out")
    assert (result.frames, result.with_boxes, result.flagged, result.failures) == (8, 3, None, [])
    assert [(line.frame, line.time) for line in result.predictions()] == [(at, at / 25) for at in range(0, 40, 5)]
    video = probe(result.out / "annotated" / "clip.mp4")
    assert (video["r_frame_rate"], video["nb_read_frames"]) == ("5/1", "8")


def test_yolo_text_and_coco_results_score_like_the_lines(cli, model, tmp_path):
    for index, name in enumerate(["7.png", "b.png", "none.png"]):
        picture = blank()
        if index < 2:
            draw(picture, (40, 60, 120, 180), index, 0.8)
        write_image(tmp_path / "set" / "images" / name, picture)
        write(tmp_path / "set" / "labels" / f"{name[:-4]}.txt", f"{index} 0.25 0.5 0.25 0.5\n" if index < 2 else "")
    write(tmp_path / "set" / "classes.txt", "fire\nsmoke\n")
    out = cli("detect", model=model, source=tmp_path / "set" / "images", save_txt=True, save_coco=True).out
    assert (out / "labels" / "b.txt").read_text() == "1 0.250000 0.500000 0.250000 0.500000 0.800000\n"
    assert (out / "labels" / "none.txt").read_text() == ""
    first = {"image_id": 7, "file_name": "7.png", "category_id": 1, "bbox": [40, 60, 80, 120], "score": 0.8}
    assert load(out / "predictions.json")[0] == first
    for form in ("labels", "predictions.json", "predictions.jsonl"):
        scored = cli("evaluate", labels=tmp_path / "set", predictions=out / form, report=False, min_map=0.999)
        assert (scored.out / "metrics.json").exists()


def test_saved_names_never_collide_and_crops_are_clean(cli, clip, tmp_path, frame):
    model = write_model(tmp_path / "model", names=["../fire", "smoke"])
    for name in ("a.png", "a.bmp", "classes.png"):
        write_image(tmp_path / "in" / name, frame)
    write(tmp_path / "in" / "a.mp4", clip.read_bytes())
    out = cli("detect", model=model, source=tmp_path / "in", every=40, save_txt=True, save_crops=True).out
    labels = {"a.txt", "a.mp4_000000.txt", "a.mp4_000040.txt", "a.png.txt", "classes.png.txt", "classes.txt"}
    assert {path.name for path in (out / "labels").iterdir()} == labels
    crops = {path.name: read_image(path) for path in (out / "crops" / "___fire").iterdir()}
    assert crops.keys() == {"a.bmp_0.jpg", "a.mp4_000040_0.jpg", "a.png_0.jpg", "classes.png_0.jpg"}
    np.testing.assert_allclose(crops["a.png_0.jpg"], frame[100:180, 120:200], atol=3)


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_video_that_breaks_off_keeps_its_frames_and_says_so(cli, model, clip, tmp_path, name):
    ffmpeg("-i", clip, "-c:v", "mjpeg", tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    result = cli("detect", model=model, source=write(tmp_path / "cut" / name, whole[: len(whole) // 2]), code=2)
    count = len(found_in(result.out))
    assert 10 < count < 50 and f"{name} broke off or is damaged, after {count} of 50 frames" in result.error
    assert int(probe(result.out / "annotated" / f"{name}.mp4")["nb_read_frames"]) == count


def test_wide_pixels_are_made_square_for_the_model_and_the_output(cli, model, clip, tmp_path):
    ffmpeg("-i", clip, "-vf", "scale=160:240,setsar=2", tmp_path / "wide.mp4")
    out = cli("detect", model=model, source=tmp_path / "wide.mp4").out
    last = found_in(out)[-1]
    np.testing.assert_allclose(last["boxes"], [FIRE], atol=4)
    assert last["width"] == 320 == probe(out / "annotated" / "wide.mp4")["width"]


def test_the_second_look_adds_what_watch_would_count(cli, tmp_path):
    model = write_model(tmp_path / "model", names=["fire", "person"], thresholds={"fire": 0.5, "person": 0.5})
    for name, kind, score in (("fire.png", 0, 0.8), ("person.png", 1, 0.8), ("weak.png", 0, 0.2)):
        write_image(tmp_path / "in" / name, draw(blank(), FIRE, kind, score))
    plain = found_in(cli("detect", model=model, source=tmp_path / "in").out)
    result = cli("detect", model=model, source=tmp_path / "in", second_look="true")
    judged = found_in(result.out)
    assert [line.pop("flagged") for line in judged] == [True, False, False] and "1 flagged" in result.text
    scores = [line.pop("alarm_score") for line in judged]
    assert scores[0] == pytest.approx(0.8) and 0 == scores[1] <= scores[2] < 0.5
    assert judged == plain


def test_a_missing_webcam_display_or_source(cli, model, clip, tmp_path):
    assert "webcam 63 can't be opened" in cli("detect", model=model, source=63, code=2).error
    assert "DISPLAY" in cli("detect", model=model, source=clip, show=True, code=2).error
    notes = write(tmp_path / "in" / "notes.nfo", "nothing to see\n" * 100)
    assert "is not a video or an image" in cli("detect", model=model, source=notes, code=2).error
    assert "no images or videos, only notes.nfo" in cli("detect", model=model, source=notes.parent, code=2).error


def test_a_video_at_an_address_and_its_password(cli, model, clip, tmp_path):
    ffmpeg("-i", clip, "-c", "copy", "-movflags", "faststart", tmp_path / "fire.mp4")
    with serving(tmp_path) as server:
        host = f"127.0.0.1:{server.server_port}"
        result = cli("detect", model=model, source=f"http://admin:hunter2@{host}/fire.mp4?p=hunter2", save_txt=True)
        missing = cli("detect", model=model, source=f"http://admin:hunter2@{host}/none.mp4?p=hunter2", code=2)
    assert [bool(line["boxes"]) for line in found_in(result.out)] == [False] * 25 + [True] * 25
    assert not any(b"hunter2" in path.read_bytes() or "hunter2" in path.name for path in result.out.rglob("*.*"))
    assert "no such path" in missing.error and "hunter2" not in missing.error + missing.text


@pytest.mark.slow
def test_a_real_model_on_a_video_that_keeps_its_rate_and_plays_in_a_browser(cli, demo, tmp_path, page):
    source = tmp_path / "odd é.AVI"
    ffmpeg("-r", "30000/1001", "-i", demo.video, "-vf", "scale=321:241", "-c:v", "mjpeg", "-q:v", 2, source)
    out = cli("detect", model=demo.model, source=source).out
    found = found_in(out)
    assert [line["frame"] for line in found] == list(range(100))
    assert [line["time"] for line in found] == pytest.approx(np.arange(100) * 1001 / 30000, abs=1e-5)
    assert not found[0]["boxes"] and "fire" in found[-1]["classes"]
    video = out / "annotated" / "odd é.AVI.mp4"
    keys = ("codec_name", "pix_fmt", "r_frame_rate", "avg_frame_rate", "nb_read_frames", "width")
    assert list(map(probe(video).get, keys)) == ["h264", "yuv420p", "30000/1001", "30000/1001", "100", 322]
    player = write(out / "play.html", f'<meta charset=utf-8><video muted autoplay src="annotated/{video.name}">')
    page.goto(player.as_uri())
    page.wait_for_function("document.querySelector('video').currentTime > 0.3")


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_output_survives_being_stopped(model, long_video, tmp_path, how):
    out = tmp_path / "out"
    with detecting(model, long_video, out) as process:
        wait_for(lambda: len(found_in(out)) > 100)
        process.send_signal(how)
        assert process.wait(30) == (-9 if how == signal.SIGKILL else 130)
    lost = len(found_in(out)) - int(probe(out / "annotated" / "long.mp4")["nb_read_frames"])
    assert 0 <= lost <= (36 if how == signal.SIGKILL else 1) and "Traceback" not in (tmp_path / "log").read_text()


@pytest.mark.slow
def test_the_window_quits_on_q_with_saving_on(model, long_video, tmp_path, display):
    out = tmp_path / "out"
    with detecting(model, long_video, out, "show=true", env=clean_environment(DISPLAY=display.name)) as process:
        wait_for(lambda: len(found_in(out)) > 5)
        display.press_q()
        assert process.wait(30) == 0
    count = len(found_in(out))
    assert count < 20_000 and 0 <= count - int(probe(out / "annotated" / "long.mp4")["nb_read_frames"]) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("filling", ["lines", "video", "image"])
def test_a_full_disk_is_a_clear_error(model, long_video, tmp_path, filling):
    source = long_video
    if filling != "lines":
        source = write_image(tmp_path / "noise.bmp", np.random.default_rng(0).integers(100, 200, (480, 640, 3), "u1"))
    if filling == "video":
        ffmpeg("-loop", 1, "-i", source, "-frames:v", 60, "-preset", "ultrafast", source := tmp_path / "noise.mp4")
    words = [*FIRESIGHT, "detect", f"model={model}", f"source={source}", f"save={filling != 'lines'}"]
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (50_000, 50_000))
    done = subprocess.run(words, preexec_fn=limit, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "disk is full" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("launcher", [[], ["hydra/launcher=submitit_local"]])
def test_shards_merge_to_the_same_result(demo, tmp_path, launcher):
    detect = ["detect", f"source={demo.images}", "save_coco=true"]
    for name, *words in (detect, ["evaluate", f"data={demo.data}", "report=false"]):
        for part, sharding in (("whole", []), ("parts", ["shards=3", *launcher])):
            done = command(name, f"model={demo.model}", *words, *sharding, f"out={tmp_path / part / name}")
            assert done.returncode == 0, done.stderr
    same = ["predictions.jsonl", "predictions.json", "annotated/test0004.jpg", "../evaluate/metrics.json"]
    for name in same:
        assert (tmp_path / "whole/detect" / name).read_bytes() == (tmp_path / "parts/detect" / name).read_bytes()
