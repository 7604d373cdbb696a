"""Real networks on every runtime, against Ultralytics' `predict`."""

import os
import shutil
import threading

import cv2
import numpy as np
import pytest
from helpers import write, write_image

from pipeline.boxes import area, pairwise_iou
from pipeline.data.scenes import film
from pipeline.errors import InputError
from pipeline.inference import Detector
from pipeline.inference.libraries import import_onnxruntime
from pipeline.inference.model import DECODED_ONNX, Model
from pipeline.inference.portable import write_portable
from pipeline.inference.runtimes import on_openvino, on_tensorrt
from pipeline.inference.whole_view import WholeView

pytestmark = pytest.mark.slow
AS_ULTRALYTICS = {"iou": 0.7, "tiles": False}


def ultralytics_model(path):
    from pipeline.yolo import patches  # noqa: F401, I001
    from ultralytics import YOLO

    return YOLO(path, task="detect")


def assert_same_boxes(ours, theirs):
    assert ours.classes.tolist() == theirs.cls.tolist()
    np.testing.assert_allclose(ours.xyxy, theirs.xyxy, atol=0.5)
    np.testing.assert_allclose(ours.scores, theirs.conf, atol=1e-3)


def assert_close(ours, exact):
    assert len(exact) and sorted(ours.classes) == sorted(exact.classes)
    assert pairwise_iou(exact.xyxy, ours.xyxy).max(axis=1).min() > 0.95
    np.testing.assert_allclose(ours.scores, exact.scores, atol=0.02)


@pytest.fixture(scope="module")
def frame():
    return list(film(4, 320, 240, 0))[-1]


@pytest.fixture(scope="module")
def reference(demo, tmp_path_factory):
    return ultralytics_model(shutil.copy(demo.weights, tmp_path_factory.mktemp("reference")))


@pytest.fixture(scope="module", params=["openvino-fp32", "onnx", "torch-fp32"])
def exact(demo, request):
    return Detector(demo.weights, imgsz=192, conf=0.002, runtime=request.param, device="cpu", **AS_ULTRALYTICS)


@pytest.mark.parametrize("size", [(333, 217), (217, 333), (3840, 2160), (21, 13), (192, 192), (900, 7)])
def test_boxes_match_ultralytics_predict(exact, reference, frame, size):
    pixels = cv2.resize(frame, size)
    ours = exact(pixels)
    assert len(ours) or min(size) < 10
    assert_same_boxes(ours, reference.predict(pixels, imgsz=192, conf=0.002, device="cpu")[0].boxes)


def test_batches_of_mixed_sizes_give_what_single_frames_give(exact, frame):
    frames = [cv2.resize(frame, (100 + 40 * (index // 3) + index, 120)) for index in range(12)]
    for expected, (pixels, boxes) in zip(frames, exact.stream(frames), strict=True):
        assert pixels is expected
        np.testing.assert_allclose(boxes.xyxy, exact(expected).xyxy, atol=0.01)


@pytest.mark.parametrize("device", ["cpu", pytest.param("0", marks=pytest.mark.cuda)])
def test_letterboxing_on_the_device(demo, frame, device):
    """On CUDA each shape is captured on its third call, and the frames after it must not get an earlier one's boxes."""
    exact = Detector(demo.weights, device="cpu")
    graphed = Detector(demo.weights, runtime="torch-graph", device=device)
    frames = [frame, frame[:, ::-1], cv2.resize(frame, (192, 144)), cv2.resize(frame, (500, 700))] * 4
    for pixels, boxes in graphed.stream(frames):
        assert_close(boxes, exact(pixels))
        assert_close(graphed(pixels), boxes)


@pytest.mark.cuda
@pytest.mark.parametrize("runtime", ["torch-fp32", "torch-fp16", "tensorrt"])
def test_gpu_runtimes_give_the_cpus_boxes(demo, frame, runtime):
    if runtime == "tensorrt" and (reason := on_tensorrt.obstacle()):
        pytest.skip(reason)
    exact, on_gpu = Detector(demo.weights, device="cpu"), Detector(demo.weights, runtime=runtime, device="0")
    for pixels, boxes in on_gpu.stream([frame, cv2.resize(frame, (240, 320))] * 8):
        assert_close(boxes, exact(pixels))


def test_the_file_for_tensorrt_decodes_any_shape(demo, frame, tmp_path):
    model = Model.open(demo.weights).copy_to(tmp_path)
    on_tensorrt.write(model)
    session = import_onnxruntime().InferenceSession(tmp_path / DECODED_ONNX, providers=["CPUExecutionProvider"])
    exact = Detector(model, device="cpu")
    view = WholeView(model, on_tensorrt.Decoded(session, False), exact.imgsz, exact.thresholds, exact.merging, 300)
    for pixels in (frame, cv2.resize(frame, (200, 320))):
        assert_close(view([pixels])[0], exact(pixels))


def test_only_boxes_leave_the_device_and_full_memory_is_a_sentence(demo, frame, monkeypatch):
    import torch

    from pipeline.yolo.on_device import DeviceNetwork

    network, canvases = DeviceNetwork(demo.weights, "cpu", half=False), cv2.resize(frame, (192, 160))[None]
    (rows,) = network.survivors(canvases, np.array([0.5, 2]))
    assert 0 < len(rows) < 50 and rows[:, 4].min() >= 0.499 and not rows[:, 5].any()

    def exhausted(canvases):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    monkeypatch.setattr(network, "_run", exhausted)
    with pytest.raises(InputError, match=r"out of memory.*device=cpu"):
        network.survivors(canvases, np.zeros(2))


def test_one_thread_at_a_time_drives_mps(demo, frame, monkeypatch):
    from pipeline.yolo import on_device

    monkeypatch.setattr(on_device, "device_kind", lambda device: "mps")
    monkeypatch.setattr(on_device, "_torch_device", lambda device: on_device.torch.device("cpu"))
    real, inside, crowded = on_device.DeviceNetwork._run, threading.Lock(), []

    def watched(self, canvases):
        alone = inside.acquire(blocking=False)
        crowded.append(not alone)
        tables = real(self, canvases)
        if alone:
            inside.release()
        return tables

    monkeypatch.setattr(on_device.DeviceNetwork, "_run", watched)
    list(Detector(demo.weights, imgsz=64, conf=0.5, runtime="torch-fp32", device="cpu").stream([frame] * 48))
    assert crowded == [False] * 6


def test_openvinos_first_call_runs_alone(demo, frame, monkeypatch):
    real, events = on_openvino.OpenVino._infer, []

    def logged(self, canvases):
        events.append("in")
        outputs = real(self, canvases)
        events.append("out")
        return outputs

    monkeypatch.setattr(on_openvino.OpenVino, "_infer", logged)
    assert len(list(Detector(demo.weights, device="cpu").stream([frame] * 8))) == 8
    assert events[:2] == ["in", "out"]


def random_checkpoint(path, architecture):
    """Untrained, but with statistics from real frames, so that its scores and boxes differ from cell to cell."""
    import torch

    torch.manual_seed(0)
    model = ultralytics_model(architecture).model
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            layer.eps = 0.1  # or rounding errors grow from layer to layer
    head = model.model[-1]
    for branch in head.cv2:  # boxes of a cell or two, which the frame doesn't clip
        branch[-1].bias.data[:] = 0.7 - 1.5 * (torch.arange(4 * head.reg_max) % head.reg_max)
    frames = np.stack([cv2.resize(list(film(4, 160, 120, seed))[-1], (96, 96)) for seed in range(2)])
    frames = np.concatenate([frames, np.random.default_rng(0).integers(256, size=frames.shape)])
    with torch.no_grad():
        model.train()(torch.from_numpy(frames).permute(0, 3, 1, 2) / 255)
    torch.save({"model": model.eval(), "train_args": {"imgsz": 96}}, path)
    return path


@pytest.mark.parametrize("architecture", ["yolov8n-p2.yaml", "yolo11n.yaml", "yolo26n.yaml"])
def test_other_architectures_match_ultralytics(architecture, frame, tmp_path):
    weights = random_checkpoint(tmp_path / "random.pt", architecture)
    model, reference = Model.open(weights), ultralytics_model(weights)
    portable, square = write_portable(model.copy_to(tmp_path / "export")), frame[:, :240]
    keys = {"conf": 1e-6, "iou": 1.0, "device": "cpu"}
    for source, runtime, pixels in (
        (model, "openvino-fp32", frame),
        (model, "onnx", frame[:, :130]),
        (model, "torch-fp32", frame),
        (portable, "auto", square),
    ):
        ours = Detector(source, runtime=runtime, max_det=20, **keys)(pixels)
        theirs = reference.predict(pixels, imgsz=96, **keys)[0].boxes.cpu().numpy()
        assert len(ours) == 20 and 0 < area(ours.xyxy).min() < pixels[..., 0].size / 2
        np.testing.assert_allclose(ours.scores, theirs.conf[:20], rtol=1e-3, atol=1e-6)
        # The scores are too close for their order to be the same.
        assert np.abs(ours.xyxy[:, None] - theirs.xyxy).max(axis=2).min(axis=1).max() < 0.05


def test_a_checkpoint_is_converted_once_by_content_and_again_if_damaged(demo, frame, tmp_path, monkeypatch):
    folder = Model.open(demo.weights).folder
    monkeypatch.setenv("FIRESIGHT_CACHE", str(tmp_path / "cache"))
    folder = shutil.copytree(folder, tmp_path / "cache" / "models" / folder.name)
    written = (folder / "model.json").stat().st_mtime_ns
    detector = Detector(shutil.copy(demo.weights, tmp_path / "other.pt"), device="cpu")
    assert detector.model.folder == folder and (folder / "model.json").stat().st_mtime_ns == written
    expected = detector(frame).xyxy.tolist()
    for path in (folder / "network.bin", next((tmp_path / "cache" / "compiled").iterdir())):
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert expected and Detector(demo.weights, device="cpu")(frame).xyxy.tolist() == expected


def test_nan_never_passes_for_no_fire(demo, frame, tmp_path):
    import torch

    from pipeline.yolo import checkpoints

    model, _ = checkpoints.load(demo.weights)
    model.model[-1].cv3[1][-1].bias.data[0] = float("nan")
    torch.save({"model": model}, tmp_path / "nan.pt")
    for runtime in ("onnx", "torch-fp32"):
        with pytest.raises(InputError, match="gives NaN"):
            Detector(tmp_path / "nan.pt", imgsz=64, runtime=runtime, device="cpu")(frame)


def test_a_checkpoint_runs_no_code(cli, tmp_path):
    import torch

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Trap()}, tmp_path / "trap.pt")
    source = write_image(tmp_path / "a.png", np.zeros((32, 32, 3), np.uint8))
    cli("detect", model=tmp_path / "trap.pt", source=source, code=2)
    assert not (tmp_path / "ran").exists()
    assert "can't be loaded" in cli("detect", model=write(tmp_path / "a.pt", b"nothing"), source=source, code=2).error
