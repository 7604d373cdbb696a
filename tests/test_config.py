"""Keys from files, from earlier runs and from Python."""

import os
import shutil
from pathlib import Path

import hydra
import numpy as np
import pytest
import yaml
from helpers import CASES, load, write
from hypothesis import given, settings
from hypothesis import strategies as st

import pipeline
from pipeline.config.request import Request
from pipeline.config.values import Given
from pipeline.config.words import to_overrides
from pipeline.errors import CheckFailed, InputError
from pipeline.launch import stage
from pipeline.yolo.options import for_refining, with_effect

FILES = {"labels": CASES / "two-images" / "labels.json", "predictions": CASES / "two-images" / "predictions.json"}
CAMERA = "rtsp://admin:hunter2@127.0.0.1/yard"


def resolved(command, *words, **keys):
    kind = stage(command).Config
    return Request(command, kind, to_overrides(command, kind, words), Given(keys)).resolve()


def from_file(tmp_path, command, text, *words):
    return resolved(command, f"config={write(tmp_path / 'site' / 'keys.yaml', text)}", *words)[0]


def replayed(tmp_path, command, keys, *words):
    record = {"version": 1, "command": command, "started": "", "finished": True, "versions": {}, "config": keys}
    return resolved(command, f"config={write(tmp_path / 'run.json', record)}", *words)[0]


def test_a_file_runs_from_any_folder_and_the_command_line_wins(cli, tmp_path):
    shutil.copytree(CASES / "two-images", tmp_path / "project" / "case")
    text = "labels: case/labels.json\npredictions: case/predictions.json\nreport: no\nprotocols: voc\niou: 0.99\nout: a"
    file = write(tmp_path / "project" / "keys.yaml", text)
    cli("evaluate", config=file, iou=0.5, out=None)
    protocols = load(tmp_path / "project" / "a" / "metrics.json")["protocols"]
    assert protocols["voc"]["map"] == pytest.approx(5 / 12) and protocols["voc"]["iou"] == [0.5]


@pytest.mark.parametrize("name", ["run.json", ""])
def test_a_run_is_repeated_from_another_folder(cli, tmp_path, monkeypatch, name):
    shutil.copytree(CASES / "two-images", tmp_path / "case")
    first = cli("evaluate", labels="case/labels.json", predictions="case/predictions.json", iou=0.3, report=False).out
    monkeypatch.chdir(first)
    again = cli("evaluate", config=first / name).out
    assert load(again / "metrics.json") == load(first / "metrics.json")
    assert "made by `firesight evaluate`" in cli("detect", config=first / name, code=2).error


def test_paths_are_relative_to_the_file_but_names_are_not(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "elsewhere" / "local" / "a", "").parent.parent)
    site = write(tmp_path / "site" / "mine" / "a", "").parent.parent
    config = from_file(
        tmp_path, "train", "data: [mine, dfire, local, ../more/set, /whole]\nmodel: yolov8s.pt\nout: ~/x"
    )
    assert config.data == [str(site / "mine"), "dfire", str(site / "local"), str(site / "../more/set"), "/whole"]
    assert (config.model, config.out) == ("yolov8s.pt", Path.home() / "x")
    sources = from_file(tmp_path, "watch", f"source: [0, '*.mp4', '{CAMERA}']").source
    assert sources == ["0", str(site / "*.mp4"), CAMERA]


def test_values_are_read_by_their_keys_type(tmp_path):
    text = (
        "\ufeffdata:\r\n\t- 1.10\r\n\r\nrename: {no: fire, 01: null}\r\nresplit: Yes\r\nlr0: 1e-3\r\ndevice: [0, 1]\r\n"
    )
    config = from_file(tmp_path, "train", text + "out: 2024_01_05\r\noptions: {cos_lr: true}")
    assert (config.data, config.renames, config.resplit) == (["1.10"], {"no": "fire", "01": None}, True)
    assert (config.options, config.device, config.out.name) == ({"lr0": 0.001, "cos_lr": True}, "[0,1]", "2024_01_05")


@pytest.mark.parametrize(
    ("text", "words", "expected"),
    [
        ("preset: laptop", [], (15, 320)),
        ("epochs: 3\npreset: laptop", [], (3, 320)),
        ("epochs: 3\npreset: laptop", ["preset=gpu"], (100, 640)),
        ("epochs: 3\nimgsz: 96", ["preset=gpu", "imgsz=128"], (100, 128)),
        ("epochs: 3", ["epochs=50"], (50, 640)),  # even where it equals the default
    ],
)
def test_what_overrules_what(tmp_path, text, words, expected):
    config = from_file(tmp_path, "run", text, *words)
    assert (config.epochs, config.imgsz) == expected


def test_a_preset_on_the_command_line_replaces_the_files(tmp_path):
    assert (
        from_file(tmp_path, "train", "preset: Fire", "preset=laptop").options
        == resolved("train", "preset=laptop")[0].options
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("imgsz: 320\n\nepoch: 3", "line 3: train has no key 'epoch'. Did you mean epochs?"),
        ("imgsz: 320\nEpochs: 3", "line 2: .*Did you mean epochs?"),
        ("imgsz: 320\nepochs: many", "line 2: epochs=many is not valid"),
        ("epochs: 1\nepochs: 2", "line 2: epochs stands twice"),
        ("imgsz: 320\ndata: [a\nepochs: 2", "line 3: not valid YAML"),
        ("options:\n  lr0: 1\n  lr00: 1", "line 3: .*Did you mean lr0?"),
        ("imgsz: 320\npreset: phone", "line 2: .*laptop"),
        ("imgsz: 320\ndata: ${oc.env:NO_SUCH_DATA}", "line 2: .*NO_SUCH_DATA, which is not set"),
        ("epochs=3", "holds no keys"),
        ("", "holds no keys"),
        ("data: &loop [*loop]", "not valid YAML"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"keys.yaml.*{cause}"):
        from_file(tmp_path, "train", text)


def test_a_secret_from_the_environment_is_recorded_by_its_name(tmp_path, monkeypatch):
    monkeypatch.setenv("YARD", CAMERA)
    monkeypatch.setenv("TOKEN", "hunter2-is-long-enough")
    file = write(tmp_path / "keys.yaml", "source: ${oc.env:YARD}\ntoken: ${oc.env:TOKEN}")
    config, keys = resolved("watch", f"config={file}")
    assert (config.source, keys["source"]) == ([CAMERA], ["${oc.env:YARD}"]) and "hunter2" not in str(keys)
    assert replayed(tmp_path, "watch", keys).token == "hunter2-is-long-enough"
    monkeypatch.delenv("TOKEN")
    with pytest.raises(InputError, match="token needs the environment variable TOKEN"):
        replayed(tmp_path, "watch", keys)


def test_a_password_beside_a_variable_is_not_recorded(monkeypatch):
    monkeypatch.setenv("HOST", "127.0.0.1")
    config, keys = resolved("watch", source="rtsp://admin:hunter2@${oc.env:HOST}/yard")
    assert config.source == [CAMERA] and "hunter2" not in str(keys)


def test_a_replay_names_the_secret_that_it_lacks(tmp_path):
    _, keys = resolved("watch", f"source={CAMERA}", "fps=3")
    assert "hunter2" not in str(keys)
    with pytest.raises(InputError, match="Give source= again"):
        replayed(tmp_path, "watch", keys)
    config = replayed(tmp_path, "watch", keys, f"source={CAMERA}")
    assert (config.source, config.fps) == ([CAMERA], 3)


@settings(max_examples=20)
@given(st.text("ab1 .,=:#'\"\\[]{}()$~é火", min_size=1).filter(lambda text: text.strip("~ ")))
def test_text_from_python_or_a_file_stays_as_it_is(tmp_path_factory, text):
    assert resolved("evaluate", **FILES, table=text)[0].table == text
    file = write(tmp_path_factory.getbasetemp() / "text.yaml", yaml.safe_dump({"table": text}))
    assert resolved("evaluate", **FILES, config=file)[0].table == text


@pytest.mark.parametrize(
    ("keys", "usual", "refining"),
    [
        ({"preset": "laptop"}, 0.005, 0.0005),
        ({"preset": "fire"}, 0.005, 0.0005),
        ({"preset": "fire", "lr0": 0.003}, 0.003, 0.003),
        ({"preset": "gpu"}, None, 0.0002),
        ({"optimizer": "AdamW"}, None, 0.0002),
    ],
)
def test_a_model_of_ours_is_refined_gently_under_any_preset_unless_lr0_is_given(keys, usual, refining):
    options = resolved("train", **keys)[0].options
    assert with_effect(options, 2).get("lr0") == usual
    assert with_effect(for_refining(options), 2)["lr0"] == refining


def test_python_takes_plain_values():
    keys = {"data": Path("a"), "rename": {"flame": "fire", "dog": None}, "epochs": np.int64(3), "device": 0}
    config = resolved("train", **keys, preset="laptop", lr0=0.002)[0]
    assert (config.data, config.renames, config.device) == (["a"], {"flame": "fire", "dog": None}, "0")
    assert (config.epochs, config.imgsz, config.options["lr0"]) == (3, 320, 0.002)


def test_python_gets_errors_and_no_text(tmp_path, capsys):
    with pytest.raises(InputError, match="Did you mean report"):
        pipeline.evaluate(**FILES, reprot=False)
    with pytest.raises(CheckFailed, match="min_map"):
        pipeline.evaluate(**FILES, report=False, min_map=0.9, out=tmp_path)
    assert (tmp_path / "metrics.json").exists() and capsys.readouterr().out == ""


def test_a_callers_own_hydra_application_is_left_as_it_was(tmp_path):
    write(tmp_path / "conf" / "evaluate.yaml", "theirs: 1")
    with hydra.initialize_config_dir(str(tmp_path / "conf"), version_base="1.3"):
        assert pipeline.evaluate(**FILES, report=False, out=tmp_path / "out").out == tmp_path / "out"
        assert hydra.compose("evaluate") == {"theirs": 1}


def test_a_sweep_takes_a_config_file(cli, tmp_path):
    file = write(tmp_path / "keys.yaml", {key: os.fspath(path) for key, path in FILES.items()} | {"report": False})
    out = cli("evaluate", "--multirun", config=file, iou="0.3,0.5", protocols="[voc]").out
    assert [load(out / job / "run.json")["config"]["iou"] for job in "01"] == [0.3, 0.5]
