"""What the tests of training share."""

import pytest

from pipeline.data.scenes import write_scenes


@pytest.fixture(scope="module")
def tiny(demo, tmp_path_factory):
    """Keys for a real training of a second or two."""
    data = write_scenes(tmp_path_factory.mktemp("tiny"), {"train": 16, "val": 6, "test": 6}, 96, 1)
    return {"data": data, "model": demo.weights, "imgsz": 64, "batch": 8, "epochs": 2, "device": "cpu"}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A folder with a real DINOv2 network, but small and untrained."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("encoder")
    sizes = Dinov2Config(hidden_size=48, num_hidden_layers=1, num_attention_heads=2, image_size=56)
    Dinov2Model(sizes).save_pretrained(folder)
    return folder


def words(keys, **changes):
    return [f"{key}={value}" for key, value in (keys | changes).items()]


def tensors(path):
    from pipeline.yolo import checkpoints

    return checkpoints.load(path)[0].state_dict()


def record(path):
    from pipeline.yolo import checkpoints

    return checkpoints.read_record(path)


def same(first, second):
    return all(first[key].equal(second[key]) for key in first)
