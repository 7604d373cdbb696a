"""The live page, in a real browser at a phone's size, against a running watch."""

from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import requests
from helpers import free_port, lines, listening, wait_for, write
from playwright.sync_api import expect
from watching import (
    FIRE,
    LAMP,
    PASSWORD,
    alarms,
    kinds,
    receiver,
    scene,
    serving,
    still_camera,
    watching,
    with_flame,
)

from pipeline.alarm.folder import read_alarms

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)
PHONE = {"width": 390, "height": 700}


@pytest.fixture
def site(tmp_path, page):
    """Two cameras that show nothing. `start` watches those that it is given, on the same port each time."""
    page.set_viewport_size(PHONE)
    port = free_port()
    with still_camera(scene()) as yard, still_camera(scene()) as barn:
        urls = {"Yard": yard.url, "<i>Barn</i>": barn.url}

        @contextmanager
        def start(*words, names=tuple(urls)):
            cameras = [{"name": name, "source": urls[name]} for name in names]
            config = write(tmp_path / "site.yaml", {"cameras": cameras, "port": port, "blind_after": 0})
            with watching(tmp_path, f"config={config}", *words) as process:
                wait_for(lambda: listening(port))
                yield process

        yield SimpleNamespace(start=start, yard=yard, barn=barn, url=f"http://127.0.0.1:{port}/", out=tmp_path / "out")


def checked_more(site, frames=8):
    """Waits until the first camera has had twice the frames that an alarm takes."""

    def count():
        camera = requests.get(f"{site.url}health").json()["cameras"][0]
        return camera["inferred"] + camera["skipped"]

    start = count()
    wait_for(lambda: count() >= start + frames)


def test_an_alarm_is_hard_to_miss_and_outlasts_its_camera_and_the_program(site, page):
    page.add_init_script(
        "window.tones = 0; OscillatorNode.prototype.start = OscillatorNode.prototype.stop = () => tones++"
    )
    with receiver() as hook:
        hook.status = 503
        with site.start("out=out", f"webhook={hook.url}"):
            page.goto(site.url)
            expect(page.locator("figure.watching")).to_have_count(2)
            assert requests.head(f"{site.url}health").status_code == 200
            page.click("#sound")
            page.click("figure .open")
            expect(page.locator("#canvas img")).to_be_visible()
            page.evaluate("getSelection().selectAllChildren(document.querySelector('#camera-name'))")
            checked_more(site, 3)
            assert page.evaluate("getSelection().toString()") == "Yard" and page.evaluate("tones") == 2

            site.barn.frame = scene(FIRE)
            expect(page.locator("#banner")).to_contain_text("fire on <i>Barn</i>")
            expect(page.locator("#camera-dialog")).to_be_hidden()
            expect(page.locator("figure").first).to_contain_text("Barn")
            assert page.title().startswith("FIRE ALARM: <i>Barn</i>") and not page.locator("i").count()
            wait_for(lambda: page.evaluate("tones") > 2)
            expect(page.locator("#notifiers")).to_contain_text("it answered 503")
            health = requests.get(f"{site.url}health")
            assert health.status_code == 503 and health.json()["notifiers"][0]["waiting"] == 1
            expect(page.locator("#alarms li")).to_have_count(1)
            page.locator("footer").scroll_into_view_if_needed()
            expect(page.locator("#banner")).to_be_in_viewport(ratio=1)
            assert page.evaluate("scrollY > 0 && document.documentElement.scrollWidth") == PHONE["width"]

            site.barn.frame = None
            expect(page.locator("figure.alarm.down")).to_contain_text("alarm, camera down")
            expect(page.locator("figure.alarm.down")).to_have_css("border-top-color", "rgb(210, 31, 16)")
            page.click("#banner-acknowledge")
            expect(page.locator("#alarms li")).to_contain_text("Acknowledged")
            assert page.is_visible("#banner") and PASSWORD not in page.content()
    expect(page.locator("#lost")).to_be_visible()
    assert "WATCHING" not in page.inner_text("body") and page.locator("figure.alarm").count() == 1

    with site.start("out=out", names=["Yard"]):
        expect(page.locator("figure")).to_have_count(1)
        expect(page.locator("#alarms li")).to_contain_text("interrupted")
        expect(page.locator("#banner")).to_be_hidden()
        page.click("#alarms .open")
        wait_for(lambda: page.evaluate("document.querySelector('#alarm-dialog img').naturalWidth") == 320)
        wait_for(lambda: page.evaluate("document.querySelector('video').played.length"))
    assert read_alarms(site.out)[0].acknowledged


def test_false_alarms_and_zones_apply_at_once_last_and_can_be_undone(site, page, tmp_path):
    site.yard.frame = scene(LAMP)
    with site.start(names=["Yard"]):  # with no out=, so that each start has a new folder
        page.goto(site.url)
        page.click("#alarms >> text=False alarm")
        expect(page.locator("#banner")).to_be_hidden()
        page.click("figure .open")
        page.click("#draw")
        expect(page.locator("#canvas img")).to_be_visible()
        box = page.locator("#canvas").bounding_box()
        page.mouse.move(box["x"] + 0.95 * box["width"], box["y"] + 0.95 * box["height"])
        page.mouse.down()
        page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 0.5 * box["height"])
        page.mouse.up()
        page.click("#save-zone")
        expect(page.locator("#zone-list li")).to_contain_text("20% of the picture")
        site.yard.frame = scene(LAMP, FIRE)
        checked_more(site)
    (first,) = tmp_path.glob("runs/*")
    assert kinds(first) == ["alarm", "cleared"] and read_alarms(first)[0].verdict == "false"

    with site.start(names=["Yard"]):
        page.reload()
        expect(page.locator("figure .zones span")).to_have_count(1)
        checked_more(site)
        (second,) = set(tmp_path.glob("runs/*")) - {first}
        assert kinds(second) == []

        site.yard.frame = with_flame(scene(LAMP, FIRE))
        page.click("#alarms .standing >> text=Real fire")
        site.yard.frame = scene(LAMP, FIRE)
        wait_for(lambda: kinds(second) == ["alarm", "cleared"])

        page.click("#alarms li:has-text('Marked false') >> text=Undo")
        wait_for(lambda: len(alarms(second)) == 2)
        expect(page.locator("#banner")).to_be_visible()
        page.click("figure .open")
        page.click("#zone-list >> text=Remove")
        wait_for(lambda: len(alarms(second)) == 3)

        own = {"X-Firesight-Origin": site.url}
        assert requests.post(f"{site.url}zones", json={"camera": "Yard", "add": [0, 0, 1, 1]}, headers=own).ok
        assert [event.get("reason") for event in lines(second / "events.jsonl")[-2:]] == [
            "A zone was drawn over it."
        ] * 2
    assert [alarm.verdict for folder in (first, second) for alarm in read_alarms(folder)] == [None, "real", None, None]


def test_only_the_page_can_make_changes(site, page):
    zone = {"camera": "Yard", "add": [0, 0, 1, 1]}
    with site.start("out=out"), serving(lambda request: (200, {"Content-Type": "text/html"}, b"<p>")) as other:
        page.goto(other)
        attempts = """async ([url, body]) => {
            const json = {"Content-Type": "application/json", "X-Firesight-Origin": location.origin};
            await fetch(url, {method: "POST", body, mode: "no-cors"}).catch(() => {});
            await fetch(url, {method: "POST", body, headers: json}).catch(() => {});
        }"""
        page.evaluate(attempts, [f"{site.url}zones", str(zone).replace("'", '"')])
        own = {"X-Firesight-Origin": site.url}
        for headers in (
            {},
            own | {"Origin": other},
            own | {"Sec-Fetch-Site": "same-site"},
            own | {"Host": "a.example"},
        ):
            assert requests.post(f"{site.url}zones", json=zone, headers=headers).status_code == 403
        for wrong in ({"add": [0, 0, 2, 1]}, {"add": [0, 0]}, {"camera": "Shed"}):
            assert requests.post(f"{site.url}zones", json=zone | wrong, headers=own).status_code in (400, 404)
        assert requests.get(f"{site.url}alarms/none/snapshot").status_code == 404
        assert requests.get(f"{site.url}state").json()["views"][0]["drawn_zones"] == []


def test_a_token_is_asked_for_and_works_behind_a_proxy(site, page, tmp_path):
    token = "a+long enough/tokén"

    def proxy(request):
        """Below a path of its own, with the public name as the Host and its own login."""
        if not request.path.startswith("/fire/"):
            return 404, {}, b""
        headers = dict(request.headers) | {"Host": "cameras.example", "Authorization": "Basic bWU6cHc="}
        url = site.url + request.path.removeprefix("/fire/")
        answer = requests.request(request.command, url, data=request.body, headers=headers)
        return answer.status_code, dict(answer.headers), answer.content

    site.yard.frame = scene(FIRE)
    with site.start("out=out", f"token={token}"), serving(proxy) as public:
        for path in ("", "state", "health", "alarms", "camera/0.jpg", "?token=wrong", "?token="):
            assert requests.get(site.url + path).status_code == 401
        assert requests.get(f"{site.url}state?token={quote(token, safe='+')}").ok
        assert requests.get(f"{site.url}state", params={"token": token}).ok
        page.goto(f"{public}/fire/")
        page.fill("#token", "wrong")
        page.press("#token", "Enter")
        expect(page.locator("#wrong-token")).to_be_visible()
        page.fill("#token", token)
        page.press("#token", "Enter")
        page.click("#banner-acknowledge")
        expect(page.locator("#alarms li")).to_contain_text("Acknowledged")
        page.reload()
        wait_for(lambda: page.evaluate("document.querySelector('figure img')?.naturalWidth"))
        page.evaluate("localStorage.clear()")
        page.goto(f"{public}/fire/?token={quote(token, safe='+')}")
        expect(page.locator("figure")).to_have_count(2)
        assert "token" not in page.url
    assert "enough" not in (tmp_path / "log").read_text() + (site.out / "run.json").read_text()
