import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.data.presets import PRESETS
from pipeline.errors import InputError
from pipeline.privacy import HIDDEN, redact, redact_value, safe_address
from pipeline.video.sources import find_sources

ADDRESSES = {
    "rtsp://admin:hunter2@10.0.0.5:554/Streaming/Channels/101": "rtsp://***@10.0.0.5:554/Streaming/Channels/101",
    "rtsp://admin:p@ss/w#hunter2@10.0.0.5/h264Preview_01_main": "rtsp://***@10.0.0.5/h264Preview_01_main",
    "rtsp://admin:my hunter2@10.0.0.5/a": "rtsp://***@10.0.0.5/a",
    "rtsp://admin:12/hunter2@[fe80::1]:554/a": "rtsp://***@[fe80::1]:554/a",
    "rtsp://admin:a=hunter2?@10.0.0.5/a": "rtsp://***@10.0.0.5/a",
    "http://10.0.0.5/videostream.cgi?loginuse=admin&loginpas=hunter2": "http://10.0.0.5/videostream.cgi?***",
    "http://10.0.0.5/snap.jpg?u=me@example.org&p=x@hunter2": "http://10.0.0.5/snap.jpg?***",
    "http://10.0.0.5?psw=hunter2": "http://10.0.0.5?***",
    "http://10.0.0.5/video?hunter2": "http://10.0.0.5/video?***",
    "http://10.0.0.5/video#hunter2": "http://10.0.0.5/video#***",
    "rtsp://10.0.0.5/user=admin&password=a/hunter2&channel=1": "rtsp://10.0.0.5/***",
    "rtsp://10.0.0.5/live/main;p=hunter2": "rtsp://10.0.0.5/live/***",
    "http://10.0.0.5/live/me/hunter2/7.ts": "http://10.0.0.5/live/***/***/7.ts",
    "rtsp://10.0.0.5/admin/hunter2": "rtsp://10.0.0.5/admin/***",
    "rtsps://10.0.0.5:7441/x9hunter2Qw3ZtY7?enableSrtp": "rtsps://10.0.0.5:7441/***?***",
    "rtsp://admin:hunter210.0.0.5/a": "rtsp://***",
    "rtsp:/admin:hunter2@10.0.0.5/a": "rtsp:/***@10.0.0.5/a",
    "rtsp//admin:hunter2@10.0.0.5/a": "rtsp//***@10.0.0.5/a",
    "rtsp:admin:hunter2@10.0.0.5/a": "rtsp:***@10.0.0.5/a",
    "rtsp;//admin:hunter2@10.0.0.5/a": "rtsp;//***@10.0.0.5/a",
    "rtps://admin:hunter2@10.0.0.5/a": "rtps://***@10.0.0.5/a",
    "rtps:/admin:hunter2@10.0.0.5/a": "***@10.0.0.5/a",
    "RTSP:\\\\admin:hunter2@10.0.0.5/a": "RTSP:\\\\***@10.0.0.5/a",
    "admin:hunter2@10.0.0.5/a": "***@10.0.0.5/a",
    "//admin:hunter2@camera.local": "***@camera.local",
    "10.0.0.5/video.cgi?loginpas=hunter2": "10.0.0.5/video.cgi?***",
    "10.0.0.5:554/user=admin_password=hunter2": "10.0.0.5:554/***",
}
ORDINARY = [
    "Alarming on fire: 0.25, smoke: 0.10. Is it right? Ask me@example.org.",
    "Results: /data/site@night/12:30:00@gate/photo@2x.png",
    "C:\\Users\\me@work\\cam:1@night.jpg and cam:1@night.jpg",
    "source='photos/**/img_??.jpg' class_conf={fire:0.4,smoke:0.3} token=...",
    "mAP@0.5:0.95,mAP@0.5",
    "10.0.0.5/2027/01/04/a.jpg",
    "/srv/http/a/b/c.jpg",
    "Live page: http://127.0.0.1:8000/",
    "Open file:///home/me@work/runs/a b/report.html",
    "Can't fetch https://github.com/ultralytics/assets/releases/download/v8.4.0/yolov8n.pt. Tell me@example.org.",
    "mqtt://broker.local:1883/site/barn/fire",
    "(see rtsp://camera.local/cam/realmonitor), and http://10.0.0.5:8888/yard/index.m3u8.",
]


@pytest.mark.parametrize(("address", "shown"), ADDRESSES.items())
def test_an_address_is_cut_down_to_what_is_safe(address, shown):
    assert redact_value(address) == shown == safe_address(shown)
    assert redact(f"Can't open {address}. Try again.") == f"Can't open {shown}. Try again."
    assert redact(f"source='{address}' is wrong") == f"source='{shown}' is wrong"


@pytest.mark.parametrize("address", [*ADDRESSES, "admin:my hunter2@10.0.0.5/a", "http://10.0.0.5/a?p=my hunter2"])
def test_no_source_is_named_by_its_secret(address):
    try:
        shown = next(find_sources(address)).name
    except InputError as error:
        shown = str(error)
    assert "hunter2" not in shown and HIDDEN in shown


@pytest.mark.parametrize("text", [*ORDINARY, *(f"{preset.url} can't be fetched." for preset in PRESETS.values())])
def test_ordinary_text_and_our_downloads_are_left_alone(text):
    assert redact(text) == text


def test_a_list_of_addresses_and_a_value_with_spaces(tmp_path, monkeypatch):
    assert redact("[rtsp://a:b,c@one/x,http://two/y?p=z]") == "[rtsp://***@one/x,http://two/y?***]"
    assert redact_value("http://10.0.0.5/a?p=my hunter2") == "http://10.0.0.5/a?***"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photo.php?id=3").touch()
    assert redact_value("photo.php?id=3") == "photo.php?id=3"


@given(st.text("ab1:/@#?&=;, %.", max_size=8), st.text("ab1:/@#?&=;, %.", max_size=8), st.sampled_from(["p", "x_1"]))
def test_any_password_is_hidden(before, after, key):
    password = f"{before}hunter2{after}"
    assert "hunter2" not in redact_value(f"http://10.0.0.5/video?u=admin&{key}={password}")
    if "=" not in password:  # with / before it, that would make another valid address
        assert "hunter2" not in redact_value(f"rtsp://admin:{password}@10.0.0.5/live")


@given(st.text("ab1:/@#?=, .", max_size=30), st.sampled_from(["", "rtsp://", "http:"]))
def test_whatever_is_taken_out_is_marked(text, scheme):
    shown = redact(scheme + text)
    assert shown == scheme + text or HIDDEN in shown
