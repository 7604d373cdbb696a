import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import CASES, FIRESIGHT, command, load, write
from hypothesis import given
from hypothesis import strategies as st

from pipeline import COMMANDS
from pipeline.cli import usage
from pipeline.config import words as typed_words
from pipeline.config.hints import key_types
from pipeline.config.request import Request
from pipeline.launch import stage

FILES = {"labels": CASES / "two-images" / "labels.json", "predictions": CASES / "two-images" / "predictions.json"}


def resolved(name, *words):
    kind = stage(name).Config
    return Request(name, kind, typed_words.to_overrides(name, kind, words)).resolve()[0]


def imported_by(*words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *FIRESIGHT[1:], *map(str, words)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-500:]
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}, done.stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_short_has_an_example_and_covers_every_key(name):
    modules, text = imported_by(name, "--help")
    assert not modules & {"hydra", "numpy"}
    assert f"firesight {name}" in text and len(text.splitlines()) < 60
    assert set(usage.described_keys(name)) - {"preset"} == set(key_types(stage(name).Config))


def test_saved_predictions_are_scored_without_torch(tmp_path):
    modules, text = imported_by("evaluate", *(f"{key}={path}" for key, path in FILES.items()), f"out={tmp_path}")
    assert not modules & {"torch", "ultralytics", "openvino"}
    assert text.splitlines()[-1] == f"Results: {tmp_path}"


def test_detecting_from_an_export_needs_no_torch(demo, tmp_path):
    modules, _ = imported_by("detect", f"model={demo.model}", f"source={demo.video}", "max_frames=2", f"out={tmp_path}")
    assert modules & {"openvino", "onnxruntime"} and not modules & {"torch", "ultralytics"}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["trian"], "Did you mean train?"),
        (["train", "epoch=3"], "Did you mean epochs?"),
        (["train", "+typo=1"], "no key 'typo'"),
        (["train", "epochs=0"], "epochs=0 is not valid"),
        (["train", "epochs=ten"], "epochs=ten is not valid"),
        (["train", "epochs=1,2"], "epochs=1,2"),
        (["train", "preset=phone"], "laptop"),
        (["train", "classes=[0]"], "rename="),
        (["train", "device=tpu"], "device=tpu"),
        pytest.param(["train", "device=99"], "isn't available", marks=pytest.mark.slow),
        (["train", "--epochs", "3"], "key=value"),
        (["train", "resume=nowhere"], "not a run"),
        (["detect", "model=x.pt"], "Missing source="),
        (["detect", "source=x", "conf=25"], "conf=25"),
        (["detect", "source=nothing.jpg"], "nothing.jpg"),
        (["evaluate"], "labels= and predictions="),
        (["evaluate", "labels=a", "predictions=b", "protocols=[pascal]"], "choose from voc11"),
        (["watch", "source=0", "host=0.0.0.0"], "token="),
        (["watch", "source=0", "ignore=[[10,10,50,50]]"], "shares"),
        (["watch", "source=${oc.env:NO_SUCH_CAMERA}"], "NO_SUCH_CAMERA"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, words, cause):
    result = cli(*words, code=2)
    assert cause in result.error and len(result.error.splitlines()) <= 3
    assert not result.out.exists()


@given(
    st.sampled_from(
        ["é (1), a=b", "2024_01_05", "1.10", "\\\\nas\\a\\", "it's", "[2024] fire", "~x", "${x}", "true", "???"]
    )
    | st.text("ab1 ,='\"\\[]{}()$~é火:*", min_size=1)
)
def test_text_survives_hydra(text):
    assert resolved("detect", f"source={text}").source == text


def test_awkward_paths_work(cli, tmp_path):
    folder = Path(shutil.copytree(CASES / "two-images", tmp_path / "[l'été] a=1, (2)"))
    cli(
        "evaluate",
        labels=folder / "labels.json",
        predictions=folder / "predictions.json",
        report=False,
        out="2024_01_05",
    )
    assert load(tmp_path / "2024_01_05" / "metrics.json")["protocols"]["voc"]["map"] == pytest.approx(5 / 12)


def test_runs_are_never_overwritten(cli, tmp_path):
    for _ in range(3):
        cli("evaluate", **FILES, report=False, out=None)
    first, *others = sorted((tmp_path / "runs").iterdir())
    before = (first / "metrics.json").read_bytes()
    assert len(others) == 2
    assert "already in use" in cli("evaluate", **FILES, iou=0.9, out=first, code=2).error
    assert (first / "metrics.json").read_bytes() == before


def test_a_minimum_map_fails_the_job(cli):
    cli("evaluate", **FILES, report=False, min_map50=0.42)
    result = cli("evaluate", **FILES, report=False, protocols="voc", min_map=0.43, code=1)
    assert "below min_map=0.43" in result.error and (result.out / "metrics.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("launcher", [[], ["hydra/launcher=submitit_local"]])
def test_a_sweep_ends_in_a_ranked_table(tmp_path, launcher):
    labels = write(tmp_path / "labels" / "a.txt", "0 0.5 0.5 0.2 0.2").parent
    found = write(tmp_path / "found" / "a.txt", "0 0.55 0.5 0.2 0.2 0.9").parent
    words = [f"labels={labels}", f"predictions={found}", "protocols=[voc]", "report=false", "iou=0.9,0.3", *launcher]
    done = command("evaluate", "--multirun", *words, f"out={tmp_path / 'sweep'}")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "sweep" / "sweep.csv").read_text().splitlines()[1:] == ["1,1,iou=0.3,1.0,", "2,0,iou=0.9,0.0,"]


def test_a_comma_in_a_password_does_not_split_a_list():
    items = ["rtsp://me:a,b,c@127.0.0.1/1", "0", "${oc.env:A,b}", "rtsp://127.0.0.1/2", "rtsp://me:d@127.0.0.1/3"]
    assert typed_words.items(f"[{','.join(items)}, 'a, b.mp4']") == [*items, "a, b.mp4"]


@pytest.mark.parametrize("name", ["train", "run"])
@pytest.mark.parametrize(("preset", "epochs"), [("laptop", 15), ("fire", 50), ("gpu", 100)])
def test_presets_apply_and_keys_overrule_them(name, preset, epochs):
    config = resolved(name, f"preset={preset}", "mixup=0", "batch=4")
    assert (config.epochs, config.batch, config.options["mixup"]) == (epochs, 4, 0)
