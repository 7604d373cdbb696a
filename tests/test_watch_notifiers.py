"""Notifiers against real servers on loopback."""

import base64
import hashlib
import json
import signal
import socket
import time
from contextlib import contextmanager
from email.utils import formatdate

import pytest
from helpers import free_port, wait_for, write
from scripted import write_model
from watching import (
    FIRE,
    PASSWORD,
    broker,
    receiver,
    scene,
    serving,
    still_camera,
    subscribed,
    watching,
    write_video,
)

from pipeline.alarm.events import EventLog
from pipeline.alarm.notify.channel import Undelivered
from pipeline.alarm.notify.targets import Notifiers, open_channels
from pipeline.alarm.notify.webhook import Webhook
from pipeline.files import cache_folder

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRESIGHT_STATE", str(tmp_path / "state"))


@pytest.fixture
def hook():
    with receiver() as one:
        yield one


@contextmanager
def notifying(folder, *channels):
    """Yields a function that logs an alarm, and the notifiers."""
    notifiers = Notifiers(channels)
    log = EventLog(folder, [notifiers.add])
    notifiers.start()
    try:
        yield lambda: log.add("alarm", "Barn", 1, b"\xff\xd8 a picture", classes=["smoke"]).id, notifiers
    finally:
        for outbox in notifiers.outboxes:
            outbox.close()


def ids(events):
    return [event["id"] for event in events]


def test_a_slow_webhook_gets_each_event_once_and_delays_no_other_target(tmp_path, hook):
    hook.gate.clear()
    with receiver() as quick, notifying(tmp_path, Webhook(hook.url), Webhook(quick.url)) as (alarm, _):
        sent = [alarm(), alarm()]
        wait_for(lambda: ids(quick.received) == sent and hook.tries)
        time.sleep(6)
        hook.gate.set()
        wait_for(lambda: len(hook.received) == 2)
    assert ids(one.event for one in hook.tries) == sent


def test_a_webhook_that_never_answers_still_gets_the_next_event_and_loses_none(tmp_path, hook):
    hook.gate.clear()
    with notifying(tmp_path, Webhook(hook.url, answer_seconds=0.2)) as (alarm, notifiers):
        sent = [alarm(), alarm()]
        wait_for(lambda: len(hook.tries) == 2)
        assert ids(one.event for one in hook.tries) == sent
        assert "no answer" in notifiers.status()[0].problem and notifiers.status()[0].waiting == 2
    assert len(list(tmp_path.glob("state/outbox/*/*.json"))) == 2


def test_retry_after_is_kept_to(tmp_path, hook):
    hook.status, hook.headers = 429, {"Retry-After": "1.5"}
    with notifying(tmp_path, Webhook(hook.url)) as (alarm, notifiers):
        alarm()
        wait_for(lambda: hook.tries)
        hook.status = 200
        wait_for(lambda: notifiers.status()[0].delivered)
    assert hook.tries[1].at - hook.tries[0].at >= 1.5 and notifiers.status()[0].problem is None
    hook.status, hook.headers = 503, {"Retry-After": formatdate(time.time() + 600, usegmt=True)}
    with pytest.raises(Undelivered) as raised:
        Webhook(hook.url).send(EventLog(tmp_path).add("alarm", "Barn", 1), None)
    assert 500 < raised.value.retry_after <= 600


def test_a_webhook_that_wants_content_as_discord_does(cli):
    def discord(request):
        return 204 if "Fire alarm" in json.loads(request.body).get("content", "") else 400, {}, b""

    with serving(discord) as address:
        assert "was delivered" in cli("watch", test_alarm=True, webhook=f"{address}/api/webhooks/1/{PASSWORD}").text


def test_apprise_sends_the_camera_the_class_the_time_and_the_picture(tmp_path):
    got = {}

    def answer(request):
        got[request.path.split("?")[0]] = request
        return 200, {"Content-Type": "application/json"}, b"{}"

    with serving(answer) as address:
        host = address.removeprefix("http://")
        targets = [f"json://127.0.0.1:{free_port()}/dead", f"json://{host}/hook", f"ntfy://{host}/barn?mode=private"]
        with notifying(tmp_path, *open_channels(None, None, None, targets)) as (alarm, notifiers):
            alarm()
            wait_for(lambda: [one.delivered for one in notifiers.status()] == [0, 1, 1])
            wait_for(lambda: notifiers.status()[0].problem)
    message = json.loads(got["/hook"].body)
    assert message["title"] == "Fire alarm: Barn" and f"smoke on Barn, {time.strftime('%Y-')}" in message["message"]
    assert base64.b64decode(message["attachments"][0]["base64"]) == got["/barn"].body == b"\xff\xd8 a picture"


def test_a_picture_waits_with_its_event_and_the_words_go_even_if_it_is_refused(tmp_path):
    bodies, statuses = [], iter([503, 503, 413, 200])

    def answer(request):
        bodies.append(json.loads(request.body))
        return next(statuses, 200), {}, b""

    with serving(answer) as address:
        target = address.replace("http://", "json://me:{}@")
        with notifying(tmp_path, *open_channels(None, None, None, [target.format("wrong")])) as (alarm, notifiers):
            notifiers.outboxes[0].channel.send = lambda *_: time.sleep(60)
            alarm()
        with notifying(tmp_path, *open_channels(None, None, None, [target.format(PASSWORD)])) as (_, notifiers):
            wait_for(lambda: notifiers.status()[0].delivered)
    assert [bool(body["attachments"]) for body in bodies] == [True, False, True, False]
    assert not list(tmp_path.glob("state/outbox/*/*"))


def test_events_that_the_release_left_in_the_cache_are_delivered(cli, hook, tmp_path):
    video = write_video(tmp_path / "quiet.mp4", lambda now: scene(), 0.3)
    camera = f"http://***@127.0.0.1:{free_port()}/video?pwd=***&p={PASSWORD}"  # as the release showed it
    folder = cache_folder("outbox") / hashlib.sha256(f"{hook.url} quiet.mp4 {camera}".encode()).hexdigest()[:16]
    event = {
        "version": 1,
        "event": "alarm",
        "source": camera,
        "time": 2.0,
        "timestamp": "2027-01-01T00:00:00.000+00:00",
    }
    for number in (1, 2):
        write(folder / f"{number:012}.json", event | {"text": f"Fire alarm: {camera}", "id": f"old{number}"})
    sources = f"[{video},{camera.replace('***', 'secret')}]"
    cli("watch", model=write_model(tmp_path / "model"), source=sources, webhook=hook.url, page=False, duration=0)
    assert ids(hook.received)[:2] == ["old1", "old2"] and PASSWORD not in str(hook.received)
    assert not list(folder.iterdir())


def test_a_test_alarm_reaches_every_target_or_says_why_not(cli, hook, tmp_path):
    port = free_port()
    with broker(tmp_path, port, "topic readwrite barn/#\n"), subscribed(port) as messages:
        cli("watch", test_alarm=True, webhook=hook.url, mqtt=f"mqtt://127.0.0.1:{port}/barn")
        assert [json.loads(payload) for _, payload in wait_for(lambda: messages)] == hook.received
        assert hook.received[0]["test"]
        hook.status = 400
        denied = cli("watch", test_alarm=True, webhook=hook.url, mqtt=f"mqtt://127.0.0.1:{port}/yard", code=1)
    assert "400" in denied.error and "Not authorized" in denied.error and "was delivered" not in denied.text
    assert PASSWORD not in denied.error


def test_a_broker_that_speaks_only_version_3_is_spoken_to_in_it(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        address = f"mqtt://127.0.0.1:{listener.getsockname()[1]}/barn"
        with notifying(tmp_path, *open_channels(None, address, None, [], testing=True)) as (alarm, notifiers):
            with listener.accept()[0] as first:
                assert b"MQTT\x05" in first.recv(999)
                first.sendall(b"\x20\x02\x00\x01")  # unacceptable protocol version
            with listener.accept()[0] as second:
                assert b"MQTT\x04" in second.recv(999)
                second.sendall(b"\x20\x02\x00\x00")
                alarm()
                second.sendall(b"\x40\x02" + second.recv(9999).partition(b"barn/events")[2][:2])
                wait_for(lambda: notifiers.status()[0].delivered)


def test_home_assistant_finds_the_cameras_through_an_outage(tmp_path):
    from paho.mqtt.publish import single

    port, removed = free_port(), "homeassistant/binary_sensor/barn/Removed_fire/config"
    with still_camera(scene()) as camera:
        site = write(tmp_path / "site.yaml", f"cameras: [{{name: Hay loft, source: '{camera.url}'}}]")
        words = [f"config={site}", f"mqtt=mqtt://me:{PASSWORD}@127.0.0.1:{port}/barn", "page=false", "out=out"]
        with watching(tmp_path, *words) as process:
            with broker(tmp_path, port), subscribed(port) as messages:
                wait_for(lambda: sum(topic.endswith("/config") for topic in dict(messages)) == 3)
                configs = [json.loads(text) for topic, text in dict(messages).items() if topic.endswith("/config")]
                fire, problem, picture = configs
                assert {one["device"]["name"] for one in configs} == {"Hay loft"} and fire["device_class"] == "smoke"
                assert len({one["unique_id"] for one in configs}) == 3
                wait_for(lambda: dict(messages).get(fire["state_topic"]) == b"OFF")
                assert dict(messages)[problem["state_topic"]] == b"OFF"
                wait_for(lambda: dict(messages).get(fire["availability_topic"]) == b"online")
            camera.frame = scene(FIRE)
            wait_for(lambda: "Can't deliver" in (tmp_path / "log").read_text())
            process.send_signal(signal.SIGSTOP)  # so that the listener is there before it reconnects
            with broker(tmp_path, port), subscribed(port) as messages:
                single(removed, b"{}", 1, retain=True, hostname="127.0.0.1", port=port)
                process.send_signal(signal.SIGCONT)
                wait_for(lambda: {picture["image_topic"], "barn/events"} <= dict(messages).keys())
                wait_for(lambda: dict(messages)[removed] == b"" and dict(messages)[fire["state_topic"]] == b"ON")
                process.kill()
                wait_for(lambda: messages[-1] == ("barn/availability", b"offline"))
    assert "fire on Hay loft" in json.loads(dict(messages)["barn/events"])["text"]
    assert dict(messages)[picture["image_topic"]].startswith(b"\xff\xd8")
    assert PASSWORD not in (tmp_path / "log").read_text()
