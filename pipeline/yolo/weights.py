"""`model=` for training: a local model, an official checkpoint, or an architecture."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import InputError
from pipeline.files import cache_folder
from pipeline.model_paths import find_model, why_no_model

RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.4.0"
OFFICIAL = re.compile(r"(?P<base>(?P<family>yolov8|yolo11|yolo26)[nsmlx])(?P<head>-p2)?(?P<suffix>\.pt|\.yaml)?")
CHOICES = (
    "Give a .pt checkpoint, a model's folder, an architecture's .yaml, or an official name such as yolov8n.pt, "
    "yolov8n-p2.pt, yolo11n.pt or yolo26n.pt."
)


@dataclass(frozen=True)
class Start:
    """What training starts from. It has weights, an architecture or both."""

    weights: Path | None = None
    folder: Path | None = None  # the model folder around the weights, which may know more than they do
    architecture: Path | str | None = None  # a YAML file, or an official one's name; None is the checkpoint's own

    def __str__(self) -> str:
        """As `model=` names it from any folder."""
        return str(self.architecture or self.weights)


def find_start(model: str, start_from: str | None = None) -> Start:
    """Never random weights unless they were asked for, by giving a .yaml without `start_from`."""
    path = Path(model).expanduser()
    official = None if path.exists() else OFFICIAL.fullmatch(model.lower())
    if path.is_file() and path.suffix.lower() in (".yaml", ".yml"):
        architecture: Path | str = path.absolute()
    elif official and official["head"] and official["family"] == "yolo11":
        raise InputError("Ultralytics has no P2 head for YOLO11. Give yolov8n-p2.pt, yolo26n-p2.pt, or your own .yaml.")
    elif official and official["suffix"] == ".yaml":
        architecture = official[0]
    elif official and official["head"]:  # none is published, so the plain model fills the layers that they share
        architecture = f"{official['base']}-p2.yaml"
        start_from = start_from or f"{official['base']}.pt"
    elif start_from:
        raise InputError(f"start_from= fills the layers of an architecture, and model={model} is no .yaml. Give one.")
    else:
        return _checkpoint(model, "model")
    if not start_from:
        return Start(architecture=architecture)
    start = _checkpoint(start_from, "start_from")
    return Start(start.weights, start.folder, architecture)


def _checkpoint(name: str, key: str) -> Start:
    if found := find_model(name):
        if not found.is_checkpoint:
            raise InputError(f"{key}={name} is an ONNX model, which can't be trained. {CHOICES}")
        return Start(found.weights.absolute(), found.folder)
    official = OFFICIAL.fullmatch(name.lower())
    if not official or official["head"] or official["suffix"] == ".yaml":
        raise InputError(f"{key}{why_no_model(name).removeprefix('model')} {CHOICES}")
    return Start(_downloaded(official["base"], key))


def _downloaded(base: str, key: str) -> Path:
    from pipeline.data.downloads import DownloadFailed, download

    name = f"{base}.pt"
    target = cache_folder("weights") / name
    if target.exists() and not zipfile.is_zipfile(target):  # damaged
        target.unlink()
    try:
        download(f"{RELEASE}/{name}", target)
    except DownloadFailed as error:
        raise InputError(
            f"Can't download {name}: {error}. You can:\n"
            f"  save {RELEASE}/{name} on another machine, and give {key}=PATH/{name}\n"
            f"  give any other YOLO checkpoint with {key}=PATH\n"
            f"  train from random weights with model={base}.yaml, which scores far lower"
        ) from None
    return target
