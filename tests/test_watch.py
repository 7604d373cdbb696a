"""`watch` as a command: on the scripted detector, and end to end with a real model and a real RTSP server."""

import signal
import subprocess
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import requests
from helpers import (
    FIRESIGHT,
    ROOT,
    clean_environment,
    ffmpeg,
    free_port,
    lines,
    listening,
    load,
    probe,
    running,
    texture,
    tool,
    wait_for,
    write,
)
from scripted import blank, draw, write_model
from watching import (
    FIRE,
    LAMP,
    PASSWORD,
    alarms,
    kinds,
    receiver,
    scene,
    server,
    still_camera,
    watching,
    write_video,
)

import pipeline
from pipeline.alarm import monitor, post
from pipeline.alarm.folder import read_alarms
from pipeline.alarm.recorder import MediaStore
from pipeline.boxes import Boxes
from pipeline.config.request import defaults
from pipeline.data.images import read_image
from pipeline.inference.second_look import Judge
from pipeline.stages.watch import Config

QUICK = {"persist": 0.4, "clear_after": 0.5, "page": False}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def videos(tmp_path):
    """A fire from 2 s on in barn.mp4, beside a lamp that is there throughout; and none in quiet.mp4."""
    write_video(tmp_path / "videos/barn.mp4", lambda now: scene(LAMP, FIRE) if now >= 2 else scene(LAMP), 5)
    write_video(tmp_path / "videos/quiet.mp4", lambda now: scene(), 3)
    return tmp_path / "videos"


def test_alarms_are_scored_and_keep_their_pictures(model, videos, tmp_path):
    fires = write(tmp_path / "fires.csv", "video,start,end\nbarn.mp4,2,\nquiet.mp4,0,1")
    result = pipeline.watch(model=model, source=videos, fires=fires, persist=1, out=tmp_path / "out")
    scores = load(result.out / "alarm_scores.json")
    assert (scores["fires"], scores["fires_caught"], scores["false_alarms"]) == (2, 1, 1)
    assert scores["median_seconds_to_alarm"] == result.scores.median_seconds_to_alarm == pytest.approx(1.2, abs=0.21)
    low, high = scores["false_alarms_per_hour_interval"]
    assert low < scores["false_alarms_per_hour"] == pytest.approx(900) and high > 5000
    lamp, fire = scores["videos"][0]["alarms"]
    assert (lamp["false"], fire["false"]) == (True, False)
    np.testing.assert_allclose(lamp["boxes"] + fire["boxes"], [LAMP, FIRE], atol=2)
    clean, drawn = (read_image(result.out / fire[kind]).astype(int) for kind in ("frame", "snapshot"))
    assert abs(clean - scene(LAMP, FIRE))[:20].max() < 10 < abs(drawn - clean)[:20].max()
    assert [alarm.frame for alarm in read_alarms(result.out)] == [result.out / one.frame for one in result.alarms]


@pytest.mark.parametrize("start", ["01:15:00", "5"])
def test_a_fire_that_starts_after_its_video_is_refused(cli, model, videos, tmp_path, start):
    fires = write(tmp_path / "fires.csv", f"video,start,end\nbarn.mp4,{start},01:30:00")
    result = cli("watch", model=model, source=videos, fires=fires, code=2)
    assert "line 2" in result.error and "ends at 5.0 s" in result.error and not result.out.exists()


def test_named_cameras_have_their_own_settings(cli, model, videos, tmp_path):
    own = ["", "ignore: [[0, 0, 0.5, 0.5]]", "conf: 0.95", "class_conf: {fire: 0.95}", "persist: 4", "fps: 1"]
    entries = [f"  - name: c{index}\n    source: videos/barn.mp4\n    {keys}\n" for index, keys in enumerate(own)]
    site = write(tmp_path / "site.yaml", f"persist: 1\nclass_conf: {{fire: 0.5}}\ncameras:\n{''.join(entries)}")
    result = cli("watch", model=model, config=site, fires=write(tmp_path / "fires.csv", "video,start,end"))
    scored = load(result.out / "alarm_scores.json")["videos"]
    assert {video["source"]: video["false_alarms"] for video in scored} == {
        "c0": 2,
        "c1": 1,
        "c2": 0,
        "c3": 0,
        "c4": 1,
        "c5": 2,
    }
    assert [video["checked"] for video in scored[-2:]] == [50, 6] and "on c1" in alarms(result.out)[2]["text"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cameras:\n  - name: a\n    source: 0\n    fsp: 3", "line 4"),
        ("cameras:\n  - name: a\n    source: 0\n    fps: -3", "line 4"),
        ("cameras:\n  - source: rtsp://admin:hunter2@127.0.0.1/a", "needs both a name and a source"),
        ("cameras:\n  - {name: 'rtsp://admin:hunter2@127.0.0.1/a', source: 0}", "plain name"),
        ("cameras:\n  - {name: a, source: 0}\n  - {name: a, source: 1}", "more than one is named a"),
        ("cameras:\n  - {name: a, source: 0, ignore: [[0, 0, 640, 480]]}", "a's ignore"),
        ("source: admin:hunter2@127.0.0.1/a", "scheme"),
        ("source: 0\ntoken: ''", "token= is empty"),
        ("source: 0\nhost: 0.0.0.0", "give a token="),
        ("source: 0\nwebhook: ''", "webhook= must be a URL"),
        ("source: 0\nnotify: nonsense://hunter2", "target 1"),
    ],
)
def test_a_wrong_site_is_refused(cli, model, tmp_path, text, message):
    error = cli("watch", model=model, config=write(tmp_path / "site.yaml", text), code=2).error
    assert message in error and PASSWORD not in error


def test_the_example_site_loads(model, monkeypatch):
    addresses = {"BARN": "rtsp://127.0.0.1/a", "HILLSIDE": "https://127.0.0.1/b.jpg", "WORKSHOP": "0"}
    targets = {
        "PHONE": "ntfy://127.0.0.1/a",
        "MAIL": "mailto://127.0.0.1?from=me@example.org",
        "BROKER": "mqtt://127.0.0.1/c",
    }
    for name, value in (addresses | targets | {"TOKEN": "a-long-enough-token"}).items():
        monkeypatch.setenv(name, value)
    config = defaults("watch", Config, config=ROOT / "docs/site.yaml", model=model)
    barn, hillside, workshop = config.setups(config.sources(), parallel=True)
    assert (barn.source.name, barn.fps, barn.zones) == ("Barn", 5, [(0.7, 0, 1, 0.25)])
    assert barn.policy.thresholds.tolist() == [0.25, 0.3] and workshop.policy.thresholds.tolist() == [0.4, 0.4]
    assert (hillside.source.verify_tls, hillside.fps, hillside.policy.persist) == ("false", 2, 5)
    assert [len(one.predictor.plan(blank(1280, 720))) > 0 for one in (barn, hillside)] == [False, True]
    assert (workshop.source.address, workshop.blind_after, len(config.channels())) == (0, 0, 3)


def test_the_disk_cap_deletes_only_our_oldest_files_and_spares_marked_frames(tmp_path):
    own, spared = write(tmp_path / "alarms" / "2020 notes.txt", "mine"), []
    store = MediaStore(tmp_path, 30_000, lambda: spared)
    kept = []
    for _ in range(9):
        kept.append(store.pictures(0, texture(0), Boxes(), []))
        spared[:] = [tmp_path / kept[0].frame]
    store.close()
    left = set(tmp_path.glob("*/*.jpg")) - set(spared)
    assert 0 < sum(path.stat().st_size for path in left) <= 30_000 and own.exists() and spared[0].exists()
    assert tmp_path / kept[-1].frame in left and tmp_path / kept[0].snapshot not in left


def test_a_log_that_was_cut_short_still_opens(cli, model, videos, tmp_path, caplog):
    out = cli("watch", model=model, source=videos, fires=write(tmp_path / "f.csv", "video,start,end")).out
    log = out / "events.jsonl"
    log.write_bytes(log.read_bytes()[:-20])
    assert len(read_alarms(out)) == 1 and "line 2" in caplog.text


@pytest.mark.slow
def test_a_fire_beside_a_lamp_gets_its_own_alarm_and_a_stop_closes_both(tmp_path):
    out = tmp_path / "out"
    with still_camera(scene(LAMP)) as camera, receiver() as hook:
        words = [f"source={camera.url}", f"webhook={hook.url}", f"out={out}", "clip_before=0", "fps=1000", "port=0"]
        with watching(tmp_path, *words) as process:
            wait_for(lambda: hook.received)
            camera.frame = scene(LAMP, FIRE)
            wait_for(lambda: len(hook.received) == 2)
            process.terminate()
            assert process.wait(30) == 0
    lamp, fire, *closed = found = lines(out / "events.jsonl")
    assert hook.received == found and [event["standing"] for event in found] == [1, 2, 1, 0]
    np.testing.assert_allclose(lamp["boxes"] + fire["boxes"], [LAMP, FIRE], atol=2)
    assert [(event["event"], event["alarm"]) for event in closed] == [("cleared", lamp["id"]), ("cleared", fire["id"])]
    assert "may still be burning" in closed[1]["text"] and lamp["snapshot"] != fire["snapshot"]
    assert all(probe(out / alarm["clip"])["codec_name"] == "h264" for alarm in (lamp, fire))
    assert load(out / "watch.json")["cameras"][0]["state"] == "stopped"
    assert not [path for path in (*out.rglob("*.*"), tmp_path / "log") if PASSWORD.encode() in path.read_bytes()]


@pytest.mark.slow
def test_a_kill_loses_neither_the_clip_nor_an_event(cli, tmp_path):
    out = tmp_path / "out"
    with still_camera(scene(FIRE)) as camera, receiver() as hook:
        hook.status = 503
        words = [f"source={camera.url}", f"webhook={hook.url}", f"out={out}", "page=false", "clip_after=300"]
        with watching(tmp_path, *words, env=clean_environment(FIRESIGHT_CACHE=str(tmp_path / "cache"))):
            wait_for(lambda: alarms(out) and (out / alarms(out)[0]["clip"]).exists() and hook.tries)
            assert "in use" in cli("watch", model=tmp_path / "model", source=camera.url, out=out, code=2).error
        assert int(probe(out / alarms(out)[0]["clip"])["nb_read_frames"]) >= 2
        hook.status = 200
        camera.frame = scene()
        cli("watch", model=tmp_path / "model", source=camera.url, webhook=hook.url, out=out, duration=0, page=False)
    assert kinds(out) == ["alarm", "cleared"] and hook.received == lines(out / "events.jsonl")
    assert "interrupted" in hook.received[1]["reason"]


@pytest.mark.slow
def test_a_camera_that_is_down_at_boot_then_black_then_burning(tmp_path):
    out, port = tmp_path / "out", free_port()
    dark = np.zeros_like(scene())
    with still_camera() as camera, receiver() as hook:
        words = [f"source={camera.url}", f"webhook={hook.url}", f"out={out}", "blind_after=0.5", f"port={port}"]
        with watching(tmp_path, *words, env=clean_environment(DISPLAY=f":{port}")):  # where no display listens
            wait_for(lambda: hook.received)
            camera.frame = dark
            wait_for(lambda: len(hook.received) == 3)
            health = requests.get(f"http://127.0.0.1:{port}/health")
            assert health.status_code == 503 and health.json()["cameras"][0]["state"] == "blind"
            # In the strip for captions, so that the camera stays blind.
            camera.frame = draw(dark.copy(), (100, 2, 140, 24))
            wait_for(lambda: "alarm" in kinds(out))
            assert kinds(out) == ["camera_down", "camera_up", "camera_blind", "alarm"]
            camera.frame = scene(FIRE)
            wait_for(lambda: kinds(out).count("camera_up") == 2)
    assert "black" in hook.received[2]["text"] and PASSWORD not in str(hook.received)


@pytest.mark.slow
def test_a_second_look_that_hangs_holds_up_no_camera_and_no_alarm(model, tmp_path, monkeypatch):
    released, verdict, calls = threading.Event(), Judge.verdict, iter(range(1000))
    monkeypatch.setattr(Judge, "verdict", lambda *given: (next(calls) or released.wait(60)) and verdict(*given))
    monkeypatch.setattr(post, "VETTING_PATIENCE", 1.5)
    monkeypatch.setattr(post.Post, "join", lambda self, seconds: released.set())
    write_video(tmp_path / "videos/a.mp4", lambda now: scene(FIRE), 2)
    write_video(tmp_path / "videos/b.mp4", lambda now: scene(FIRE), 2)
    result = pipeline.watch(model=model, source=tmp_path / "videos", out=tmp_path / "out", **QUICK)
    assert sorted(alarm.source for alarm in result.alarms) == ["a.mp4", "b.mp4"]
    assert [camera.state for camera in result.cameras] == ["ended"] * 2


@pytest.mark.slow
def test_a_detector_that_hangs_is_reported(model, tmp_path, monkeypatch):
    out, find_boxes = tmp_path / "out", monitor.find_boxes
    monkeypatch.setattr(monitor, "STUCK_SECONDS", 0.2)
    monkeypatch.setattr(monitor, "find_boxes", lambda *given: wait_for(lambda: kinds(out)) and find_boxes(*given))
    pipeline.watch(model=model, source=write_video(tmp_path / "a.mp4", lambda now: scene(), 0.5), out=out, **QUICK)
    assert lines(out / "events.jsonl")[0]["reason"] == "The detector has stopped answering."


@pytest.mark.slow
def test_cameras_that_cannot_be_opened_at_the_start(cli, model):
    addresses = [f"rtsp://admin:{PASSWORD}@127.0.0.1:{free_port()}/a", f"http://127.0.0.1:{free_port()}/?p={PASSWORD}"]
    result = cli("watch", model=model, source=f"[63,{','.join(addresses)}]", page=False, code=2)
    assert result.error.count("can't be opened") == 3 and PASSWORD not in result.error and not result.out.exists()


@pytest.mark.slow
def test_the_window_quits_on_q(tmp_path, display):
    with still_camera(scene(FIRE)) as camera:
        words = [f"source={camera.url}", f"out={tmp_path / 'out'}"]
        with watching(tmp_path, *words, env=clean_environment(DISPLAY=display.name)) as process:
            wait_for(lambda: alarms(tmp_path / "out"))
            display.press_q()
            assert process.wait(30) == 0
    assert "Live page" not in (tmp_path / "log").read_text()


@pytest.fixture(scope="module")
def clips(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    encode = ["-g", 10, "-bf", 0]
    ffmpeg("-i", demo.video, "-t", 0.8, *encode, folder / "quiet.mp4")
    ffmpeg("-ss", 2, "-i", demo.video, *encode, folder / "fire.mp4")
    order = ["quiet"] * 2 + ["fire"] + ["quiet"] * 3
    listing = write(folder / "list.txt", "".join(f"file {name}.mp4\n" for name in order))
    ffmpeg("-f", "concat", "-i", listing, "-c", "copy", folder / "passing.mp4")
    return folder


@pytest.fixture
def rtsp(tmp_path):
    port = free_port()
    settings = {"rtspAddress": f"127.0.0.1:{port}", "rtspTransports": ["tcp"], "readTimeout": "60s"}
    settings |= dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {"paths": {"all_others": {}}}
    permissions = [{"action": "publish"}, {"action": "read"}]
    settings["authInternalUsers"] = [{"user": "admin", "pass": PASSWORD, "permissions": permissions}]

    def url(name):
        return f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/{name}"

    def feed(name, clip):
        words = ["-re", "-stream_loop", -1, "-i", clip, "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", url(name)]
        return running([tool("ffmpeg"), "-nostdin", *words])

    def playable(name):
        words = [tool("ffprobe"), "-v", "quiet", "-analyzeduration", "1", "-rtsp_transport", "tcp", url(name)]
        return subprocess.run(words, capture_output=True).returncode == 0

    with server([tool("mediamtx"), write(tmp_path / "mediamtx.yml", settings)], port):
        yield SimpleNamespace(url=url, feed=feed, playable=playable)


def test_one_fire_in_a_replayed_file(cli, demo, clips):
    keys = {"persist": 1, "clear_after": 1, "clip_before": 2, "clip_after": 1, "port": 0}
    out = cli("watch", model=demo.model, source=clips / "passing.mp4", **keys).out
    alarm, cleared = lines(out / "events.jsonl")
    assert (alarm["event"], cleared["event"], cleared.get("reason")) == ("alarm", "cleared", None)
    assert 2.5 < alarm["time"] < 3.7 < cleared["time"] and "fire" in alarm["classes"]
    assert read_image(out / alarm["snapshot"]).shape == read_image(out / alarm["frame"]).shape == (360, 480, 3)
    clip = probe(out / alarm["clip"])
    assert clip["codec_name"] == "h264" and float(clip["duration"]) > 2.5
    camera = load(out / "watch.json")["cameras"][0]
    assert camera["frames"] == 150 == camera["inferred"] + camera["dropped"] and camera["dropped"] >= 85


def test_cameras_go_down_and_come_back_while_the_others_carry_on(demo, clips, rtsp, tmp_path):
    out, port, names = tmp_path / "out", free_port(), ("cut", "frozen", "steady")
    words = [f"model={demo.model}", f"source=[{','.join(map(rtsp.url, names))}]", f"port={port}", f"out={out}"]
    health = f"http://127.0.0.1:{port}/health"
    with ExitStack() as stack:
        feeds = {name: stack.enter_context(rtsp.feed(name, clips / "quiet.mp4")) for name in names}
        wait_for(lambda: all(map(rtsp.playable, names)))
        process = stack.enter_context(running([*FIRESIGHT, "watch", *words, "blind_after=0"], tmp_path / "log"))
        wait_for(lambda: listening(port) and requests.get(health).ok)

        feeds["cut"].kill()
        feeds["frozen"].send_signal(signal.SIGSTOP)
        wait_for(lambda: kinds(out) == ["camera_down"] * 2)
        assert [one["state"] for one in requests.get(health).json()["cameras"]] == ["down", "down", "watching"]
        assert requests.head(health).status_code == 503

        feeds["frozen"].send_signal(signal.SIGCONT)
        stack.enter_context(rtsp.feed("cut", clips / "fire.mp4"))
        wait_for(lambda: "alarm" in kinds(out, "cut") and "camera_up" in kinds(out, "frozen"))
        process.terminate()
        assert process.wait(30) == 0
    assert (kinds(out, "cut"), kinds(out, "steady")) == (["camera_down", "camera_up", "alarm", "cleared"], [])
    assert int(probe(next(out.glob("alarms/*.mp4")))["nb_read_frames"]) > 5
    assert not [path for path in (*out.rglob("*.*"), tmp_path / "log") if PASSWORD.encode() in path.read_bytes()]
