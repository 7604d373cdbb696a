import os
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock
from helpers import command, running, shared_folder, tool, tracing, write
from hypothesis import settings

from pipeline.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
if "PYTEST_XDIST_WORKER" in os.environ:  # torch's threads wait for each other, and crawl where the cores are shared
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--demo", type=Path, help="a finished `firesight demo` folder, to save making one")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["FIRESIGHT_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["FIRESIGHT_STATE"] = str(tmp_path_factory.mktemp("state"))
    os.environ.pop("DISPLAY", None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


def pytest_collection_modifyitems(items):
    for item in items:
        if {"demo", "release"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, from a scratch folder, with a new `out` unless one is given."""
    monkeypatch.chdir(tmp_path)
    folders = (tmp_path / "results" / str(number) for number in range(1000))

    def call(*words, code=0, **keys):
        out = keys.setdefault("out", next(folders))
        capsys.readouterr()
        actual = main([*words, *(f"{key}={value}" for key, value in keys.items() if value is not None)])
        printed = capsys.readouterr()
        assert actual == code, printed.err
        return SimpleNamespace(out=out, text=printed.out, error=printed.err)

    return call


@pytest.fixture(scope="session")
def demo(request, tmp_path_factory):
    """The real demo with its defaults, in a clean process. Its model serves the other tests."""
    out, text = request.config.getoption("--demo"), None
    scratch = shared_folder(tmp_path_factory, "demo")
    if out is None:
        out = scratch / "l'été (1)"
        with FileLock(scratch / "lock"):
            if not (scratch / "text").exists():
                done = command("demo", f"out={out}", prefix=tracing(scratch / "trace"), cwd=scratch)
                assert done.returncode == 0, done.stderr
                write(scratch / "text", done.stdout)
        text = (scratch / "text").read_text()
    scenes = out / "scenes"
    paths = {"data": scenes / "data.yaml", "video": scenes / "fire.mp4", "images": scenes / "images" / "test"}
    return SimpleNamespace(
        out=out, text=text, trace=scratch / "trace", weights=out / "best.pt", model=out / "export", **paths
    )


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    executable = tool("chromium")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        yield playwright.chromium.launch(executable_path=executable, args=flags)


@pytest.fixture
def page(browser):
    page = browser.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert not problems


@pytest.fixture
def display():
    """An X server, and a way to press q in Firesight's window on it."""
    xdotool, (reading, writing) = tool("xdotool"), os.pipe()
    with running([tool("Xvfb"), "-displayfd", writing, "-nolisten", "tcp"], pass_fds=[writing]):
        name = f":{os.read(reading, 16).decode().strip()}"

        def press_q():
            words = ["search", "--sync", "--onlyvisible", "--name", "Firesight", "windowfocus", "--sync", "key", "q"]
            subprocess.run([xdotool, *words], env={"DISPLAY": name}, check=True, timeout=60)

        yield SimpleNamespace(name=name, press_q=press_q)
    os.close(reading)
    os.close(writing)
