import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
CASES, SHARED = ROOT / "tests" / "cases", ROOT.parent / "shared"
FIRESIGHT = [sys.executable, "-m", "pipeline"]
needs_shared = pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="needs the real data in ../shared")


def tool(name):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(ROOT / ".tools" / "bin")]))
    return found or missing(name)


def missing(program):
    """CI installs every program, so there a skip would hide a broken install."""
    refuse = pytest.fail if os.environ.get("CI") else pytest.skip
    refuse(f"needs {program}; see scripts/install_system_packages.sh")


def shared_folder(tmp_path_factory, name):
    """One folder for all of a session's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    folder.mkdir(exist_ok=True)
    return folder


def clean_environment(**more):
    """Without pytest's marks and our own switches, which turn libraries' analytics off by themselves."""
    marks = ("PYTEST", "YOLO_", "ULTRALYTICS_", "OPENVINO_", "OPENCV_", "ORT_", "DISPLAY", "CI")
    return {key: value for key, value in os.environ.items() if not key.startswith(marks)} | more


def command(*words, prefix=(), **options):
    options.setdefault("env", clean_environment())
    return subprocess.run(
        [*prefix, *FIRESIGHT, *map(str, words)], capture_output=True, text=True, timeout=600, **options
    )


@contextmanager
def running(words, log=None, **options):
    options.setdefault("env", clean_environment())
    with open(log or os.devnull, "a") as output:
        process = subprocess.Popen([str(word) for word in words], stdout=output, stderr=output, **options)
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def load(path):
    return json.loads(Path(path).read_text())


def lines(path):
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = json.dumps(content) if isinstance(content, dict | list) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def texture(seed, width=100, height=80):
    """A picture that is unlike every other seed's."""
    coarse = np.random.default_rng(seed).integers(0, 256, (10, 10, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def write_image(path, pixels=None):
    pixels = texture(list(str(path).encode())) if pixels is None else pixels
    return write(path, cv2.imencode(path.suffix.lower(), pixels)[1].tobytes())


def yolo_dataset(root, layout="images/{split}", splits=("train", "val"), count=3, config="names: [fire, smoke]\n"):
    """Each 100x80 image has one fire, at 40, 32, 60, 48."""
    for split in splits:
        for index in range(count):
            folder = layout.format(split=split)
            write_image(root / folder / f"{split}{index}.jpg")
            write(root / folder.replace("images", "labels") / f"{split}{index}.txt", "0 0.5 0.5 0.2 0.2\n")
    if config is not None:
        write(root / "data.yaml", config)
    return root


def snapshot(folder):
    return {
        path: path.is_file() and (hashlib.md5(path.read_bytes()).digest(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }


def ffmpeg(*words):
    subprocess.run([tool("ffmpeg"), "-v", "error", "-y", *map(str, words)], check=True)


def probe(path):
    words = [tool("ffprobe"), "-v", "quiet", "-count_frames", "-show_streams", "-of", "json", path]
    return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)["streams"][0]


def tracing(log):
    """A prefix under which every connection that a command attempts is logged, those of native code too."""
    strace = shutil.which("strace")
    works = strace and subprocess.run([strace, "-o", os.devnull, "true"]).returncode == 0
    return (
        [strace, "-f", "-qq", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmmsg", "-o", str(log)] if works else []
    )


def network_attempts(log):
    if not log.exists():
        missing("strace")
    return [line for line in log.read_text().splitlines() if "AF_INET" in line]
