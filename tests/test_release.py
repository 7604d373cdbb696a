"""What the released commit stored must open today, to the same results. The release itself writes the files."""

import io
import shutil
import signal
import subprocess
import sys
import tarfile
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, clean_environment, lines, load, running, snapshot, wait_for

RELEASE = "ae42fa3"
# Its conf/ moves inside the package, as in a wheel. -P keeps the working folder off the import path.
FIRESIGHT = [sys.executable, "-P", "-m", "pipeline"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Runs the released code, and gives the run, export, evaluation and predictions of its demo."""
    archive = subprocess.run(["git", "archive", RELEASE, "pipeline", "conf"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a git checkout with commit {RELEASE}")
    code, scratch = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("stored")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(code, filter="data")
    shutil.move(code / "conf", code / "pipeline")
    options = {"cwd": scratch, "env": clean_environment(PYTHONPATH=str(code), FIRESIGHT_CACHE=str(scratch / "cache"))}

    def command(*words):
        done = subprocess.run([*FIRESIGHT, *map(str, words)], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr

    command("demo", "images=192", "epochs=8", "imgsz=64", "out=run")
    run = scratch / "run"
    assert load(run / "metrics.json")["protocols"]["coco"]["map50"] > 0.05  # or equal scores would show nothing
    return SimpleNamespace(run=run, data=run / "data.yaml", command=command, options=options)


def assert_same_boxes(ours, theirs):
    assert len(ours) == len(theirs) and any(line["boxes"] for line in theirs)
    for own, other in zip(ours, theirs):
        assert (own["file"], own["classes"]) == (other["file"], other["classes"])
        np.testing.assert_allclose(own["boxes"], other["boxes"], atol=1e-3)
        np.testing.assert_allclose(own["scores"], other["scores"], atol=1e-6)


@pytest.mark.parametrize("model", ["export", "best.pt"])
def test_a_model_gives_the_same_boxes_and_is_left_alone(cli, release, tmp_path, model):
    before = snapshot(release.run)
    keys = {"model": release.run / model, "source": release.run / "scenes" / "images" / "test", "save": False}
    release.command("detect", *(f"{key}={value}" for key, value in keys.items()), f"out={tmp_path / 'then'}")
    out = cli("detect", **keys).out
    assert_same_boxes(lines(out / "predictions.jsonl"), lines(tmp_path / "then" / "predictions.jsonl"))
    assert snapshot(release.run) == before


def test_a_run_is_evaluated_to_the_same_figures(cli, release):
    stored = load(release.run / "metrics.json")
    again = load(cli("evaluate", model=release.run, data=release.data, report=False).out / "metrics.json")
    assert again["protocols"] == stored["protocols"]
    assert again["thresholds"]["per_class"] == stored["thresholds"]["per_class"]
    for key in ("per_class", "images", "fires_caught", "false_alarms"):
        assert again["operating_point"][key] == stored["operating_point"][key]


def test_stored_predictions_score_the_same(cli, release):
    stored = load(release.run / "metrics.json")["protocols"]
    out = cli("evaluate", labels=release.data, predictions=release.run / "predictions.jsonl", report=False).out
    for name, protocol in load(out / "metrics.json")["protocols"].items():
        assert protocol["map"] == pytest.approx(stored[name]["map"], abs=1e-9)


def test_a_stored_evaluation_compares_with_a_new_one(cli, release):
    again = cli("evaluate", model=release.run, data=release.data, report=False).out
    row = load(cli("compare", a=release.run, b=again).out / "compare.json")["map"]
    assert row["a"] == load(release.run / "metrics.json")["protocols"]["coco"]["map"] and row["difference"] == 0


def test_an_interrupted_run_resumes(cli, release, tmp_path):
    out = tmp_path / "interrupted"
    keys = [f"data={release.data}", f"model={release.run / 'best.pt'}", "imgsz=64", "epochs=4", f"out={out}"]
    with running([*FIRESIGHT, "train", *keys], **release.options) as process:
        wait_for(lambda: (out / "last.pt").exists())
        process.send_signal(signal.SIGKILL)
        process.wait(30)
    assert not load(out / "run.json")["finished"]
    cli("train", resume=out, out=None)
    assert [row["epoch"] for row in load(out / "run.json")["history"]] == [1, 2, 3, 4]
