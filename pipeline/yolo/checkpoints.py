"""Loads checkpoints without running code from them, and writes them whole."""

import io
from pathlib import Path
from typing import Any

from pipeline.yolo import setup  # noqa: F401

# isort: split
import torch
from ultralytics.nn.modules import Detect
from ultralytics.nn.tasks import DetectionModel

from pipeline.errors import InputError
from pipeline.files import check_version, write_whole

OWN_KEY = "firesight"  # our part of a checkpoint; plain Ultralytics ignores it


def load(path: Path | str) -> tuple[DetectionModel, dict[str, Any]]:
    """The model in float32, and the whole checkpoint."""
    from unittest.mock import patch

    from ultralytics.nn.tasks import load_checkpoint

    try:
        # Its downloader would rewrite a local path: it drops apostrophes and renames anything with `yolov5` in it.
        with patch("ultralytics.utils.downloads.attempt_download_asset", str):
            model, checkpoint = load_checkpoint(str(Path(path).absolute()))
    except Exception as error:  # a damaged or foreign pickle can raise anything
        reason = str(error).replace("ERROR ❌️ ", "").strip().partition("\n")[0][:200]
        raise InputError(f"{path} can't be loaded as a YOLOv8 checkpoint: {reason}") from None
    head = model.model[-1]
    if type(head) is not Detect or head.reg_max == 1 or getattr(head, "one2one_cv2", None) is not None:
        raise InputError(f"{path} is not a YOLOv8 detection model. Give one that was trained for boxes.")
    if OWN_KEY in checkpoint:
        check_version(checkpoint[OWN_KEY]["version"], path)
    return model, checkpoint


def save(path: Path, checkpoint: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    write_whole(path, buffer.getvalue())
