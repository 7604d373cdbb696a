"""Ultralytics' training options: those that take effect here. Any other is refused."""

from collections.abc import Mapping
from typing import Any, Literal

from pipeline.errors import InputError

# fmt: off
TRAINING_OPTIONS = frozenset({
    "optimizer", "lr0", "lrf", "momentum", "weight_decay", "warmup_epochs", "warmup_momentum", "warmup_bias_lr",
    "cos_lr", "nbs", "patience", "time", "freeze", "dropout", "box", "cls", "cls_pw", "dfl", "cls_remap",
    "hsv_h", "hsv_s", "hsv_v", "degrees", "translate", "scale", "shear", "perspective", "flipud", "fliplr", "bgr",
    "mosaic", "close_mosaic", "mixup", "cutmix", "multi_scale", "rect", "fraction",
    "amp", "cache", "compile", "channels_last", "deterministic", "workers", "save_period",
    "val", "conf", "iou", "max_det", "agnostic_nms",
})
# fmt: on
INSTEAD = {
    "classes": "Drop classes with rename={name:null}.",
    "single_cls": "Merge classes with rename={smoke:fire}.",
    "pretrained": "Choose the start with model=, or with start_from= for an architecture.",
    "project": "Use out=.",
    "name": "Use out=.",
    "plots": "Training curves are always drawn.",
    "copy_paste": "It needs segmentation masks.",
}
Step = Literal["auto", "ordinary", "fixed", "graph"]
BEYOND_OUR_BATCHES = ("perspective", "cutmix", "bgr", "multi_scale", "rect")
BEYOND_THE_FIXED_STEP = (*BEYOND_OUR_BATCHES, "compile", "time")
MUSGD_RATE = 0.005  # not a preset's lr0, which would rule out refining
REFINING_RATE, REFINING_SGD_RATE = 0.0002, 0.0005
OPTIMIZERS = ("auto", "sgd", "musgd", "adam", "adamw", "adamax", "nadam", "radam", "rmsprop")


def check_options(options: Mapping[str, Any]) -> None:
    """What can be refused without importing Ultralytics."""
    for key in options.keys() - TRAINING_OPTIONS:
        hint = INSTEAD.get(key, "docs/training.md lists the options.")
        raise InputError(f"{key} is not an option that takes effect in detection training. {hint}")
    if _optimizer(options) not in OPTIMIZERS:
        raise InputError(f"optimizer={options['optimizer']} is unknown. Use one of {', '.join(OPTIMIZERS)}.")
    if "warmup_momentum" in options and _optimizer(options) not in ("sgd", "musgd", "rmsprop"):
        raise InputError("warmup_momentum takes effect only with optimizer=SGD, MuSGD or RMSprop.")
    fraction = options.get("fraction", 1)
    if type(fraction) not in (int, float) or not fraction > 0 or (fraction > 1 and fraction % 1):
        raise InputError(f"fraction={fraction} must be a share of the training images, or a number of them.")


def in_use(options: Mapping[str, Any], among: tuple[str, ...]) -> str | None:
    """The first of these options that is switched on, as `name=`."""
    return next((f"{key}=" for key in among if options.get(key)), None)


def beyond_the_fixed_step(options: Mapping[str, Any], architecture: Mapping[str, Any], processes: int) -> str | None:
    """What makes training take Ultralytics' own step, if anything."""
    if processes > 1:
        return "several processes"
    if architecture.get("end2end") or architecture.get("reg_max") == 1:
        return "a head like YOLO26's"
    if options.get("cache") == "disk":
        return "cache=disk"
    return in_use(options, BEYOND_THE_FIXED_STEP)


def check_machine(options: Mapping[str, Any], step: Step, device: str) -> None:
    if device in ("cpu", "mps") and options.get("workers"):
        raise InputError(f"workers takes effect only on CUDA; on {device}, images are loaded in the training process.")
    if device in ("cpu", "mps") and step == "graph":
        raise InputError(f"step=graph needs CUDA, and the device is {device}. Give step=fixed.")
    if "," in device and options.get("rect"):
        raise InputError("rect takes no effect on several GPUs.")


def for_refining(options: Mapping[str, Any]) -> dict[str, Any]:
    """For a model that already knows the classes: at the usual rate it would first forget much of that."""
    rate = REFINING_SGD_RATE if _optimizer(options) in ("sgd", "musgd") else REFINING_RATE
    return {"lr0": rate, **options}


def with_effect(options: Mapping[str, Any], class_count: int) -> dict[str, Any]:
    """The options, plus what it takes for Ultralytics not to ignore them."""
    chosen = dict(options)
    if _optimizer(options) == "musgd":
        chosen.setdefault("lr0", MUSGD_RATE)
    if _optimizer(options) == "auto" and chosen.keys() & {"lr0", "momentum", "warmup_bias_lr"}:
        # `auto` would overrule these, so spell out what it picks for a fine-tune.
        automatic = {"lr0": round(0.01 / (4 + class_count), 6), "momentum": 0.9, "warmup_bias_lr": 0.0}
        chosen = automatic | chosen | {"optimizer": "AdamW"}
    return chosen


def _optimizer(options: Mapping[str, Any]) -> str:
    return str(options.get("optimizer", "auto")).lower()
