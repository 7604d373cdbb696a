import os
import resource
import shutil
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from helpers import (
    FIRESIGHT,
    clean_environment,
    command,
    free_port,
    load,
    network_attempts,
    running,
    snapshot,
    tracing,
    wait_for,
)
from training import encoder, record, same, tensors, tiny, words

from pipeline.yolo import weights

__all__ = ["encoder", "tiny"]  # fixtures


def test_the_demo(demo):
    assert load(demo.out / "metrics.json")["protocols"]["coco"]["map50"] >= 0.6
    assert load(demo.out / "crosscheck.json")["agrees"]
    record = load(demo.out / "run.json")
    assert record["finished"] and record["config"]["seed"] == 0 and len(record["data_digest"]) == 64
    assert {"ultralytics", "torch", "openvino"} <= set(record["versions"])
    assert all(
        (demo.out / name).exists() for name in ("report.html", "audit.html", "last.pt", "detect/annotated/fire.mp4")
    )


def test_the_demo_says_what_to_do_next(demo):
    if demo.text is None:
        pytest.skip("a demo given with --demo has no recorded output")
    for text in ("Expected duration", "no use on real fires", "data=dfire", "annotated"):
        assert text in demo.text
    assert "fire.mp4" not in demo.text.partition("== Detect")[0]


def test_the_demo_attempts_no_connection(demo):
    if demo.text is None:
        pytest.skip("a demo given with --demo has no recorded trace")
    assert network_attempts(demo.trace) == []


def test_run_and_detect_attempt_no_connection_and_leave_the_data_alone(tiny, tmp_path):
    before = snapshot(tiny["data"].parent)
    caches = {"FIRESIGHT_CACHE": str(tmp_path / "fresh"), "HF_HUB_CACHE": str(tmp_path / "hub")}
    environment = clean_environment(ULTRALYTICS_API_KEY="not-a-key", **caches)
    tracked = ["tracker=mlflow"]
    detect = [
        "detect",
        f"model={tmp_path / 'run/last.pt'}",
        f"source={tiny['data'].parent}",
        f"out={tmp_path / 'found'}",
    ]
    for step in (["run", *words(tiny, preset="fire", second_look="false", out=tmp_path / "run"), *tracked], detect):
        done = command(*step, prefix=tracing(tmp_path / "trace"), env=environment)
        assert done.returncode == 0 and snapshot(tiny["data"].parent) == before, done.stderr
        assert network_attempts(tmp_path / "trace") == []
    assert "Trained without the teacher" in (tmp_path / "run/report.html").read_text()
    [final] = (tmp_path / "run/mlruns").rglob("test_map50")
    assert float(final.read_text().split()[1]) == load(tmp_path / "run/metrics.json")["protocols"]["coco"]["map50"]


def test_checkpoints_load_in_plain_ultralytics(demo, tmp_path):
    script = (
        "import sys; sys.modules['pipeline'] = None; from ultralytics import YOLO; import numpy\n"
        "for name in sys.argv[1:]:\n"
        "    model = YOLO(name); model.predict(numpy.zeros((64, 64, 3), 'uint8')); print(model.names)"
    )
    environment = clean_environment(YOLO_OFFLINE="1", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=str(tmp_path))
    paths = [shutil.copy(demo.out / name, tmp_path) for name in ("best.pt", "last.pt")]
    done = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, env=environment)
    assert done.stdout.count("{0: 'fire', 1: 'smoke'}") == 2, done.stderr


def test_one_seed_gives_one_result(cli, tiny):
    first, again, other = (tensors(cli("train", **tiny, seed=seed).out / "last.pt") for seed in (3, 3, 4))
    assert same(first, again) and not same(first, other)


def test_options_take_effect_or_are_refused(cli, tiny):
    out = cli("train", **tiny, lr0=0.0004, warmup_epochs=0, freeze=2, amp=False).out
    assert load(out / "run.json")["history"][0]["lr"] == pytest.approx(0.0004)
    start, end = tensors(tiny["model"]), tensors(out / "last.pt")
    assert start["model.1.conv.weight"].equal(end["model.1.conv.weight"])
    assert not start["model.3.conv.weight"].equal(end["model.3.conv.weight"])
    for option in (
        {"mosaic": 7},
        {"optimizer": "Lion"},
        {"workers": 4},
        {"copy_paste": 0.5},
        {"freeze": 99},
        {"lr0": "fast"},
        {"fraction": 0},
        {"step": "graph"},
    ):
        assert next(iter(option)) in cli("train", **tiny, **option, code=2).error


def test_weights_that_cannot_be_had_name_the_choices(cli, tiny, monkeypatch):
    monkeypatch.setattr(weights, "RELEASE", f"http://127.0.0.1:{free_port()}")
    result = cli("train", data=tiny["data"], code=2)
    assert "yolov8n.pt" in result.error and "model=yolov8n.yaml" in result.error and not result.out.exists()


def disturb_second_epoch(monkeypatch, change):
    """`change` gets each batch's images, on either step."""
    from pipeline.yolo.trainer import FireTrainer

    real = FireTrainer.in_memory_order
    monkeypatch.setattr(
        FireTrainer, "in_memory_order", lambda self, images: real(self, change(images) if self.epoch == 1 else images)
    )


@pytest.mark.parametrize("step", ["fixed", "ordinary"])
def test_running_out_of_gpu_memory_loses_nothing(cli, tiny, monkeypatch, step):
    import torch

    def fill_memory(_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    with monkeypatch.context() as patch:
        disturb_second_epoch(patch, fill_memory)
        stopped = cli("train", **tiny, step=step, code=2)
    assert "ran out of memory at batch=8" in stopped.error and "batch=4" in stopped.error
    assert cli("train", resume=stopped.out, batch=4, out=None).text.count("Epoch ") == 1


@pytest.mark.parametrize("step", ["fixed", "ordinary"])
def test_nan_is_never_saved(cli, tiny, monkeypatch, step):
    disturb_second_epoch(monkeypatch, lambda images: images * np.nan)
    result = cli("train", **tiny, step=step, code=2)
    assert "NaN in epoch 2" in result.error
    assert all(
        value.isfinite().all() for name in ("best.pt", "last.pt") for value in tensors(result.out / name).values()
    )


@pytest.mark.parametrize(("how", "preset"), [(signal.SIGINT, "laptop"), (signal.SIGKILL, "fire")])
def test_resume_after_a_stop_during_a_checkpoint_write(cli, tiny, encoder, tmp_path, how, preset):
    out = tmp_path / "it's a run"
    teacher = encoder if preset == "fire" else "false"
    with running([*FIRESIGHT, "train", *words(tiny, preset=preset, teacher=teacher, epochs=8, out=out)]) as process:
        wait_for(lambda: (out / "last.pt").exists())
        while not list(out.glob(".*.pt.*.part")):
            assert process.poll() is None
        process.send_signal(how)
        process.wait(30)
    done = record(out / "last.pt").history
    assert "keeps its settings" in cli("train", resume=out, epochs=9, out=None, code=2).error
    text = cli("train", resume=out, out=None).text
    history = load(out / "run.json")["history"]
    assert history[: len(done)] == done and [row["epoch"] for row in history] == list(range(1, 9))
    assert text.count("Epoch ") == 8 - len(done) and not list(out.glob(".*.part"))
    assert "is finished" in cli("train", resume=out, out=None, code=2).error


def test_run_resumes_after_a_full_disk_without_redoing_stages(cli, tiny, tmp_path, monkeypatch):
    from pipeline.stages import crosscheck, evaluate

    out, limit = tmp_path / "run", partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000_000, 20_000_000))
    done = command("run", *words(tiny, second_look="false", out=out), preexec_fn=limit)
    assert done.returncode == 2 and "disk is full" in done.stderr and "resume=" in done.stdout
    audit = snapshot(out)[out / "audit.json"]
    with monkeypatch.context() as patch:
        patch.setattr(crosscheck, "main", lambda *_: os.kill(os.getpid(), signal.SIGINT))
        cli("run", resume=out, out=None, code=130)
    before = snapshot(out)
    with monkeypatch.context() as patch:
        patch.setattr(evaluate, "main", lambda *_, **__: os.kill(os.getpid(), signal.SIGINT))
        cli("run", resume=out, out=None, min_map=0.01, code=130)
    after = snapshot(out)
    assert all(
        after[out / name] == before[out / name] for name in ("best.pt", "export/model.json", "export/network_int8.bin")
    )
    assert after[out / "audit.json"] == audit

    # A key of a finished stage makes that stage run again.
    assert "min_map=0.99" in cli("run", resume=out, out=None, target_recall=0.5, min_map=0.99, code=1).error
    assert "50%" in load(out / "export/model.json")["thresholds"]["rule"] and (out / "report.html").exists()
    assert snapshot(out)[out / "best.pt"] == before[out / "best.pt"]


def test_two_processes_train_one_model_under_torchrun(tiny, encoder, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launch += [f"--master-port={free_port()}", "-m", "pipeline", "train"]
    launch += words(tiny, teacher=encoder, step="fixed", out=tmp_path / "run")
    done = subprocess.run(
        launch, capture_output=True, text=True, timeout=300, env=clean_environment(GLOO_SOCKET_IFNAME="lo")
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("step=fixed doesn't go with several processes") == 1
    assert done.stdout.count("Epoch ") == 2 and not same(tensors(tmp_path / "run/last.pt"), tensors(tiny["model"]))


def test_the_trainer_survives_being_rebuilt_in_ultralytics_own_worker(cli, tiny, monkeypatch):
    from ultralytics.utils.dist import generate_ddp_command

    from pipeline.yolo.trainer import FireTrainer

    logs = []

    def in_worker(trainer):
        launch, _ = generate_ddp_command(trainer)
        launch[launch.index("--nproc_per_node") + 1] = "2"
        environment = clean_environment(GLOO_SOCKET_IFNAME="lo")
        done = subprocess.run(launch, capture_output=True, text=True, env=environment, timeout=300)
        assert done.returncode == 0, done.stderr[-3000:]
        logs.append(done.stdout)

    monkeypatch.setattr(FireTrainer, "train", in_worker)
    out = cli("train", **tiny | {"epochs": 1}).out
    assert logs[0].count("Epoch   1/1") == 1 and record(out / "best.pt").seen and (out / "audit.json").exists()
