"""Our batches and loss, against Ultralytics' and against each other."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from helpers import texture, write_image
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.yolo.batches import painting
from pipeline.yolo.batches.layout import Augmentation, Layout, draw_layout, place_labels
from pipeline.yolo.batches.pictures import Pictures, plain_borders

SIDE = 96
STILL = Augmentation(
    mosaic=0, mixup=0, scale=(1, 1), translate=0, degrees=0, shear=0, fliplr=0, flipud=0, hsv_h=0, hsv_s=0, hsv_v=0
)
MOVED = replace(STILL, mosaic=0.7, scale=(0.5, 1.5), translate=0.1, fliplr=0.5, flipud=0.5, stretch=0.4)
EVERYTHING = replace(MOVED, mixup=0.5, degrees=20, shear=5, hsv_h=0.1, hsv_s=0.7, hsv_v=0.4)
NO_LABELS = np.empty((0, 5))


def pictures_from(folder, images, labels=None, in_memory=True):
    paths = [write_image(folder / f"{number}.png", image) for number, image in enumerate(images)]
    return Pictures(paths, labels or [NO_LABELS] * len(paths), SIDE, in_memory)


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Dim pictures of several shapes, each with one white rectangle, which is its label."""
    images, labels = [], []
    for number, (width, height) in enumerate([(96, 96), (96, 64), (48, 96), (192, 128)]):
        images.append(texture(number, width, height) // 3)
        images[-1][height // 8 : height // 2, width // 4 : width * 7 // 8] = 255
        labels.append(np.array([[number % 2, 1 / 4, 1 / 8, 7 / 8, 1 / 2]]))
    return pictures_from(tmp_path_factory.mktemp("marked"), images, labels)


def drawn(pictures, augmentation, seed, samples=4, labelled=4):
    random = np.random.default_rng(seed)
    return draw_layout(pictures, random.integers(len(pictures), size=(samples, 4)), labelled, augmentation, random)


def as_tensors(layout, device="cpu"):
    import torch

    return Layout(*(torch.from_numpy(values).to(device) for values in layout))


@given(st.integers(0, 10**6))
def test_labels_lie_on_what_was_painted(marked, seed):
    layout = drawn(marked, MOVED, seed)
    white = painting.paint(marked, layout).min(axis=-1) > 200
    for sample, _, *corners in place_labels(marked, layout):
        left, top, right, bottom = np.round(corners).astype(int)
        assert white[int(sample), top + 1 : bottom - 1, left + 1 : right - 1].all()
        white[int(sample), max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
    assert not white[:, 24:-24, 24:-24].any()  # under a tenth of a box goes unlabelled: 22 by 22 pixels at most


def test_a_still_layout_shows_the_picture_itself(marked):
    layout = draw_layout(marked, np.zeros((1, 4), int), 1, STILL, np.random.default_rng(0))
    assert np.abs(painting.paint(marked, layout)[0, ..., ::-1].astype(int) - marked[0]).max() <= 3  # hue is a byte
    assert place_labels(marked, layout).tolist() == [[0, 0, 24, 12, 84, 48]]


def test_mixup_brings_its_partners_labels_and_spares_unlabelled_samples(marked):
    layout = drawn(marked, replace(STILL, mixup=1), 0, samples=5, labelled=3)
    assert layout.partners.tolist() == [2, 0, 1, 3, 4] and (layout.blends > 0).tolist() == [1, 1, 1, 0, 0]
    assert np.bincount(place_labels(marked, layout)[:, 0].astype(int)).tolist() == [2, 2, 2, 1, 1]


def test_no_label_is_dropped_from_a_crowded_picture(tmp_path):
    corners = np.random.default_rng(0).uniform(0, 0.9, (700, 2))
    crowded = pictures_from(tmp_path, [texture(0, 96, 96)], [np.column_stack([np.zeros(700), corners, corners + 0.1])])
    assert len(place_labels(crowded, drawn(crowded, STILL, 0))) == 4 * 700


@pytest.mark.parametrize("in_memory", [True, False])
def test_plain_bars_are_cut_off_and_labels_follow(tmp_path, in_memory):
    barred = np.zeros((96, 96, 3), np.uint8)
    barred[16:80] = texture(0, 96, 64)
    barred[3, 40] = 255  # a speck
    pictures = pictures_from(tmp_path, [barred], [np.array([[1, 0.25, 0.25, 0.5, 0.5]])], in_memory)
    assert np.array_equal(pictures[0], barred[16:80]) and pictures.labels[0].tolist() == [[1, 24, 8, 48, 32]]


def test_a_night_sky_a_blank_picture_and_a_labelled_bar_are_no_borders():
    night = np.zeros((96, 96, 3), np.uint8)
    assert plain_borders(night, NO_LABELS[:, 1:]) == (0, 0)
    night[30:] = texture(0, 96, 66)
    assert plain_borders(night, NO_LABELS[:, 1:]) == (0, 0)
    night[66:] = 0
    assert plain_borders(night, NO_LABELS[:, 1:]) == (0, 30)
    assert plain_borders(night, np.array([[10, 12.5, 40, 50]])) == (0, 12)


@pytest.mark.slow
@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_torch_paints_as_opencv_does(marked, seed):
    from pipeline.yolo.batches import sampling

    layout = drawn(marked, EVERYTHING, seed)
    ours = sampling.paint(sampling.picture_table(marked, "cpu"), as_tensors(layout)).permute(0, 2, 3, 1).numpy() * 255
    difference = np.abs(ours - painting.paint(marked, layout))
    assert np.median(difference) < 1 and np.mean(difference > 5) < 0.04  # they differ along pictures' edges


@pytest.mark.slow
def test_a_teachers_map_stays_on_its_picture(tmp_path):
    """Each picture is a ramp of colour, and its map is the same ramp at a fraction of the size."""
    import torch

    from pipeline.yolo.batches import sampling

    def ramp(number, width, height):
        across, down = np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)
        return np.dstack([250 * across, 250 * down, np.full_like(down, 50 * number + 20)])

    shapes = [(96, 96), (96, 64), (64, 96)]
    pictures = pictures_from(tmp_path, [ramp(number, *shape).astype(np.uint8) for number, shape in enumerate(shapes)])
    maps = torch.tensor(np.stack([ramp(number, 24, 24) for number in range(3)])).half()
    layout = drawn(pictures, replace(EVERYTHING, hsv_h=0, hsv_s=0, hsv_v=0), 1, samples=8, labelled=8)
    layout = layout._replace(fills=np.zeros(8, int))
    warped = sampling.warp_maps(maps, as_tensors(layout), SIDE, 3).numpy()
    difference = np.abs(warped - painting.paint(pictures, layout)[:, 1::3, 1::3, ::-1])
    assert np.median(difference) < 1.5 and np.mean(difference > 8) < 0.03


def network(name):
    from ultralytics.cfg import get_cfg

    from pipeline.yolo import architectures

    model = architectures.require_buildable(architectures.read_architecture(name) | {"nc": 3}, name)
    model.args = get_cfg(overrides={"box": 5.0, "cls": 0.7, "dfl": 1.1})
    return model


@pytest.fixture(scope="module", params=["yolov8n.yaml", "yolov8n-p2.yaml"])
def model(request):
    return network(request.param)


def made_up_step(model, labels, seed):
    """A network's outputs for 3 samples, and labels of every size that overlap one another."""
    import torch

    random = torch.Generator().manual_seed(seed)
    feats = [torch.empty(3, 1, SIDE // int(stride), SIDE // int(stride)) for stride in model.stride]
    cells = sum(level.shape[-1] ** 2 for level in feats)
    nearer = torch.arange(16.0).repeat(4)[:, None] * 0.6
    boxes = (torch.randn(3, 64, cells, generator=random) - nearer).requires_grad_()
    scores = (torch.randn(3, 3, cells, generator=random) - 2).requires_grad_()
    middles = 0.3 + 0.4 * torch.rand(labels, 2, generator=random)
    batch = {
        "batch_idx": torch.randint(3, (labels,), generator=random).sort().values.float(),
        "cls": torch.randint(3, (labels, 1), generator=random).float(),
        "bboxes": torch.cat([middles, 0.03 + 0.57 * torch.rand(labels, 2, generator=random)], 1),
    }
    return {"boxes": boxes, "scores": scores, "feats": feats}, batch


@pytest.mark.slow
@pytest.mark.parametrize(("labels", "room", "weighted"), [(0, 1, 0), (1, 1, 0), (7, 16, 1), (60, 64, 0), (400, 400, 0)])
def test_the_loss_and_its_gradients_equal_ultralytics(model, labels, room, weighted):
    import torch

    from pipeline.yolo.loss import FixedLoss, padded

    model.class_weights = torch.tensor([0.5, 1, 1.5]) if weighted else None
    for seed in range(3):
        outputs, batch = made_up_step(model, labels, seed)
        theirs, their_names = model.init_criterion()(outputs, batch)
        ours, our_names = FixedLoss(model, SIDE)(outputs, padded(batch, room))
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)
        torch.testing.assert_close(our_names, their_names, rtol=1e-4, atol=1e-5)
        inputs = [outputs["boxes"], outputs["scores"]]
        gradients = [torch.autograd.grad(losses.sum(), inputs) for losses in (ours, theirs)]
        torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


@pytest.mark.slow
def test_no_shape_or_branch_of_the_step_depends_on_a_value(marked):
    """The meta device has no values, so it fails wherever a GPU would wait for the host."""
    import torch

    from pipeline.yolo import student
    from pipeline.yolo.batches import sampling
    from pipeline.yolo.loss import FixedLoss

    model = network("yolov8n.yaml")
    student.add_student(model)
    strides = model.stride
    _, batch = made_up_step(model, 5, 0)
    model.to("meta").train().model[-1].stride = strides
    criterion = student.TaughtLoss(model, FixedLoss(model, SIDE))
    layout = as_tensors(drawn(marked, EVERYTHING, 0, labelled=3), "meta")
    batch = {key: value.to("meta") for key, value in batch.items()} | {"rows": torch.empty(3, device="meta")}
    batch["teacher"] = sampling.warp_maps(torch.empty(4, 6, 6, 128, device="meta"), layout, SIDE, 16)
    images = sampling.paint(sampling.picture_table(marked, "cpu").to("meta"), layout)
    criterion(model(images), batch)[0].backward()
    assert model.model[0].conv.weight.grad.is_meta and model.student[1][0].weight.grad.is_meta


@pytest.mark.slow
def test_unlabelled_samples_learn_from_the_teacher_alone():
    import torch

    from pipeline.yolo import student

    model = network("yolov8n.yaml")
    student.add_student(model)
    outputs, batch = made_up_step(model, 4, 0)
    outputs["levels"] = [torch.randn(3, 64 << at, 12 >> at, 12 >> at, requires_grad=True) for at in range(3)]
    batch |= {"batch_idx": torch.zeros(4), "rows": torch.arange(2), "teacher": torch.randn(3, 6, 6, 128)}
    student.TaughtLoss(model, model.init_criterion())(outputs, batch)[0].backward()
    assert outputs["scores"].grad.flatten(1).any(1).tolist() == [True, True, False]
    assert all(level.grad.flatten(1).any(1).all() for level in outputs["levels"][1:])


@pytest.mark.slow
def test_dropout_hides_whole_channels_from_the_head_and_only_in_training():
    import torch

    from pipeline.yolo.head import drop_channels

    model = network("yolov8n.yaml")
    plain = deepcopy(model)
    drop_channels(model, 0.25)
    head = model.model[-1]
    given = []
    for branch in (*head.cv2, *head.cv3):
        branch[0].register_forward_pre_hook(lambda _, inputs: given.append(inputs[0]))
    torch.manual_seed(0)
    images = torch.rand(4, 3, SIDE, SIDE)
    assert model.eval()(images)[0].equal(plain.eval()(images)[0])
    given.clear()
    features = model.train()(images)["feats"]
    hidden = [(maps == 0).flatten(2).all(2).float().mean().item() for maps in given]
    assert hidden == pytest.approx([0.25] * 6, abs=0.08)
    assert all(level.flatten(2).any(2).all() for level in features)  # which the teacher's loss reads


@pytest.mark.slow
def test_class_layers_that_a_checkpoint_fills_are_not_new():
    from pipeline.yolo.head import has_new_class_layers

    assert has_new_class_layers(["fire", "smoke"], ["cat", "dog", "car"])
    assert not has_new_class_layers(["fire", "smoke"], ["cat", "dog", "Fire "])
    assert not has_new_class_layers(["fire", "smoke"], ["flame", "haze"])


@pytest.mark.slow
def test_frozen_layers_give_the_same_in_one_operation(demo):
    import torch

    from pipeline.yolo import checkpoints, cpu

    if not cpu.has_native_bf16():
        pytest.skip("needs a CPU with bfloat16")
    plain = checkpoints.load(demo.weights)[0]
    plain.requires_grad_(True).model[:5].requires_grad_(False)
    quick = deepcopy(plain)
    cpu.accelerate(quick, bf16=True)
    images = torch.from_numpy(texture(0, 64, 64)).permute(2, 0, 1)[None] / 255
    exact = plain.model[:5](images)
    assert (quick.model[:5](images) - exact).norm() < 0.05 * exact.norm()
    assert "forward" in vars(quick.model[3]) and "forward" not in vars(quick.model[5])
