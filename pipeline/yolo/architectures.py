"""A network's description in Ultralytics' YAML form: read, checked and built. No code in it is ever run."""

import logging
import re
from copy import deepcopy
from pathlib import Path
from typing import Any

import msgspec
import torch
import ultralytics.nn.modules
import yaml
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils import ROOT

from pipeline.errors import InputError, suggestion
from pipeline.files import read_text
from pipeline.yolo import checkpoints

Architecture = dict[str, Any]
MOST_BYTES, MOST_LAYERS, MOST_REPEATS = 100_000, 500, 100
MOST_WEIGHTS = 10**9  # YOLOv8x has 68 million
NEVER = ("TorchVision",)  # it downloads whichever model the file names
log = logging.getLogger(__name__)


class _Layer(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    inputs: int | list[int]
    repeats: int
    module: str
    arguments: list[int | float | bool | str | list[int | float] | None]


class _Layers(msgspec.Struct):
    backbone: list[_Layer]
    head: list[_Layer]


def read_architecture(source: Path | str) -> Architecture:
    """From a file, or by an official name such as yolov8n-p2.yaml. As in Ultralytics, the name can give the scale."""
    name = Path(source).name
    named = re.match(r"(yolov?\d+)([nsmlx])(.*)", name.lower())
    if isinstance(source, Path):
        path = source
    else:
        assert named
        path = next((ROOT / "cfg" / "models").glob(f"*/{named[1]}{named[3]}"))
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{source} is too large for an architecture: the limit is {MOST_BYTES:,} bytes.")
    try:
        found = yaml.safe_load(read_text(path).expandtabs(2))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{source}, line {mark.line + 1}" if mark else source
        raise InputError(f"{place} is not valid YAML: {getattr(error, 'problem', error)}.") from None
    if not isinstance(found, dict) or "backbone" not in found:
        raise InputError(f"{source} is not an architecture: it has no backbone:. A dataset's YAML goes in data=.")
    known = ("backbone", "head", "scales", "scale", "depth_multiple", "width_multiple", "activation", "reg_max")
    architecture = {key: found[key] for key in (*known, "end2end") if key in found} | {"nc": 1, "yaml_file": name}
    if isinstance(scales := architecture.get("scales"), dict) and scales and not architecture.get("scale"):
        architecture["scale"] = named[2] if named else next(iter(scales))
        if not named and len(scales) > 1:
            log.warning("%s names no scale:, so its first is used: %s.", source, architecture["scale"])
    return architecture


def require_buildable(architecture: Architecture, where: object) -> DetectionModel:
    """The network, with random weights. `where` names the description in an error."""
    try:
        described = msgspec.convert(architecture, _Layers)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: a layer is [from, repeats, module, [arguments]]. {error}.") from None
    layers = [*described.backbone, *described.head]
    if len(layers) > MOST_LAYERS or any(layer.repeats > MOST_REPEATS for layer in layers):
        raise InputError(f"{where} is past the limits of {MOST_LAYERS} layers and {MOST_REPEATS} repeats of one.")
    modules = {*ultralytics.nn.modules.__all__, *(f"nn.{name}" for name in torch.nn.modules.__all__)} - {*NEVER}
    for number, layer in enumerate(layers):
        if layer.module not in modules:
            hint = suggestion(layer.module, modules)
            raise InputError(f"{where}: layer {number} is {layer.module}, which isn't a layer to use here.{hint}")
    if not layers or layers[-1].module != "Detect":
        raise InputError(f"{where} doesn't end in Detect, so it is no YOLOv8, YOLO11 or YOLO26 detection model.")
    try:
        with torch.device("meta"):
            layers_alone, _ = ultralytics.nn.tasks.parse_model(deepcopy(architecture), 3, verbose=False)
        if sum(weight.numel() for weight in layers_alone.parameters()) > MOST_WEIGHTS:
            raise ValueError(f"it has over {MOST_WEIGHTS:,} weights")
        model = DetectionModel(deepcopy(architecture), verbose=False)
    except Exception as error:  # wrong arguments fail in as many ways as there are layers
        reason = str(error).replace("ERROR ❌️ ", "").partition("\n")[0][:200]
        raise InputError(f"{where} can't be built: {reason}") from None
    checkpoints.require_detector(model, where)
    return model


def filled_layers(model: Any, weights: Any | None) -> int:
    """How many of the first layers the checkpoint's model has too, whole."""
    theirs = weights.state_dict() if weights else {}
    for name, value in model.named_parameters():
        if name.startswith("model.") and (name not in theirs or theirs[name].shape != value.shape):
            return int(name.split(".")[1])
    return len(model.model)
