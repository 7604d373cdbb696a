"""Training with a teacher, the fixed step, other architectures and trackers."""

import shutil

import pytest
from helpers import free_port, load, write, write_image
from training import encoder, record, same, tensors, tiny

from pipeline.errors import InputError
from pipeline.files import cache_folder

__all__ = ["encoder", "tiny"]  # fixtures
SMALL = """\
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
head:
  - [[2, 3], 1, Detect, [nc]]
"""


def history(out):
    return load(out / "run.json")["history"]


def test_a_teacher_is_learned_from_once_asked_and_leaves_a_plain_checkpoint(cli, tiny, encoder, tmp_path):
    site = [write_image(tmp_path / "site" / f"{number}.jpg") for number in range(3)]
    shutil.copy(min((tiny["data"].parent / "images/val").iterdir()), tmp_path / "site/from val.jpg")
    keys = tiny | {"teacher": encoder, "unlabelled": tmp_path / "site", "nbs": 8, "warmup_epochs": 0, "lr0": 0.002}
    shutil.rmtree(cache_folder("teacher"))
    first = cli("train", **keys | {"epochs": 4})
    losses = [row["train_teacher_loss"] for row in history(first.out)]
    assert losses[-1] < 0.9 * losses[0] and "looks at 19 images" in first.text and "from val.jpg" in first.text
    assert tensors(first.out / "best.pt").keys() == tensors(tiny["model"]).keys()
    assert record(first.out / "best.pt").seen_images("").has_seen(site).all()
    assert not list(first.out.glob(".*.npy"))

    damaged = min(cache_folder("teacher").rglob("*.npy"))
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[:200])
    again = cli("train", **keys, step="ordinary")
    assert "looks at" not in again.text and len(damaged.read_bytes()) == len(whole)


@pytest.mark.parametrize("optimizer", ["AdamW", "MuSGD"])
def test_the_fixed_step_trains_as_ultralytics_loop_does(cli, tiny, encoder, optimizer):
    """With a teacher, both get the same batches."""
    keys = tiny | {"teacher": encoder, "optimizer": optimizer, "lr0": 0.001, "amp": False, "epochs": 3}
    keys |= {"batch": 4, "nbs": 8, "warmup_epochs": 1, "close_mosaic": 1, "val": False, "warmup_bias_lr": 0}
    fixed, ordinary = (cli("train", **keys, step=step).out for step in ("fixed", "ordinary"))
    for ours, theirs in zip(history(fixed), history(ordinary), strict=True):
        assert ours.keys() == theirs.keys() and ours["lr"] == pytest.approx(theirs["lr"])
        assert all(ours[key] == pytest.approx(theirs[key], rel=0.02) for key in ours if key.endswith("loss"))
    start, *ends = (
        tensors(path)["model.9.cv2.conv.weight"] for path in (tiny["model"], fixed / "last.pt", ordinary / "last.pt")
    )
    assert (ends[0] - ends[1]).norm() < 0.1 * (ends[1] - start).norm()


def test_the_step_as_a_gpu_runs_it_matches_the_plain_one(cli, tiny, encoder, monkeypatch):
    """Pictures resident, labels padded and rates in tensors: all but the capture itself."""
    from pipeline.stages import train
    from pipeline.yolo import gpu

    keys = tiny | {"teacher": encoder, "amp": False, "lr0": 0.0001, "nbs": 8}
    plain = cli("train", **keys).out
    rooms = []
    monkeypatch.setattr(train, "check_machine", lambda *_: None)
    monkeypatch.setattr(gpu, "can_hold", lambda *_: True)
    monkeypatch.setattr(gpu, "Replay", lambda work, _: lambda batch: (rooms.append(batch.get("cls")), work(batch)))
    for ours, theirs in zip(history(cli("train", **keys, step="graph").out), history(plain), strict=True):
        assert ours["lr"] == pytest.approx(theirs["lr"])
        assert all(ours[key] == pytest.approx(theirs[key], rel=0.15) for key in ours if key.endswith("loss"))
    sizes = [len(room) for room in rooms if room is not None]
    assert sizes == sorted(sizes) and all(size.bit_count() == 1 for size in sizes) and len(sizes) == 4


@pytest.mark.cuda
@pytest.mark.parametrize("cache", ["ram", False])
def test_cuda_graphs_train_as_the_eager_step_does(cli, tiny, encoder, cache):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    keys = tiny | {"teacher": encoder, "device": 0, "lr0": 0.0001, "nbs": 8, "epochs": 6, "cache": cache}
    graph, eager = (history(cli("train", **keys, step=step).out)[-1] for step in ("graph", "fixed"))
    assert all(graph[key] == pytest.approx(eager[key], rel=0.1) for key in graph if key.endswith("loss"))


def test_a_model_of_ours_is_refined_gently_and_harm_is_noted(cli, tiny):
    keys = tiny | {"epochs": 1, "nbs": 8}
    gentle, rough = cli("train", **keys), cli("train", **keys, lr0=0.05)
    assert history(gentle.out)[0]["lr"] == pytest.approx(0.0002) and "learns gently" in gentle.text
    assert "learns gently" not in rough.text and "Training made it worse" in rough.text


@pytest.mark.parametrize("step", ["fixed", "ordinary"])
def test_dropout_takes_effect_and_stays_out_of_the_checkpoint(cli, tiny, step):
    from pipeline.yolo import checkpoints

    plain, dropped = (cli("train", **tiny | {"epochs": 1}, step=step, dropout=share).out for share in (0.0, 0.5))
    assert history(dropped)[0]["train_cls_loss"] > history(plain)[0]["train_cls_loss"]
    assert not any(layer._forward_pre_hooks for layer in checkpoints.load(dropped / "best.pt")[0].modules())


@pytest.mark.parametrize(
    ("rename", "optimizer", "is_quiet"),
    [("{fire:blaze,smoke:blaze}", "MuSGD", True), ("{fire:blaze,smoke:blaze}", "SGD", False), (None, "MuSGD", False)],
)
def test_only_new_class_layers_start_quietly(cli, tiny, rename, optimizer, is_quiet):
    still = {"epochs": 1, "lr0": 1e-9, "warmup_epochs": 0}
    weights = tensors(cli("train", **tiny | still, rename=rename, optimizer=optimizer).out / "best.pt")
    chance = weights["model.22.cv3.0.2.bias"][0].exp().item()
    assert (chance == pytest.approx(2.5 / 8**2, rel=0.01)) == is_quiet
    assert (weights["model.22.cv3.0.2.weight"].abs().max() < 0.02) == is_quiet


def test_an_option_that_the_fixed_step_lacks_takes_the_ordinary_one(cli, tiny):
    asked = cli("train", **tiny | {"epochs": 1}, step="fixed", perspective=0.001, close_mosaic=0)
    ordinary = cli("train", **tiny | {"epochs": 1}, step="ordinary", perspective=0.001, close_mosaic=0)
    assert "doesn't go with perspective=" in asked.text
    assert same(tensors(asked.out / "last.pt"), tensors(ordinary.out / "last.pt"))


@pytest.mark.parametrize("name", ["yolov8n-p2.yaml", "yolo11n.yaml", "yolo26n.yaml"])
def test_other_architectures_train_and_pass_the_crosscheck(cli, tiny, encoder, name):
    first = cli("train", **tiny | {"model": name, "epochs": 1}, start_from=tiny["model"], teacher=encoder, freeze=4)
    start, end = tensors(tiny["model"]), tensors(first.out / "best.pt")
    assert start["model.1.conv.weight"].equal(end["model.1.conv.weight"])
    assert ("freeze=4 would fix layers at their random start, so it is 2" in first.text) == ("p2" not in name)
    assert (
        record(first.out / "best.pt").seen_images("").has_seen([min((tiny["data"].parent / "images/train").iterdir())])
    )
    assert load(cli("crosscheck", model=first.out, data=tiny["data"], device="cpu").out / "crosscheck.json")["agrees"]


def test_a_local_architecture_as_an_editor_saves_it(cli, tiny, tmp_path):
    saved = write(tmp_path / "My Net.YML", "\ufeff" + SMALL.replace("\n", "\r\n").replace("  -", "\t-"))
    out = cli("train", **tiny | {"model": saved}).out
    saved.unlink()
    assert tensors(cli("train", **tiny | {"model": out}).out / "best.pt")["model.4.cv3.1.2.bias"].shape == (2,)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("activation: __import__('os').mkdir('ran')\n" + SMALL, "activation"),
        (SMALL.replace("Conv, [8, 3, 2]", "eval, [\"__import__('os').mkdir('ran')\"]"), "layer 0 is eval"),
        (SMALL.replace("[8, 3, 2]", "[8, \"__import__('os').mkdir('ran')\"]"), "can't be built"),
        (SMALL.replace("Conv, [8, 3, 2]", "TorchVision, [8, resnet18]"), "layer 0 is TorchVision"),
        ("backbone: !!python/object/apply:os.mkdir [ran]", "not valid YAML"),
        (SMALL.replace("[32, 3, 2]", "[99999999, 3, 2]"), "weights"),
        (SMALL.replace("1, Conv, [8", "9999, Conv, [8"), "limits"),
        (SMALL.replace("Detect", "Segment"), "doesn't end in Detect"),
        (SMALL.replace("-1, 1, Conv, [8", "-1, Conv, [8"), r"backbone\[0\]"),
        ("train: images\nnames: [fire]", "goes in data="),
    ],
)
def test_no_code_runs_from_an_architecture_and_faults_are_named(tmp_path, monkeypatch, text, cause):
    from pipeline.yolo import architectures

    monkeypatch.chdir(tmp_path)
    path = write(tmp_path / "net.yaml", text)
    with pytest.raises(InputError, match=f"net.yaml.*{cause}"):
        architectures.require_buildable(architectures.read_architecture(path), path)
    assert not (tmp_path / "ran").exists()


def test_tensorboard_gets_each_epoch_and_the_final_scores(tiny, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    import pipeline

    result = pipeline.train(**tiny, tracker="tensorboard", out=tmp_path / "run")
    events = EventAccumulator(str(result.out / "tensorboard")).Reload()
    logged = [(event.step, event.value) for event in events.Scalars("train_box_loss")]
    assert logged == [(row["epoch"], pytest.approx(row["train_box_loss"])) for row in result.history]
    assert events.Scalars("final/val_map50")[0].value == pytest.approx(result.map50)
    assert result.map == max(row["map"] for row in result.history) and result.weights.is_file()


def test_an_mlflow_server_that_is_down_is_refused_without_its_password(cli, tiny, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{free_port()}")
    refused = cli("train", **tiny, tracker="mlflow", code=2)
    assert "MLFLOW_TRACKING_URI" in refused.error and "hunter2" not in refused.error and "Epoch" not in refused.text
