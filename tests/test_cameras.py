"""Cameras of each kind, against real servers on loopback."""

import os
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from itertools import islice
from types import SimpleNamespace

import av
import cv2
import numpy as np
import psutil
import pytest
from helpers import ffmpeg, free_port, lines, listening, probe, running, texture, tool, wait_for, write
from scripted import FIRESIGHT, blank, draw, find, write_model
from web_server import serving

from pipeline.errors import InputError
from pipeline.files import write_whole
from pipeline.video import camera as camera_module
from pipeline.video.camera import Camera
from pipeline.video.frames import BrokenVideo
from pipeline.video.opening import open_video
from pipeline.video.overlay import jpeg
from pipeline.video.sight import Sight
from pipeline.video.sources import find_sources
from pipeline.video.stream import SILENCE_SECONDS
from pipeline.video.window import open_window

SCENE = cv2.add(texture(0, 320, 240) // 2, texture(1, 3200, 2400)[::10, ::10] // 4)
FIRE = draw(blank(), (120, 100, 200, 180))
slow = pytest.mark.slow


def film(path, pictures, rate=10, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "bf": "0", "g": "20"} | options)
        stream.width, stream.height = 320, 240
        for pixels in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
        container.mux(stream.encode(None))
    return path


def with_noise(picture, count, deviation):
    noise = np.random.default_rng(0).normal(0, deviation, (7, *picture.shape[:2], 1))
    return [(picture + np.roll(noise[index % 7], index, 1)).clip(0, 255).astype(np.uint8) for index in range(count)]


def with_clock(picture, count):
    return [cv2.putText(picture.copy(), f"12:{index // 10:02}", (4, 16), 0, 0.5, (255,) * 3) for index in range(count)]


@contextmanager
def watching(address, blind_after=0, verify_tls="true"):
    """A started camera, and a list that gains each frame's arrival."""
    changed = threading.Condition()
    camera = Camera(next(find_sources(address, verify_tls)), 10, changed, 1, blind_after)
    arrivals = []
    done = threading.Event()

    def take():
        while not done.is_set():
            with changed:
                if changed.wait_for(lambda: camera.newest, 0.05):
                    arrivals.append(camera.newest)
                    camera.newest = None

    threading.Thread(target=take, daemon=True).start()
    camera.start()
    try:
        yield camera, arrivals
    finally:
        camera.stop()
        done.set()


def command(folder, *words):
    """Runs on the scripted detector, in another process."""
    keys = [f"model={write_model(folder / 'model')}", f"out={folder / 'out'}"]
    return running([*FIRESIGHT, *words, *keys], folder / "log")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    for name in ("camera", "other"):
        words = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
        words += ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost", "-keyout", f"{name}.key", "-out", name]
        subprocess.run([tool("openssl"), *words], cwd=folder, check=True, capture_output=True)
    return SimpleNamespace(file=folder / "camera", key=folder / "camera.key", other=folder / "other")


@pytest.fixture(scope="module")
def rtsp(tmp_path_factory, certificate):
    """A server for rtsp:// and rtsps://. Readers need the password."""
    plain, secure = free_port(), free_port()
    settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
        "rtspAddress": f"127.0.0.1:{plain}",
        "rtspsAddress": f"127.0.0.1:{secure}",
        "rtspEncryption": "optional",
        "rtspServerCert": str(certificate.file),
        "rtspServerKey": str(certificate.key),
        "rtspTransports": ["tcp"],
        "paths": {"all_others": {}},
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "admin", "pass": "hunter2", "permissions": [{"action": "read"}]},
        ],
    }
    folder = tmp_path_factory.mktemp("rtsp")

    @contextmanager
    def feed(name, clip):
        words = ["-nostdin", "-re", "-stream_loop", -1, "-i", clip, "-c", "copy", "-rtsp_transport", "tcp"]
        with running([tool("ffmpeg"), *words, "-f", "rtsp", f"rtsp://127.0.0.1:{plain}/{name}"]) as process:
            wait_for(lambda: f"is publishing to path '{name}'" in (folder / "log").read_text())
            yield SimpleNamespace(
                process=process,
                plain=f"rtsp://admin:hunter2@127.0.0.1:{plain}/{name}",
                secure=f"rtsps://admin:hunter2@127.0.0.1:{secure}/{name}",
            )

    with running([tool("mediamtx"), write(folder / "mediamtx.yml", settings)], folder / "log", cwd=folder):
        wait_for(lambda: listening(plain) and listening(secure))
        yield feed


def problems_seen(path, blind_after):
    """What is said of a video's picture at each of its frames, without waiting for them."""
    sight = Sight(blind_after)
    problems = []
    with open_video(next(find_sources(str(path)))) as video:
        for position in video.positions():
            sight.see(position, video.is_keyframe(), video.pixels)
            problems.append(sight.problem)
    return problems


CODINGS = {
    "constant quality": {"crf": "23"},
    "poor quality": {"crf": "35", "tune": "zerolatency"},
    "constant rate": {"b": "200k", "maxrate": "200k", "bufsize": "400k", "tune": "zerolatency"},
    "rare keyframes": {"crf": "23", "g": "60"},
}


@pytest.mark.parametrize("coding", CODINGS)
def test_a_frozen_picture_is_told_from_a_quiet_scene(tmp_path, coding):
    frozen = film(tmp_path / "frozen.mp4", [SCENE] * 250, **CODINGS[coding])
    problems = problems_seen(frozen, 10)
    began = problems.index("is frozen: it repeats one picture")
    assert began >= 100 and all(problems[began:])
    assert not any(problems_seen(film(tmp_path / "quiet.mp4", with_noise(SCENE, 250, 1), **CODINGS[coding]), 10))


def test_a_black_picture_is_told_from_a_dark_scene(tmp_path):
    black = np.full_like(SCENE, 8)
    for pictures in (with_noise(black, 50, 3), with_clock(black, 50)):
        problems = problems_seen(film(tmp_path / "black.mp4", [*pictures, SCENE] + [SCENE] * 12), 3)
        assert (problems[25], problems[45], problems[-1]) == (None, "shows a black picture", None)
    night = cv2.circle(black.copy(), (200, 100), 3, (90, 160, 200), -1)
    for pictures in (with_noise(night, 60, 2), with_noise(SCENE // 6, 60, 2), with_clock(SCENE, 60)):
        assert not any(problems_seen(film(tmp_path / "dark.mp4", pictures), 3))


@slow
def test_a_frozen_stream_is_blind_and_keeps_giving_frames(rtsp, tmp_path):
    frozen = film(tmp_path / "frozen.mp4", [SCENE] * 20, g="5")
    quiet = film(tmp_path / "quiet.mp4", with_noise(SCENE, 300, 1), g="5")
    with (
        rtsp("frozen", frozen) as first,
        rtsp("quiet", quiet) as second,
        watching(first.plain, blind_after=1.5) as (blind, arrivals),
        watching(second.plain, blind_after=1.5) as (seeing, _),
    ):
        assert "is frozen" in wait_for(blind.blindness) and "hunter2" not in blind.blindness()
        count = len(arrivals)
        wait_for(lambda: len(arrivals) > count + 3 and seeing.frames > 30)
        assert (blind.trouble(), seeing.blindness()) == (None, None)


@slow
def test_a_stalled_stream_gives_no_frame_from_before_its_silence(rtsp, tmp_path):
    times = []
    with (
        rtsp("stalled", film(tmp_path / "fire.mp4", [FIRE] * 10, g="2")) as feed,
        open_video(next(find_sources(feed.plain)), threads=1) as video,
        pytest.raises(BrokenVideo, match="broke off"),
    ):
        for position in video.positions():
            feed.process.send_signal(signal.SIGSTOP)
            times.append(position)
    assert times and times[-1] - times[0] < SILENCE_SECONDS - 0.2


@slow
def test_keyframes_twelve_seconds_apart(rtsp, tmp_path):
    with rtsp("rare", film(tmp_path / "rare.mp4", [FIRE] * 120, g="120")) as address:
        time.sleep(0.3)  # so that the first keyframe is missed
        with watching(address.plain) as (camera, arrivals):
            wait_for(lambda: arrivals or camera.trouble())
            assert camera.trouble() is None and len(find(arrivals[0].pixels)) == 1


@slow
def test_a_live_playlist_is_played_evenly_across_its_segments_and_alarms(tmp_path):
    clip = film(tmp_path / "fire.mp4", [FIRE] * 180, g="60")
    ffmpeg("-i", clip, "-c", "copy", "-hls_time", 6, tmp_path / "part.m3u8")

    def publish(count):
        segments = "".join(f"#EXTINF:6.0,\npart{index}.ts\n" for index in range(count))
        write_whole(tmp_path / "live.m3u8", f"#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXT-X-MEDIA-SEQUENCE:0\n{segments}")

    publish(2)
    with serving(tmp_path) as server:
        address = f"http://127.0.0.1:{server.server_port}/live.m3u8"
        with (
            command(tmp_path, "watch", f"source={address}", "page=false", "persist=2"),
            watching(address) as (camera, arrivals),
        ):
            wait_for(lambda: camera.frames > 10)
            publish(3)
            wait_for(lambda: camera.frames > 70 or camera.trouble())
            assert camera.trouble() is None
            assert wait_for(lambda: lines(tmp_path / "out" / "events.jsonl"))[0]["event"] == "alarm"
    # In a burst, all but a frame or two of each segment would be dropped.
    assert len(arrivals) > 30 and arrivals[-1].at - arrivals[0].at > 5 and len(find(arrivals[-1].pixels)) == 1


@slow
def test_an_address_that_gives_one_picture_is_asked_again(tmp_path):
    write_whole(tmp_path / "snapshot.cgi", jpeg(SCENE))
    with serving(tmp_path) as server:
        address = f"http://127.0.0.1:{server.server_port}/snapshot.cgi?loginpas=hunter2"
        with watching(address, blind_after=1) as (camera, arrivals):
            assert "is frozen" in wait_for(lambda: camera.blindness() or camera.trouble())
            write_whole(tmp_path / "snapshot.cgi", jpeg(FIRE))
            wait_for(lambda: find(arrivals[-1].pixels).scores.max(initial=0) > 0.85 and not camera.blindness())
            (tmp_path / "snapshot.cgi").unlink()
            assert "no such path" in wait_for(camera.trouble) and "hunter2" not in camera.trouble()


@slow
def test_a_motion_jpeg_stream(tmp_path):
    port = free_port()
    words = ["-nostdin", "-re", "-stream_loop", -1, "-i", film(tmp_path / "fire.mp4", [FIRE] * 10), "-f", "mpjpeg"]
    with running([tool("ffmpeg"), *words, "-listen", 1, f"http://127.0.0.1:{port}/video"]) as server:
        wait_for(lambda: any(one.laddr.port == port for one in psutil.Process(server.pid).net_connections()))
        with open_video(next(find_sources(f"http://127.0.0.1:{port}/video"))) as video:
            assert [len(find(frame.pixels)) for frame in islice(video.frames(), 12)] == [1] * 12
            assert video.live and not video.still


@slow
def test_detect_keeps_what_a_stream_gave_before_it_was_cut(rtsp, tmp_path):
    with ExitStack() as stack:
        with rtsp("cut", film(tmp_path / "fire.mp4", [FIRE] * 10, g="2")) as address:
            process = stack.enter_context(command(tmp_path, "detect", f"source={address.plain}"))
            wait_for(lambda: len(lines(tmp_path / "out" / "predictions.jsonl")) > 5)
        assert process.wait(60) == 2
    found = lines(tmp_path / "out" / "predictions.jsonl")
    log = (tmp_path / "log").read_text()
    assert all(line["classes"] == ["fire"] for line in found) and "broke off" in log
    assert "hunter2" not in log + "".join(path.read_text() for path in tmp_path.glob("out/*.json*"))
    assert int(probe(tmp_path / "out" / "annotated" / "camera.mp4")["nb_read_frames"]) == len(found)


def first_frame(address, verify_tls="true"):
    with open_video(next(find_sources(address, str(verify_tls)))) as video:
        return next(video.frames()).pixels


@slow
@pytest.mark.parametrize("kind", ["https", "playlist", "rtsps"])
def test_certificates_are_checked_and_can_be_trusted(rtsp, certificate, tmp_path, monkeypatch, kind):
    clip = film(tmp_path / "fire.mp4", [FIRE] * 10, g="2")
    ffmpeg("-i", clip, "-c", "copy", tmp_path / "fire.m3u8")
    with serving(tmp_path, certificate.file, certificate.key) as server, rtsp(kind, clip) as feed:
        web = f"https://127.0.0.1:{server.server_port}"
        address = {"https": f"{web}/fire0.ts", "playlist": f"{web}/fire.m3u8", "rtsps": feed.secure}[kind]
        for refusing in ("true", certificate.other):
            with pytest.raises(BrokenVideo, match="self-signed, give verify_tls="):
                first_frame(address, refusing)
        for accepting in ("false", certificate.file):
            assert len(find(first_frame(address, accepting))) == 1
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate.file))  # as if an authority had signed it
        assert len(find(first_frame(address))) == 1
    with pytest.raises(InputError, match="verify_tls=nowhere is not a file"):
        first_frame(address, "nowhere")


@slow
def test_a_wrong_password_is_named_but_not_shown(rtsp, tmp_path):
    with rtsp("locked", film(tmp_path / "fire.mp4", [FIRE] * 10)) as address, pytest.raises(BrokenVideo) as refusal:
        first_frame(address.plain.replace("hunter2", "hunter3"))
    assert "refused the user or password" in str(refusal.value) and "hunter3" not in str(refusal.value)


def test_a_webcam_is_first_opened_on_the_thread_that_starts_it(monkeypatch):
    threads = []

    def logged(*arguments):
        threads.append(threading.current_thread())
        return open_video(*arguments)

    monkeypatch.setattr(camera_module, "open_video", logged)
    with watching("63") as (camera, _):
        assert threads[0] is threading.current_thread() and "webcam 63 can't be opened" in camera.trouble()


@slow
def test_a_display_that_dies_or_is_dead_never_ends_the_process(monkeypatch, caplog):
    reading, writing = os.pipe()
    with running([tool("Xvfb"), "-displayfd", writing, "-nolisten", "tcp"], pass_fds=[writing]) as server:
        monkeypatch.setenv("DISPLAY", f":{os.read(reading, 16).decode().strip()}")
        window = open_window(None, by_default=True)
        assert window.show(SCENE)
        server.terminate()
        server.wait()
    os.close(reading)
    os.close(writing)
    wait_for(lambda: window.show(SCENE) and "Carrying on without it" in caplog.text)
    assert window.show(SCENE)
    window.close()
    assert open_window(None, by_default=True) is None and "Running without a window" in caplog.text
    with pytest.raises(InputError, match="no window can be opened on DISPLAY"):
        open_window(True, by_default=False)
