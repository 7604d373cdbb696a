"""Writes portable/: the model in the standard YOLO form, for other programs."""

from pathlib import Path

import msgspec

from pipeline.inference.model import PORTABLE, Model


def write_portable(model: Model) -> Path:
    """The ONNX file, square at the model's imgsz, with its class names beside it as labels.txt."""
    from pipeline.yolo.network import Network

    manifest = model.manifest
    path = model.folder / PORTABLE
    path.parent.mkdir(exist_ok=True)
    # Ultralytics' keys and its way of writing them, then our two.
    values = {
        "names": dict(enumerate(manifest.names)),
        "imgsz": [manifest.imgsz, manifest.imgsz],
        "stride": max(manifest.strides),
        "batch": 1,
        "channels": 3,
        "end2end": False,
        "thresholds": msgspec.to_builtins(manifest.thresholds),
        "merging": msgspec.to_builtins(manifest.merging),
    }
    notes = {key: repr(value) for key, value in values.items() if value is not None}
    Network(model.checkpoint()).write_standard(path, manifest.imgsz, notes | {"task": "detect"})
    path.with_name("labels.txt").write_text("".join(f"{name}\n" for name in manifest.names), encoding="utf-8")
    return path
