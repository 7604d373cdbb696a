import json
import signal
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import psutil
import pytest
import requests
from helpers import (
    FIRESIGHT,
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

from pipeline.alarm.recorder import MediaStore
from pipeline.data.images import read_image

PASSWORD = "hunter2"


@pytest.fixture(scope="module")
def clips(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    encode = ["-g", 10, "-bf", 0]
    ffmpeg("-i", demo.video, "-t", 0.8, *encode, folder / "quiet.mp4")
    ffmpeg("-ss", 2, "-i", demo.video, *encode, folder / "fire.mp4")
    listing = write(
        folder / "list.txt", "".join(f"file {name}.mp4\n" for name in ["quiet"] * 2 + ["fire"] + ["quiet"] * 3)
    )
    ffmpeg("-f", "concat", "-i", listing, "-c", "copy", folder / "passing.mp4")
    return folder


@pytest.fixture
def hook():
    state = SimpleNamespace(status=200, received=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = self.rfile.read(int(self.headers["Content-Length"])), state.status
            if status == 200:
                state.received.append(json.loads(body))
            self.send_response_only(status)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}/{PASSWORD}"
        yield state
        server.shutdown()


@contextmanager
def server(words, port):
    with running(words) as process:
        wait_for(lambda: listening(port))
        yield process


@pytest.fixture
def rtsp(tmp_path):
    port = free_port()
    settings = {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "paths": {"all_others": {}},
        "readTimeout": "60s",
    }
    settings |= dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False)
    settings["authInternalUsers"] = [
        {"user": "admin", "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
    ]

    def url(name):
        return f"rtsp://admin:{PASSWORD}@127.0.0.1:{port}/{name}"

    def feed(name, clip):
        words = ["-re", "-stream_loop", -1, "-i", clip, "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", url(name)]
        return running([tool("ffmpeg"), "-nostdin", *words])

    with server([tool("mediamtx"), write(tmp_path / "mediamtx.yml", settings)], port):
        yield SimpleNamespace(url=url, feed=feed)


def broker(tmp_path, port):
    return server(
        [
            tool("mosquitto"),
            "-c",
            write(tmp_path / "mosquitto.conf", f"listener {port} 127.0.0.1\nallow_anonymous true\n"),
        ],
        port,
    )


@contextmanager
def subscribed(port):
    from paho.mqtt import client as mqtt

    client, messages, ready = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), [], threading.Event()
    client.on_message = lambda _, __, message: messages.append((message.topic, message.payload.decode()))
    client.on_subscribe = lambda *_: ready.set()
    client.connect("127.0.0.1", port)
    client.subscribe("barn/#", 1)
    client.loop_start()
    assert ready.wait(10)
    yield messages
    client.disconnect()
    client.loop_stop()


def kinds(out, source=""):
    return [event["event"] for event in lines(out / "events.jsonl") if event["source"].endswith(source)]


def watch(demo, out, *words, **options):
    return running([*FIRESIGHT, "watch", f"model={demo.model}", f"out={out}", *words], out.parent / "log", **options)


def test_one_fire_in_a_replayed_file(cli, demo, clips, hook):
    out = cli(
        "watch",
        model=demo.model,
        source=clips / "passing.mp4",
        persist=1,
        clear_after=1,
        clip_before=2,
        clip_after=1,
        webhook=hook.url,
        port=0,
    ).out
    alarm, cleared = found = lines(out / "events.jsonl")
    assert (alarm["event"], cleared["event"], hook.received) == ("alarm", "cleared", found)
    assert 2.5 < alarm["time"] < 3.7 < cleared["time"] and "fire" in alarm["classes"]
    assert read_image(out / alarm["snapshot"]).shape == (360, 480, 3)
    clip = probe(out / alarm["clip"])
    assert clip["codec_name"] == "h264" and float(clip["duration"]) > 2.5
    camera = load(out / "watch.json")["cameras"][0]
    assert camera["frames"] == 150 == camera["inferred"] + camera["dropped"] and camera["dropped"] >= 85
    assert PASSWORD not in (out / "run.json").read_text()


def test_cameras_go_down_and_come_back_while_the_others_carry_on(demo, clips, rtsp, tmp_path, page):
    out, port = tmp_path / "out", free_port()
    with ExitStack() as stack:
        feeds = {
            name: stack.enter_context(rtsp.feed(name, clips / "quiet.mp4")) for name in ("cut", "frozen", "steady")
        }
        for name in feeds:
            wait_for(lambda name=name: playable(rtsp.url(name)))
        process = stack.enter_context(watch(demo, out, f"source=[{','.join(map(rtsp.url, feeds))}]", f"port={port}"))
        address = f"http://127.0.0.1:{port}"
        wait_for(lambda: listening(port) and requests.get(f"{address}/health").ok)
        assert requests.get(address, headers={"Host": "attacker.example"}).status_code == 403
        page.goto(address)
        page.wait_for_function("[...document.images].filter(image => image.naturalWidth).length === 3")

        feeds["cut"].kill()
        feeds["frozen"].send_signal(signal.SIGSTOP)
        wait_for(lambda: kinds(out) == ["camera_down"] * 2)
        health = requests.get(f"{address}/health")
        assert health.status_code == 503 and [one["state"] for one in health.json()["cameras"]] == [
            "down",
            "down",
            "watching",
        ]
        page.wait_for_function("document.querySelectorAll('figure.down').length === 2")

        feeds["frozen"].send_signal(signal.SIGCONT)
        stack.enter_context(rtsp.feed("cut", clips / "fire.mp4"))
        wait_for(lambda: "alarm" in kinds(out, "cut") and "camera_up" in kinds(out, "frozen"))
        page.wait_for_selector("figure.alarm")
        assert PASSWORD not in page.content() and "Fire alarm" in page.inner_text("#events")
        process.terminate()
        assert process.wait(30) == 0
        page.wait_for_selector("#lost:visible")
    assert (kinds(out, "cut"), kinds(out, "steady")) == (["camera_down", "camera_up", "alarm"], [])
    assert int(probe(next(out.glob("alarms/*.mp4")))["nb_read_frames"]) > 5
    assert not [path for path in (*out.rglob("*.*"), tmp_path / "log") if PASSWORD.encode() in path.read_bytes()]


def playable(url):
    return (
        subprocess.run([tool("ffprobe"), "-v", "quiet", "-rtsp_transport", "tcp", url], capture_output=True).returncode
        == 0
    )


def test_cameras_that_cannot_be_opened_at_the_start(cli, demo, rtsp):
    wrong = rtsp.url("a").replace(PASSWORD, "wrong-secret")
    result = cli("watch", model=demo.model, source=f"[63,{wrong},rtsp://127.0.0.1:{free_port()}/a]", page=False, code=2)
    assert result.error.count("can't be opened") == 3 and "wrong-secret" not in result.error


def test_detect_on_a_live_stream_that_is_cut(demo, clips, rtsp, tmp_path):
    words = [*FIRESIGHT, "detect", f"model={demo.model}", f"source={rtsp.url('a')}", f"out={tmp_path / 'out'}"]
    with rtsp.feed("a", clips / "fire.mp4") as feed:
        wait_for(lambda: playable(rtsp.url("a")))
        with running(words, tmp_path / "log") as process:
            wait_for(lambda: len(lines(tmp_path / "out/predictions.jsonl")) > 40)
            feed.kill()
            assert process.wait(30) == 2
    found, log = lines(tmp_path / "out/predictions.jsonl"), (tmp_path / "log").read_text()
    assert all("fire" in line["classes"] for line in found) and "broke off" in log and PASSWORD not in log + str(found)
    assert int(probe(tmp_path / "out/annotated/camera.mp4")["nb_read_frames"]) == len(found)


def test_an_http_stream(cli, demo, clips):
    url = f"http://127.0.0.1:{(port := free_port())}/video"
    words = [
        tool("ffmpeg"),
        "-nostdin",
        "-re",
        "-stream_loop",
        -1,
        "-i",
        clips / "fire.mp4",
        "-q:v",
        2,
        "-f",
        "mpjpeg",
        "-listen",
        1,
        url,
    ]
    with running(words) as process:
        wait_for(lambda: any(one.laddr.port == port for one in psutil.Process(process.pid).net_connections()))
        out = cli("watch", model=demo.model, source=url, persist=0.5, duration=3, page=False).out
    assert kinds(out) == ["alarm"]


def test_undelivered_events_survive_a_kill(demo, clips, hook, tmp_path):
    hook.status = 503
    words = [f"source={clips / 'passing.mp4'}", f"webhook={hook.url}", "page=false"]
    with watch(demo, tmp_path / "first", *words, "persist=0.5", "clear_after=0.5"):
        wait_for(lambda: kinds(tmp_path / "first") == ["alarm", "cleared"])  # detection isn't held up
    hook.status = 200
    with watch(demo, tmp_path / "second", *words, "persist=99"):
        wait_for(lambda: len(hook.received) == 2)
    assert hook.received == lines(tmp_path / "first" / "events.jsonl")


def test_mqtt_through_a_broker_outage(demo, clips, rtsp, tmp_path):
    out, port = tmp_path / "out", free_port()
    words = [
        f"source=[{rtsp.url('a')},{rtsp.url('b')}]",
        f"mqtt=mqtt://me:{PASSWORD}@127.0.0.1:{port}/barn",
        "page=false",
        "persist=0.5",
    ]
    with ExitStack() as stack:
        stack.enter_context(rtsp.feed("a", clips / "quiet.mp4"))
        wait_for(lambda: playable(rtsp.url("a")))
        with broker(tmp_path, port), subscribed(port) as messages:
            process = stack.enter_context(watch(demo, out, *words))
            wait_for(lambda: ("barn/availability", "online") in messages and "camera_down" in str(messages))
        stack.enter_context(rtsp.feed("b", clips / "fire.mp4"))
        wait_for(lambda: "alarm" in kinds(out))
        process.send_signal(signal.SIGSTOP)  # so that the listener is there before it reconnects
        with broker(tmp_path, port), subscribed(port) as messages:
            process.send_signal(signal.SIGCONT)
            wait_for(lambda: "Fire alarm" in str(messages))
            process.kill()
            wait_for(lambda: messages[-1] == ("barn/availability", "offline"))
    delivered = [json.loads(text) for topic, text in messages if topic == "barn/events"]
    assert delivered[-2:] == lines(out / "events.jsonl")[1:3] and PASSWORD not in (tmp_path / "log").read_text()


def test_a_test_alarm(cli, hook, tmp_path):
    with broker(tmp_path, port := free_port()), subscribed(port) as messages:
        cli("watch", test_alarm=True, webhook=hook.url, mqtt=f"mqtt://127.0.0.1:{port}/barn")
        assert json.loads(wait_for(lambda: messages)[0][1]) == hook.received[0] and hook.received[0]["test"]
    hook.status = 400
    error = cli("watch", test_alarm=True, webhook=hook.url, code=1).error
    assert "400" in error and PASSWORD not in error


def test_a_token_guards_the_page(demo, clips, tmp_path):
    port, token = free_port(), "a-long-enough-token"
    with watch(demo, tmp_path / "out", f"source={clips / 'passing.mp4'}", f"port={port}", f"token={token}"):
        wait_for(lambda: listening(port))
        for path in ("", "state", "health", "camera/0.jpg", "?token=wrong"):
            assert requests.get(f"http://127.0.0.1:{port}/{path}").status_code == 401
        assert requests.get(f"http://127.0.0.1:{port}/state", headers={"Authorization": f"Bearer {token}"}).ok
        assert requests.get(f"http://127.0.0.1:{port}/?token={token}").ok
    assert token not in (tmp_path / "log").read_text() + (tmp_path / "out/run.json").read_text()


def test_the_window_quits_on_q(demo, clips, rtsp, tmp_path, display):
    with rtsp.feed("a", clips / "quiet.mp4"):
        wait_for(lambda: playable(rtsp.url("a")))
        with watch(
            demo, tmp_path / "out", f"source={rtsp.url('a')}", env=clean_environment(DISPLAY=display.name)
        ) as process:
            display.press_q()
            assert process.wait(30) == 0
    assert "Live page" not in (tmp_path / "log").read_text()


def test_the_disk_cap_deletes_only_our_oldest_files(tmp_path):
    own, store = write(tmp_path / "alarms" / "2020 notes.txt", "mine"), MediaStore(tmp_path, 10_000)
    for second in range(9):
        store.snapshot(f"alarms/20270101T00000{second}.0Z-camera0.jpg", texture(0))
    store.close()
    kept = sorted(tmp_path.glob("alarms/*.jpg"))
    assert (
        kept[-1].name.startswith("20270101T000008")
        and 0 < sum(path.stat().st_size for path in kept) <= 10_000
        and own.exists()
    )


def test_alarms_are_scored(cli, demo, clips, tmp_path):
    fires = write(tmp_path / "fires.csv", "video,start,end\npassing.mp4,1.6,3.6\nquiet.mp4,0,0.5")
    scores = load(cli("watch", model=demo.model, source=clips, fires=fires, persist=1).out / "alarm_scores.json")
    assert (scores["fires"], scores["fires_caught"], scores["false_alarms"]) == (2, 1, 1)
    assert scores["median_seconds_to_alarm"] == pytest.approx(1, abs=0.15)
