"""Each patch, through the Ultralytics code that it is there to change."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from helpers import clean_environment, write, yolo_dataset

from pipeline.errors import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def patches():
    from pipeline.yolo import patches

    return patches


class Touch:
    """Makes a folder when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def dataset(root, **options):
    from ultralytics.data.dataset import YOLODataset

    return YOLODataset(str(root / "images/train"), data={"names": {0: "fire"}, "channels": 3}, imgsz=64, **options)


@pytest.mark.parametrize("target", ["ultralytics.utils:gone", "ultralytics.gone:TQDM", "ultralytics.utils:Gone.method"])
def test_a_patch_whose_target_has_gone_says_so(patches, target):
    with pytest.raises(InputError, match=f"adapts {target}.*constraints.txt"):
        patches.Patch(target, lambda original: original).apply()


def test_a_program_that_imported_ultralytics_first_is_as_safe(tmp_path):
    import torch

    torch.save({"model": Touch(tmp_path / "ran")}, tmp_path / "trap.pt")
    script = (
        "import ultralytics.nn.tasks, pytest, torch\n"
        "from pipeline.yolo import checkpoints\n"
        "pytest.raises(ValueError, checkpoints.load, 'trap.pt')\n"
        "import subprocess; subprocess.check_output = subprocess.run = lambda *_, **__: print('installing')\n"
        "ultralytics.utils.checks.ONLINE = True\n"
        "print(ultralytics.utils.checks.check_requirements('absent-package'))"
    )
    environment = clean_environment(YOLO_OFFLINE="1", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=str(tmp_path))
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment, cwd=tmp_path)
    assert done.stdout.split() == ["False"] and not (tmp_path / "ran").exists(), done.stderr


def test_checking_a_dataset_fetches_no_font(tmp_path, monkeypatch):
    from ultralytics.data.utils import check_det_dataset
    from ultralytics.utils import checks

    monkeypatch.setattr(checks, "USER_CONFIG_DIR", None)  # the first thing that its font check touches
    root = yolo_dataset(tmp_path, config="train: images/train\nval: images/val\nnames: [fire]\n")
    assert check_det_dataset(str(root / "data.yaml"))["nc"] == 1


def test_no_analytics_or_tracker_is_hooked_up(tmp_path):
    from ultralytics import YOLO
    from ultralytics.utils import callbacks

    predictor = YOLO("yolov8n.yaml")._smart_load("predictor")(overrides={"project": str(tmp_path)})
    assert predictor.callbacks == callbacks.get_default_callbacks()


def test_a_checkpoints_path_is_taken_as_it_is(demo, tmp_path):
    from pipeline.yolo import checkpoints

    path = write(tmp_path / "it's yolov5n.pt", demo.weights.read_bytes())
    assert checkpoints.load(path)[0].names == {0: "fire", 1: "smoke"}


def test_a_bad_image_installs_nothing(tmp_path, monkeypatch):
    from PIL import Image
    from ultralytics.utils import checks

    monkeypatch.setattr(checks, "check_requirements", pytest.fail)
    with pytest.raises(Image.UnidentifiedImageError):
        Image.open(write(tmp_path / "bad.jpg", "no image"))


def test_a_label_cache_is_neither_read_nor_written_and_no_bar_is_drawn(tmp_path, capfd):
    import numpy as np
    import ultralytics.data.base

    root = yolo_dataset(tmp_path / "data")
    with (root / "labels/train.cache").open("wb") as cache:
        np.save(cache, {"trap": Touch(tmp_path / "ran")})
    before = (root / "labels/train.cache").read_bytes()
    assert len(dataset(root, cache="ram")) == 3 and capfd.readouterr() == ("", "")
    assert not (tmp_path / "ran").exists() and (root / "labels/train.cache").read_bytes() == before
    assert ultralytics.data.base.TQDM(range(3), disable=False).disable


def test_images_are_cached_only_when_they_fit(patches, tmp_path, monkeypatch):
    root = yolo_dataset(tmp_path)
    for free, cache in ((10**9, "ram"), (10**4, None)):
        monkeypatch.setattr(patches, "free_memory", lambda free=free: free)
        assert dataset(root, cache="ram").cache == cache


@pytest.mark.parametrize(
    ("chip", "capability", "is_safe"),
    [("RTX 4090", (8, 9), True), ("GTX 1660", (7, 5), False), ("P100", (6, 0), False)],
)
def test_half_precision_is_decided_without_a_download(chip, capability, is_safe, monkeypatch):
    import torch
    from ultralytics.engine import trainer

    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: chip)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    model = SimpleNamespace(parameters=lambda: iter([SimpleNamespace(device=torch.device("cuda"))]))
    assert "check_amp" in trainer.BaseTrainer._setup_train.__code__.co_names
    assert trainer.check_amp(model) is is_safe


@pytest.fixture
def validator(tmp_path):
    from ultralytics.models.yolo.detect import DetectionValidator

    validator = DetectionValidator(save_dir=tmp_path, args={"max_det": 20, "iou": 0.5})
    validator.end2end = False
    return validator


def candidates(images):
    import torch

    return (
        torch.rand(images, 5, 3000, generator=torch.Generator().manual_seed(0))
        * torch.tensor([99, 99, 40, 40, 1])[:, None]
    )


def test_nms_never_gives_up_on_a_slow_machine(validator, monkeypatch):
    from ultralytics.utils import nms

    hours = iter(range(0, 10**6, 3600))
    monkeypatch.setattr(nms, "time", SimpleNamespace(time=lambda: next(hours)))
    assert [len(found["conf"]) for found in validator.postprocess(candidates(3))] == [20, 20, 20]


def test_nms_that_stops_early_keeps_the_same_boxes(patches, validator, monkeypatch):
    import torch
    import torchvision

    whole = validator.postprocess(candidates(2))
    sizes, real = [], torchvision.ops.nms
    monkeypatch.setattr(torchvision.ops, "nms", lambda boxes, *rest: sizes.append(len(boxes)) or real(boxes, *rest))
    with patches.applied(patches.early_stopping_nms(20)):
        torch.testing.assert_close(validator.postprocess(candidates(2)), whole, rtol=0, atol=0)
    assert 0 < max(sizes) < 500


def test_ddp_is_given_no_device_on_a_cpu(patches, monkeypatch):
    """Two real processes train through it in test_train.py."""
    from torch import nn

    monkeypatch.setattr(nn.parallel, "DistributedDataParallel", lambda model, **options: options)
    with patches.applied(patches.DDP_ON_CPU):
        assert nn.parallel.DistributedDataParallel(None, device_ids=[None], static_graph=True) == {"static_graph": True}


def test_tf32_is_off_only_for_a_while(patches):
    import torch

    with patches.exact_float32():
        assert not torch.backends.cudnn.allow_tf32 and not torch.backends.cuda.matmul.allow_tf32
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (64, 16, 1, 1)])
def test_musgd_takes_the_same_step_where_bfloat16_is_emulated(monkeypatch, shape):
    import torch
    from ultralytics.optim.muon import muon_update

    from pipeline.yolo import cpu

    gradient = torch.randn(shape, generator=torch.Generator().manual_seed(0))

    def update(is_native):
        monkeypatch.setattr(cpu, "has_native_bf16", lambda: is_native)
        return muon_update(gradient.clone(), torch.zeros(shape))

    theirs, ours = update(True), update(False)
    assert (ours - theirs).norm() < 0.05 * theirs.norm()
    assert theirs.equal(theirs.bfloat16().float()) and not ours.equal(ours.bfloat16().float())
