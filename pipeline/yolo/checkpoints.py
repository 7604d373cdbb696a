"""Loads checkpoints without running code from them, and writes them whole."""

import io
from pathlib import Path
from typing import Any

import msgspec
import torch
from ultralytics.nn.modules import Detect
from ultralytics.nn.tasks import DetectionModel, load_checkpoint

from pipeline.boxes import Merging
from pipeline.data.audit.seen import SeenImages
from pipeline.errors import InputError
from pipeline.files import write_whole
from pipeline.metrics.operating import Thresholds
from pipeline.stored import Stored, from_fields
from pipeline.yolo import patches  # noqa: F401

OWN_KEY = "firesight"  # our part of a checkpoint; plain Ultralytics ignores it
Epoch = dict[str, int | float]  # a row of training.csv
Checkpoint = dict[str, Any]  # in Ultralytics' layout


class Record(Stored, frozen=True, tag=1, omit_defaults=True):
    """Our part of a checkpoint. Another program's checkpoint has an empty one."""

    history: list[Epoch] = msgspec.field(default_factory=list)
    merging: Merging | None = None  # None is Ultralytics' own
    thresholds: Thresholds | None = None  # for that merging
    seen: bytes | None = None  # SeenImages, of this training and of all that it started from
    trained_on: str | None = None  # those files' digests, which is all that release 0.1 has
    lessons: bytes = b""  # what `teach` taught the model that training started from

    def seen_images(self, where: object) -> SeenImages:
        """`where` names the checkpoint in an error."""
        if self.seen:
            return SeenImages.from_bytes(self.seen, where)
        return SeenImages.from_digests(self.trained_on or "")


def load(path: Path | str) -> tuple[DetectionModel, Checkpoint]:
    """The model in float32, and the whole checkpoint.

    Its head is a `Detect`, with any number of levels. YOLO26's also has a one-to-one branch, and no distribution bins.
    """
    try:
        model, checkpoint = load_checkpoint(str(Path(path).absolute()))
    except Exception as error:  # a damaged or foreign pickle can raise anything
        reason = str(error).replace("ERROR ❌️ ", "").strip().partition("\n")[0][:200]
        raise InputError(f"{path} can't be loaded as a YOLO checkpoint: {reason}") from None
    require_detector(model, path)
    record(checkpoint, path)
    return model, checkpoint


def require_detector(model: Any, where: object) -> None:
    head = model.model[-1] if isinstance(getattr(model, "model", None), torch.nn.Sequential) else model
    if type(head) is not Detect:
        raise InputError(
            f"{where} is not a YOLOv8, YOLO11 or YOLO26 detection model: it ends in {type(head).__name__}. "
            "Give one that was trained for boxes."
        )
    if head.cv2 is None:
        raise InputError(f"{where} was fused for inference without NMS. Give the checkpoint that training saved.")


def record(checkpoint: Checkpoint, where: object) -> Record:
    """`where` names the file in an error."""
    return from_fields(checkpoint[OWN_KEY], Record, where) if OWN_KEY in checkpoint else Record()


def read_record(path: Path) -> Record:
    return record(load(path)[1], path)


def save(path: Path, checkpoint: Checkpoint, own: Record) -> None:
    buffer = io.BytesIO()
    torch.save(checkpoint | {OWN_KEY: msgspec.to_builtins(own)}, buffer)
    write_whole(path, buffer.getvalue())


def amend(path: Path, **changes: Any) -> None:
    """Changes fields of a finished checkpoint's Record."""
    model, checkpoint = load(path)
    model.half()  # as it was stored
    model.args = checkpoint["train_args"]
    del model.pt_path
    save(path, checkpoint, msgspec.structs.replace(record(checkpoint, path), **changes))
