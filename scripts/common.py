"""What the benchmarks share."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FIRESIGHT = [sys.executable, "-P", "-m", "pipeline"]  # -P keeps the working folder off the import path
RELEASE = "ae42fa3"


def peer_environment(scratch):
    """Ultralytics with its own defaults, but off the network. Firesight's settings don't leak into it."""
    (scratch / "peer-config").mkdir(exist_ok=True)
    own = {key: value for key, value in os.environ.items() if not key.startswith(("OMP_", "YOLO_", "ULTRALYTICS_"))}
    offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "OPENVINO_TELEMETRY_OPTOUT": "1"}
    # A font in its folder keeps it from trying to download one.
    (scratch / "peer-config" / "Ultralytics").mkdir(exist_ok=True)
    import matplotlib

    font = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    (scratch / "peer-config" / "Ultralytics" / "Arial.ttf").write_bytes(font.read_bytes())
    return own | offline | {"YOLO_CONFIG_DIR": str(scratch / "peer-config")}


def release_code(release, scratch):
    """A folder to import `pipeline` from, for a git ref or for a folder with that package."""
    code = scratch / "release"
    if Path(release, "pipeline").is_dir():
        for name in ("pipeline", "conf"):
            if Path(release, name).is_dir():
                shutil.copytree(Path(release, name), code / name)
    else:
        archive = subprocess.run(["git", "archive", release, "pipeline", "conf"], cwd=ROOT, capture_output=True)
        if archive.returncode:
            sys.exit(f"--release {release} is neither a folder with pipeline/ nor a git ref.")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(code, filter="data")
    if (code / "conf").is_dir():
        shutil.move(code / "conf", code / "pipeline")
    return code


def train_with_release(out, *keys):
    """A whole `run` of the release's, since it can't open today's exports."""
    with tempfile.TemporaryDirectory() as scratch:
        code = release_code(RELEASE, Path(scratch))
        run([*FIRESIGHT, "run", *keys, f"out={out}"], env=os.environ | {"PYTHONPATH": str(code)})


def run(command, **options):
    """Seconds that the command took, and its output."""
    start = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return time.perf_counter() - start, done.stdout


def worker(script, *arguments, **options):
    """Runs `script worker ...` in a fresh process. Returns its seconds, and the JSON on its last line."""
    seconds, output = run([sys.executable, script, "worker", *arguments], **options)
    return seconds, json.loads(output.splitlines()[-1])


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )
