"""Ultralytics' training options: those that take effect here. Any other is refused."""

from collections.abc import Mapping
from typing import Any

from pipeline.errors import InputError

# fmt: off
TRAINING_OPTIONS = frozenset({
    "optimizer", "lr0", "lrf", "momentum", "weight_decay", "warmup_epochs", "warmup_momentum", "warmup_bias_lr",
    "cos_lr", "nbs", "patience", "time", "freeze", "box", "cls", "cls_pw", "dfl", "cls_remap",
    "hsv_h", "hsv_s", "hsv_v", "degrees", "translate", "scale", "shear", "perspective", "flipud", "fliplr", "bgr",
    "mosaic", "close_mosaic", "mixup", "cutmix", "multi_scale", "rect", "fraction",
    "amp", "cache", "compile", "channels_last", "deterministic", "workers", "save_period",
    "val", "conf", "iou", "max_det", "agnostic_nms",
})
# fmt: on
INSTEAD = {
    "classes": "Drop classes with rename={name:null}.",
    "single_cls": "Merge classes with rename={smoke:fire}.",
    "pretrained": "Choose the start with model=; model=yolov8n.yaml is random weights.",
    "project": "Use out=.",
    "name": "Use out=.",
    "plots": "Training curves are always drawn.",
    "copy_paste": "It needs segmentation masks.",
}


def check_options(options: Mapping[str, Any]) -> None:
    for key in options.keys() - TRAINING_OPTIONS:
        hint = INSTEAD.get(key, "docs/training.md lists the options.")
        raise InputError(f"{key} is not an option that takes effect in detection training. {hint}")


def with_effect(options: Mapping[str, Any], class_count: int, device: str) -> dict[str, Any]:
    """The options, plus what it takes for Ultralytics not to ignore them."""
    chosen = dict(options)
    optimizer = str(chosen.get("optimizer", "auto")).lower()
    if optimizer == "auto" and chosen.keys() & {"lr0", "momentum", "warmup_bias_lr"}:
        # `auto` would overrule these, so spell out what it picks for a fine-tune.
        automatic = {"lr0": round(0.01 / (4 + class_count), 6), "momentum": 0.9, "warmup_bias_lr": 0.0}
        chosen = automatic | chosen | {"optimizer": "AdamW"}
    if "warmup_momentum" in chosen and optimizer not in ("sgd", "musgd", "rmsprop"):
        raise InputError("warmup_momentum takes effect only with optimizer=SGD, MuSGD or RMSprop.")
    if device in ("cpu", "mps") and chosen.get("workers"):
        raise InputError(f"workers takes effect only on CUDA; on {device}, images are loaded in the training process.")
    if "," in device and chosen.get("rect"):
        raise InputError("rect takes no effect on several GPUs.")
    return chosen
