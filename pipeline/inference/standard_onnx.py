"""Reads ONNX files in the standard YOLO form, as `export` and Ultralytics write them.

The input is (batch, 3, height, width) RGB from 0 to 1. The output is (batch, 4 + classes, cells): centre, width and
height in pixels, then each class's score. With NMS built in, or none needed, it is (batch, boxes, 6) instead:
corners, score and class.
"""

import ast
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from pipeline.boxes import Array, Merging, corners_from_centres
from pipeline.errors import InputError
from pipeline.inference.libraries import import_onnxruntime
from pipeline.inference.manifest import Manifest
from pipeline.metrics.operating import Thresholds

DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
DEFAULT_SIZE = 640
DEFAULT_STRIDE = 32


@dataclass(frozen=True)
class Layout:
    input_name: str
    dtype: type
    batch: int
    canvas: tuple[int, int] | None  # None where any size will do
    names: list[str]
    is_table: bool  # (boxes, 6), and not (4 + classes, cells)


def describe(path: Path, digest: str) -> Manifest:
    """What the file says of itself. An InputError names what keeps it from being a YOLO detector."""
    try:
        session = import_onnxruntime().InferenceSession(str(path), providers=["CPUExecutionProvider"])
    except ImportError:
        raise
    except Exception as error:  # ONNX Runtime's exceptions share no other base
        raise InputError(f"{path} can't be loaded as ONNX: {str(error).splitlines()[0][-200:]}") from None
    layout = layout_of(session, path)
    notes = session.get_modelmeta().custom_metadata_map
    size = layout.canvas or _note(notes, "imgsz", list[int], path) or [DEFAULT_SIZE]
    return Manifest(
        layout.names,
        max(size),
        [_note(notes, "stride", int, path) or DEFAULT_STRIDE],
        digest,
        thresholds=_note(notes, "thresholds", Thresholds, path),
        merging=_note(notes, "merging", Merging, path) or Merging(1.0 if layout.is_table else Merging().iou),
        canvas=layout.canvas,
    )


def layout_of(session: Any, path: Path) -> Layout:
    """Of an ONNX Runtime session, from its input, its metadata and one run on a blank image."""
    notes = session.get_modelmeta().custom_metadata_map
    source, *others = session.get_inputs()
    if source.type == "tensor(uint8)" and source.shape[-1] == 3:
        raise InputError(f"{path} is Firesight's own network. Give its folder, or portable/model.onnx in that.")
    if others or len(source.shape) != 4 or source.shape[1] != 3 or source.type not in DTYPES:
        raise InputError(f"{path} is not a YOLO detector: it takes {source.type} {source.shape}, not (1, 3, H, W).")
    if notes.get("task", "detect") != "detect":
        raise InputError(f"{path} was trained to {notes['task']}. Give a model that was trained to detect boxes.")
    batch, _, height, width = (size if isinstance(size, int) else None for size in source.shape)
    blank = np.zeros((batch or 1, 3, height or DEFAULT_SIZE, width or DEFAULT_SIZE), DTYPES[source.type])
    outputs = session.run(None, {source.name: blank})
    shape = outputs[0].shape
    named = _note(notes, "names", dict[int, str], path) or {}
    is_table = len(shape) == 3 and shape[2] == 6 and _has_nms(notes, path)
    is_standard = len(shape) == 3 and 4 < shape[1] < shape[2] and len(named) in (0, shape[1] - 4)
    if len(outputs) > 1 or not (is_standard or (is_table and named)):
        given = " and ".join(str(output.shape) for output in outputs)
        raise InputError(f"{path} gives {given}, and the standard YOLO form is (1, 4 + classes, cells).")
    names = [named.get(index, str(index)) for index in range(len(named) or shape[1] - 4)]
    canvas = (height, width) if height and width else None
    return Layout(source.name, DTYPES[source.type], batch or 1, canvas, names, is_table)


def as_table(output: Array, layout: Layout) -> Array:
    """One image's output -> (cells, 6) x1, y1, x2, y2, the best class's score, and that class."""
    output = output.astype(np.float32, copy=False)
    if layout.is_table:
        return output[output[:, 4] != 0]  # without the padding
    return np.column_stack([corners_from_centres(output[:4].T), output[4:].max(axis=0), output[4:].argmax(axis=0)])


def _has_nms(notes: dict[str, str], path: Path) -> bool:
    """Or needs none. Only the metadata tells these six columns from YOLOv5's for one class."""
    return bool(_note(notes, "end2end", bool, path) or (_note(notes, "args", dict, path) or {}).get("nms"))


def _note(notes: dict[str, str], key: str, kind: Any, path: Path) -> Any:
    """A metadata value, which Ultralytics writes as a Python literal; or None."""
    if key not in notes:
        return None
    try:
        return msgspec.convert(ast.literal_eval(notes[key]), kind, strict=False)
    except (ValueError, SyntaxError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: its metadata `{key}` can't be read: {error}.") from None
