import itertools
import os
import resource
import shutil
import signal
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from helpers import (
    FIRESIGHT,
    clean_environment,
    command,
    ffmpeg,
    free_port,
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

from pipeline.boxes import pairwise_iou
from pipeline.data.images import read_image
from pipeline.data.scenes import film
from pipeline.inference import Detector
from pipeline.inference.runtimes import OpenVinoRuntime


@pytest.fixture(scope="module")
def frame():
    return list(film(4, 320, 240, 0))[-1]


@pytest.fixture(scope="module")
def reference(demo):
    from pipeline.yolo import setup

    return setup.ultralytics.YOLO(shutil.copy(demo.weights, os.environ["FIRESIGHT_CACHE"]))


@pytest.fixture(scope="module", params=["openvino-fp32", "onnx", "torch-fp32"])
def exact(demo, request):
    return Detector(demo.weights, imgsz=192, conf=0.002, runtime=request.param)


@pytest.mark.parametrize("size", [(333, 217), (217, 333), (3840, 2160), (21, 13), (192, 192), (900, 7)])
def test_boxes_match_ultralytics_predict(exact, reference, frame, size):
    pixels = cv2.resize(frame, size)
    ours, theirs = exact(pixels), reference.predict(pixels, imgsz=192, conf=0.002)[0].boxes
    assert ours.classes.tolist() == theirs.cls.tolist() and (len(ours) or min(size) < 10)
    np.testing.assert_allclose(ours.xyxy, theirs.xyxy, atol=0.5)
    np.testing.assert_allclose(ours.scores, theirs.conf, atol=1e-3)


def test_streaming_keeps_order_and_holds_few_frames(exact, frame):
    frames, taken = [cv2.resize(frame, (100 + 40 * (index // 3), 120)) for index in range(12)], itertools.count()
    endless = (pixels for pixels, _ in zip(itertools.cycle(frames), taken))
    for expected, (pixels, boxes) in zip(frames, exact.stream(endless)):
        assert pixels is expected
        np.testing.assert_allclose(boxes.xyxy, exact(expected).xyxy, atol=0.01)
    assert next(taken) < 64 + 2 * os.cpu_count()


def test_a_runtimes_first_call_runs_alone(demo, frame, monkeypatch):
    real, events = OpenVinoRuntime.__call__, []

    def logged(self, images):
        events.append("in")
        outputs = real(self, images)
        events.append("out")
        return outputs

    monkeypatch.setattr(OpenVinoRuntime, "__call__", logged)
    assert len(list(Detector(demo.weights).stream([frame] * 8))) == 8
    assert events[:2] == ["in", "out"]


def test_frames_of_another_kind_are_refused(exact, frame):
    for wrong in (frame[..., 0], frame / 255, None):
        with pytest.raises(ValueError, match="uint8 array in BGR"):
            exact(wrong)


def test_the_export_picks_the_fastest_accurate_runtime_and_stands_alone(demo, tmp_path, frame, monkeypatch):
    manifest = load(demo.model / "model.json")
    variants, base = manifest["variants"], manifest["variants"]["openvino-fp32"]
    allowed = [
        name
        for name, row in variants.items()
        if row["map"] >= base["map"] - 0.01 and row["map50"] >= base["map50"] - 0.015
    ]
    assert {"onnx", "openvino-int8"} <= set(variants)
    assert manifest["runtime"] == max(allowed, key=lambda name: variants[name]["fps"])
    monkeypatch.setenv("FIRESIGHT_CACHE", str(tmp_path / "empty"))
    detector = Detector(shutil.copytree(demo.model, tmp_path / "moved é"))
    assert dict(zip(detector.names, detector.thresholds)) == manifest["thresholds"]["per_class"]
    for size in ((320, 240), (240, 320)):
        assert 0 in detector(cv2.resize(frame, size)).classes


def test_a_checkpoint_is_converted_once_by_content(demo, tmp_path):
    assert (
        Detector(shutil.copy(demo.weights, tmp_path / "other.pt")).model.folder == Detector(demo.weights).model.folder
    )


def test_a_folder_of_awkward_images(cli, demo, tmp_path, frame):
    root, exif = tmp_path / "photos [1]", Image.Exif()
    write_image(root / "a" / "same.png", frame)
    write_image(root / "b" / "same.png", np.zeros_like(frame))
    write_image(root / "火 é.JPG", frame)
    write_image(root / "alpha.png", cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA))
    write_image(root / "deep.png", frame.astype(np.uint16) * 257)
    write_image(root / "deep.tif", frame.astype(np.uint16) * 257)
    write_image(root / "grey.png", frame[..., 2])
    exif[0x0112] = 6
    Image.fromarray(np.rot90(frame[..., ::-1])).save(root / "turned.jpg", exif=exif, quality=95)
    write(root / "cut.jpg", (root / "turned.jpg").read_bytes()[:4000])
    write(root / "empty.png", b"")
    before = snapshot(root)

    result = cli("detect", model=demo.model, source=root, code=2)
    found = {line["file"]: line for line in lines(result.out / "predictions.jsonl")}
    assert "2 of the inputs" in result.error and "cut.jpg" in result.error and "empty.png" in result.error
    assert len(found) == 8 and found["b/same.png"]["boxes"] == [] and snapshot(root) == before
    assert {(line["width"], line["height"]) for line in found.values()} == {(320, 240)}
    expected = np.array(found["a/same.png"]["boxes"])
    for name in ("火 é.JPG", "alpha.png", "deep.png", "deep.tif", "turned.jpg"):
        assert pairwise_iou(expected, np.array(found[name]["boxes"])).max(axis=1).min() > 0.85
    saved = {name: read_image(result.out / "annotated" / name) for name in found}
    assert not saved["b/same.png"].any() and (saved["a/same.png"] != frame).any()
    globbed = cli("detect", model=demo.model, source=root / "*" / "*.png", save=False).out
    assert [line["file"] for line in lines(globbed / "predictions.jsonl")] == ["a/same.png", "b/same.png"]
    assert not (globbed / "annotated").exists()


def test_video_keeps_its_rate_and_plays_in_a_browser(cli, demo, tmp_path, page):
    ffmpeg(
        "-r", "30000/1001", "-i", demo.video, "-vf", "scale=321:241", "-c:v", "mjpeg", "-q:v", 2, tmp_path / "odd é.AVI"
    )
    out = cli("detect", model=demo.model, source=tmp_path / "odd é.AVI").out
    found, video = lines(out / "predictions.jsonl"), out / "annotated" / "odd é.AVI.mp4"
    assert [line["frame"] for line in found] == list(range(100))
    assert [line["time"] for line in found] == pytest.approx(np.arange(100) * 1001 / 30000, abs=1e-5)
    assert not found[0]["boxes"] and "fire" in found[-1]["classes"]
    keys = ("codec_name", "pix_fmt", "r_frame_rate", "avg_frame_rate", "nb_read_frames", "width")
    assert [probe(video)[key] for key in keys] == ["h264", "yuv420p", "30000/1001", "30000/1001", "100", 322]
    page.goto(
        write(out / "play.html", f'<meta charset=utf-8><video muted autoplay src="annotated/{video.name}">').as_uri()
    )
    page.wait_for_function("document.querySelector('video').currentTime > 0.3")


def test_video_rotation(cli, demo, tmp_path):
    ffmpeg("-i", demo.video, "-vf", "transpose=1", tmp_path / "sideways.mp4")
    try:
        ffmpeg("-display_rotation", 90, "-i", tmp_path / "sideways.mp4", "-c", "copy", tmp_path / "phone.mp4")
    except subprocess.CalledProcessError:  # FFmpeg before 6
        ffmpeg("-i", tmp_path / "sideways.mp4", "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "phone.mp4")
    last = lines(cli("detect", model=demo.model, source=tmp_path / "phone.mp4", save=False).out / "predictions.jsonl")[
        -1
    ]
    assert (last["width"], last["height"]) == (480, 360)
    assert last["boxes"][last["classes"].index("fire")][3] > 300


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_video_that_breaks_off_keeps_its_frames_and_says_so(cli, demo, tmp_path, name):
    whole = tmp_path / name
    ffmpeg("-i", demo.video, "-f", "lavfi", "-i", "sine=duration=6", "-movflags", "faststart", whole)
    cli("detect", model=demo.model, source=whole, save=False)  # sound that outlasts the picture is no damage
    cut = write(tmp_path / "cut" / name, whole.read_bytes()[: whole.stat().st_size // 2])
    result = cli("detect", model=demo.model, source=cut, code=2)
    count = len(lines(result.out / "predictions.jsonl"))
    assert 10 < count < 100 and f"{name} broke off or is damaged, after {count} " in result.error
    assert int(probe(next((result.out / "annotated").iterdir()))["nb_read_frames"]) == count


def test_a_trimmed_video_is_not_damaged(cli, demo, tmp_path):
    ffmpeg("-i", demo.video, "-g", 100, tmp_path / "whole.mp4")
    ffmpeg("-ss", 1, "-i", tmp_path / "whole.mp4", "-c", "copy", tmp_path / "trimmed.mp4")
    out = cli("detect", model=demo.model, source=tmp_path / "trimmed.mp4", save=False).out
    assert len(lines(out / "predictions.jsonl")) == 75


@pytest.fixture(scope="module")
def long_video(demo, tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.mp4"
    ffmpeg("-stream_loop", 200, "-i", demo.video, "-c", "copy", path)
    return path


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_output_survives_being_stopped(demo, long_video, tmp_path, how):
    out = tmp_path / "out"
    with running(
        [*FIRESIGHT, "detect", f"model={demo.model}", f"source={long_video}", f"out={out}"], tmp_path / "log"
    ) as process:
        wait_for(lambda: len(lines(out / "predictions.jsonl")) > 100)
        process.send_signal(how)
        assert process.wait(30) == (-9 if how == signal.SIGKILL else 130)
    lost = len(lines(out / "predictions.jsonl")) - int(probe(out / "annotated" / "long.mp4")["nb_read_frames"])
    assert 0 <= lost <= (36 if how == signal.SIGKILL else 1) and "Traceback" not in (tmp_path / "log").read_text()


def test_the_window_quits_on_q_with_saving_on(demo, long_video, tmp_path, display):
    words = [
        *FIRESIGHT,
        "detect",
        f"model={demo.model}",
        f"source={long_video}",
        "show=true",
        f"out={tmp_path / 'out'}",
    ]
    with running(words, env=clean_environment(DISPLAY=display.name)) as process:
        wait_for(lambda: len(lines(tmp_path / "out" / "predictions.jsonl")) > 5)
        display.press_q()
        assert process.wait(30) == 0
    count = len(lines(tmp_path / "out" / "predictions.jsonl"))
    assert count < 20_000 and 0 <= count - int(probe(tmp_path / "out/annotated/long.mp4")["nb_read_frames"]) <= 1


def test_a_full_disk_is_a_clear_error(demo, long_video, tmp_path):
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (200_000, 200_000))
    done = command("detect", f"model={demo.model}", f"source={long_video}", f"out={tmp_path / 'out'}", preexec_fn=limit)
    assert done.returncode == 2 and "disk is full" in done.stderr and "Traceback" not in done.stderr


def test_a_url_and_its_password(cli, demo):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=demo.video.parent)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://admin:hunter2@127.0.0.1:{server.server_port}/fire.mp4"
        out = cli("detect", model=demo.model, source=url, max_frames=20).out
        server.shutdown()
    assert len(lines(out / "predictions.jsonl")) == 20
    assert not any(b"hunter2" in path.read_bytes() or "hunter2" in path.name for path in out.rglob("*.*"))
    refused = command("detect", f"model={demo.model}", f"source=rtsp://admin:hunter2@127.0.0.1:{free_port()}/a")
    assert (
        refused.returncode == 2
        and "can't be opened" in refused.stderr
        and "hunter2" not in refused.stderr + refused.stdout
    )


def test_a_missing_webcam_and_a_bad_model(cli, demo, tmp_path):
    assert "webcam 63 can't be opened" in cli("detect", model=demo.model, source=63, code=2).error
    assert "DISPLAY" in cli("detect", model=demo.model, source=demo.video, show=True, code=2).error
    assert (
        "can't be loaded" in cli("detect", model=write(tmp_path / "a.pt", b"nothing"), source=demo.video, code=2).error
    )


def test_a_checkpoint_runs_no_code(cli, demo, tmp_path):
    import torch

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Trap()}, tmp_path / "trap.pt")
    cli("detect", model=tmp_path / "trap.pt", source=demo.video, code=2)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("launcher", [[], ["hydra/launcher=submitit_local"]])
def test_shards_merge_to_the_same_result(demo, tmp_path, launcher):
    for name, *words in (["detect", f"source={demo.images}"], ["evaluate", f"data={demo.data}", "report=false"]):
        for part, sharding in (("whole", []), ("parts", ["shards=3", *launcher])):
            done = command(name, f"model={demo.model}", *words, *sharding, f"out={tmp_path / part / name}")
            assert done.returncode == 0, done.stderr
    for name in ("detect/predictions.jsonl", "detect/annotated/test0004.jpg", "evaluate/metrics.json"):
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "parts" / name).read_bytes()
