"""Presets, served on loopback, and the cache that they and zips are unpacked into."""

import hashlib
import logging
import os
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import SHARED, load, needs_shared, write, yolo_dataset

from pipeline.data import presets
from pipeline.data.opening import Data

REPOSITORY = "YOLOv8-Fire-and-Smoke-Detection-f2c67efae8ff249f2c3e1c34df0fd3a6351a1efb"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves both presets' zips. With `cut`, the first download breaks off."""
    monkeypatch.setenv("FIRESIGHT_CACHE", str(tmp_path / "cache"))
    # D-Fire's classes have only numbers, and 0 is smoke.
    dfire = yolo_dataset(tmp_path / "sets/dfire", "{split}/images", count=20, config=None)
    write(dfire / "train/labels/train0.txt", "1 0.5 0.5 0.2 0.2")
    fire8 = yolo_dataset(
        tmp_path / "sets/fire8" / REPOSITORY / "datasets/fire-8", count=20, config="names: [fire, default]"
    )
    write(tmp_path / "sets/fire8" / REPOSITORY / "runs" / "other.txt", "not the dataset")
    zips = {
        name: Path(shutil.make_archive(str(tmp_path / name), "zip", tmp_path / "sets" / name)).read_bytes()
        for name in ("dfire", "fire8")
    }
    state = SimpleNamespace(starts=[], cut=False, cache=tmp_path / "cache")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = zips[self.path[1:]]
            state.starts.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(content) - start))
            self.end_headers()
            self.wfile.write(content[: len(content) * 3 // 4] if state.cut and not start else content[start:])

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        digests = {"dfire": hashlib.sha256(zips["dfire"]).hexdigest(), "fire8": presets.folder_digest(fire8)}
        for name, digest in digests.items():
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            monkeypatch.setitem(presets.PRESETS, name, replace(presets.PRESETS[name], url=url, sha256=digest))
        yield state
        server.shutdown()


def box_count(data):
    return sum(len(labels.boxes) for labels in Data.open(data).read_all().values())


@pytest.mark.parametrize(("name", "counts"), [("dfire", {"smoke": 19, "fire": 1}), ("fire8", {"fire": 20})])
def test_a_preset_resumes_is_checked_and_is_cached(cli, mirror, name, counts):
    mirror.cut = True
    assert "manual download" in cli("prepare", data=name, code=2).error
    for _ in range(2):
        result = cli("prepare", data=name)
        assert "Licence: CC" in result.text
        assert load(result.out / "audit.json")["splits"]["train"]["boxes_per_class"] == counts
    assert len(mirror.starts) == 2 and mirror.starts[1] > 0


@pytest.mark.parametrize("name", ["dfire", "fire8"])
def test_a_preset_with_another_digest_is_refused(cli, mirror, monkeypatch, name):
    monkeypatch.setitem(presets.PRESETS, name, replace(presets.PRESETS[name], sha256="0" * 64))
    assert "doesn't match its digest" in cli("prepare", data=name, code=2).error
    assert not list((mirror.cache / "unpacked").rglob("*.jpg"))


def test_a_download_is_announced_until_it_is_done(mirror, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("pipeline"), "propagate", True)
    with caplog.at_level(logging.INFO, "pipeline"):
        presets.announce_downloads(["dfire", "some/path"])
        assert len(caplog.messages) == 1 and "3 GB" in caplog.text and not mirror.starts
        Data.open("dfire")
        caplog.clear()
        presets.announce_downloads(["dfire"])
    assert not caplog.messages


DAMAGES = {
    "lost": lambda path: path.unlink(),
    "emptied": lambda path: write(path, ""),
    "changed": lambda path: write(path, path.read_text().replace("0 ", "# ", 1)),
    "added": lambda path: write(path.with_name("val0.jpg.txt"), ""),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_unpacked_zip_is_rebuilt(mirror, tmp_path, damage):
    for data in ("fire8", tmp_path / "dfire.zip"):
        before = set(mirror.cache.rglob("val0.txt"))
        assert box_count(data) == 40
        (label,) = set(mirror.cache.rglob("val0.txt")) - before
        DAMAGES[damage](label)
        assert box_count(data) == 40
    assert len(mirror.starts) == 1


@pytest.mark.parametrize("name", ["dfire", "fire8"])
def test_a_damaged_download_is_fetched_again(mirror, name):
    write(mirror.cache / "downloads" / f"{name}.zip", b"PK, cut short")
    assert box_count(name) == 40 and len(mirror.starts) == 1


def test_a_preset_stays_within_windows_paths(mirror):
    Data.open("fire8")
    longest = max(len(os.path.relpath(path, mirror.cache)) for path in (mirror.cache / "unpacked").rglob("*"))
    cache = r"C:\Users\a-long-user-name\AppData\Local\firesight\firesight\Cache\.draft-12345678"
    assert len(cache) + longest + 72 < 260  # fire8's longest file name


@needs_shared
def test_the_real_fire8_has_its_digest():
    assert presets.folder_digest(SHARED / "data/fire-8") == presets.PRESETS["fire8"].sha256
