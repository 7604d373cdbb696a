import os
import resource
import shutil
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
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
    write,
    write_image,
)

from pipeline import machine
from pipeline.data.scenes import film, write_scenes
from pipeline.yolo import checkpoints, cpu, trainer, weights


@pytest.fixture(scope="module")
def tiny(demo, tmp_path_factory):
    data = write_scenes(tmp_path_factory.mktemp("tiny"), {"train": 16, "val": 6, "test": 6}, 96, 1)
    return {"data": data, "model": demo.weights, "imgsz": 64, "batch": 8, "epochs": 2}


def words(keys, **changes):
    return [f"{key}={value}" for key, value in (keys | changes).items()]


def tensors(path):
    return checkpoints.load(path)[0].state_dict()


def same(first, second):
    return all(torch.equal(first[key], second[key]) for key in first)


def test_the_demo(demo):
    assert load(demo.out / "metrics.json")["protocols"]["coco"]["map50"] >= 0.6
    assert load(demo.out / "crosscheck.json")["agrees"]
    record = load(demo.out / "run.json")
    assert record["finished"] and record["config"]["seed"] == 0 and len(record["data_digest"]) == 64
    assert {"ultralytics", "torch", "openvino"} <= set(record["versions"])
    assert all(
        (demo.out / name).exists() for name in ("report.html", "audit.html", "last.pt", "detect/annotated/fire.mp4")
    )
    assert not demo.text or all(
        text in demo.text for text in ("no use on real fires", "data=dfire", "Expected duration")
    )


def test_the_demo_attempts_no_connection(demo):
    assert network_attempts(demo.trace) == []


def test_run_and_detect_attempt_no_connection_and_leave_the_data_alone(tiny, tmp_path):
    before = snapshot(tiny["data"].parent)
    environment = clean_environment(ULTRALYTICS_API_KEY="not-a-key", FIRESIGHT_CACHE=str(tmp_path / "fresh"))
    detect = [
        "detect",
        f"model={tmp_path / 'run/last.pt'}",
        f"source={tiny['data'].parent}",
        f"out={tmp_path / 'found'}",
    ]
    for step in (["run", *words(tiny), f"out={tmp_path / 'run'}"], detect):
        done = command(*step, prefix=tracing(tmp_path / "trace"), env=environment)
        assert done.returncode == 0 and snapshot(tiny["data"].parent) == before, done.stderr
        assert network_attempts(tmp_path / "trace") == []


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
    assert [torch.equal(start[key], end[key]) for key in ("model.1.conv.weight", "model.3.conv.weight")] == [
        True,
        False,
    ]
    for option in (
        {"mosaic": 7},
        {"optimizer": "Lion"},
        {"workers": 4},
        {"copy_paste": 0.5},
        {"freeze": 99},
        {"lr0": "fast"},
    ):
        assert next(iter(option)) in cli("train", **tiny, **option, code=2).error


def test_weights_that_cannot_be_had_name_the_choices(cli, tiny, monkeypatch):
    monkeypatch.setattr(weights, "RELEASE", f"http://127.0.0.1:{free_port()}")
    result = cli("train", data=tiny["data"], code=2)
    assert "yolov8n.pt" in result.error and "model=yolov8n.yaml" in result.error and not result.out.exists()


def test_nan_is_never_saved(cli, tiny, monkeypatch):
    real = trainer.FireTrainer.preprocess_batch

    def poisoned(self, batch):
        batch = real(self, batch)
        return batch | {"img": batch["img"] * np.nan} if self.epoch == 1 else batch

    monkeypatch.setattr(trainer.FireTrainer, "preprocess_batch", poisoned)
    result = cli("train", **tiny, code=2)
    assert "NaN in epoch 2" in result.error
    assert all(
        value.isfinite().all() for name in ("best.pt", "last.pt") for value in tensors(result.out / name).values()
    )


@pytest.mark.parametrize(("how", "preset"), [(signal.SIGINT, "laptop"), (signal.SIGKILL, "fire")])
def test_resume_after_a_stop_during_a_checkpoint_write(cli, tiny, tmp_path, how, preset):
    out = tmp_path / "it's a run"
    with running([*FIRESIGHT, "train", *words(tiny, preset=preset, epochs=8, out=out)]) as process:
        wait_for(lambda: (out / "last.pt").exists())
        while not list(out.glob(".*.pt.*.part")):
            assert process.poll() is None
        process.send_signal(how)
        process.wait(30)
    done = checkpoints.load(out / "last.pt")[1]["firesight"]["history"]
    assert "keeps its settings" in cli("train", resume=out, epochs=9, out=None, code=2).error
    text = cli("train", resume=out, out=None).text
    history = load(out / "run.json")["history"]
    assert history[: len(done)] == done and [row["epoch"] for row in history] == list(range(1, 9))
    assert text.count("Epoch ") == 8 - len(done) and not list(out.glob(".*.part"))
    assert "is finished" in cli("train", resume=out, out=None, code=2).error


def test_run_resumes_after_a_full_disk_without_redoing_stages(cli, tiny, tmp_path, monkeypatch):
    from pipeline.stages import crosscheck

    out, limit = tmp_path / "run", partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000_000, 20_000_000))
    done = command("run", *words(tiny, out=out), preexec_fn=limit)
    assert done.returncode == 2 and "disk is full" in done.stderr and "resume=" in done.stdout
    audit = snapshot(out)[out / "audit.json"]
    with monkeypatch.context() as patch:
        patch.setattr(crosscheck, "crosscheck", lambda *_: os.kill(os.getpid(), signal.SIGINT))
        cli("run", resume=out, out=None, code=130)
    before = snapshot(out)
    cli("run", resume=out, out=None)
    after = snapshot(out)
    assert all(
        after[out / name] == before[out / name] for name in ("best.pt", "export/model.json", "export/network_int8.bin")
    )
    assert after[out / "audit.json"] == audit and (out / "report.html").exists()


def test_the_hardest_negatives_are_picked(cli, tiny, tmp_path):
    quiet, *_, burning = film(4, 128, 96, 0)
    for name, pixels in (("a", quiet), ("looks like fire", burning), ("z", quiet[::-1].copy())):
        write_image(tmp_path / "negatives" / f"{name}.jpg", pixels)
    out = cli("train", **tiny | {"epochs": 1}, negatives=tmp_path / "negatives", hardest=1).out
    assert [(path.name, path.read_text()) for path in (out / "dataset/labels/train/negatives").iterdir()] == [
        ("looks like fire.txt", "")
    ]


def test_two_processes_train_one_model_under_torchrun(tiny, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launch += [f"--master-port={free_port()}", "-m", "pipeline", "train", *words(tiny, out=tmp_path / "run")]
    done = subprocess.run(
        launch, capture_output=True, text=True, timeout=300, env=clean_environment(GLOO_SOCKET_IFNAME="lo")
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("Epoch ") == 2 and not same(tensors(tmp_path / "run/last.pt"), tensors(tiny["model"]))


def test_the_trainer_survives_being_rebuilt_in_ultralytics_own_worker(cli, tiny):
    from ultralytics.utils.dist import generate_ddp_command

    out = cli("prepare", data=tiny["data"]).out
    settings = {"data": str(out / "data.yaml"), "model": str(tiny["model"]), "imgsz": 64, "epochs": 1, "plots": False}
    _, script = generate_ddp_command(
        trainer.FireTrainer(overrides=settings | {"save_dir": str(out / trainer.SCRATCH), "device": "cpu"})
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert (out / "best.pt").exists() and (out / "audit.json").exists()


def test_early_stopping_nms_equals_nms():
    from torchvision.ops import nms

    generator = torch.Generator().manual_seed(0)
    corners = torch.rand(3000, 2, generator=generator) * 100
    boxes, scores = torch.hstack([corners, corners + 30]), torch.rand(3000, generator=generator)
    for count in (5, 100, 2000):
        assert torch.equal(cpu.first_survivors(boxes, scores, 0.5, count)[:count], nms(boxes, scores, 0.5)[:count])


def test_container_limits_are_respected(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    write(tmp_path / "cpu.max", "max 100000")
    assert machine.cpu_count() == len(os.sched_getaffinity(0))
    write(tmp_path / "cpu.max", "50000 100000")
    write(tmp_path / "memory.max", "1000000")
    assert machine.cpu_count() == 1 and machine.free_memory() < 1_000_000


def test_images_are_cached_only_when_they_fit(cli, tiny, monkeypatch):
    caches, real = [], trainer.FireTrainer.final_eval
    monkeypatch.setattr(
        trainer.FireTrainer, "final_eval", lambda self: (caches.append(self.train_loader.dataset.cache), real(self))
    )
    for free in (10**9, 10**4):
        monkeypatch.setattr(trainer, "free_memory", lambda free=free: free)
        cli("train", **tiny | {"epochs": 1})
    assert caches == ["ram", None]
