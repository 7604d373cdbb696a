"""What ends an epoch: validation, which also finds thresholds, and the checkpoints."""

import math
from copy import deepcopy
from typing import Any

import numpy as np
import torch
import ultralytics
from ultralytics.models.yolo.detect import DetectionValidator
from ultralytics.utils.torch_utils import unwrap_model

from pipeline.metrics.operating import Thresholds, best_f1_threshold
from pipeline.yolo import checkpoints, cpu, patches
from pipeline.yolo.checkpoints import Checkpoint

LIVE_WEIGHTS = "live_weights"  # beside Ultralytics' keys, which hold only the average


class EpochValidator(DetectionValidator):
    """After a call, `thresholds` has each class's of best F1."""

    def get_model(self, model: Any, trainer: Any = None) -> Any:
        if trainer.device.type != "cpu":
            return super().get_model(model, trainer)
        model = deepcopy(trainer.ema.ema).fuse(verbose=False).requires_grad_(False)
        cpu.accelerate(model, trainer.bf16)
        return model

    def postprocess(self, preds: Any) -> list[dict[str, torch.Tensor]]:
        with patches.applied(patches.early_stopping_nms(self.args.max_det)):
            return super().postprocess(preds)

    def get_stats(self) -> dict[str, Any]:
        hit, scores, classes, truth = (
            np.concatenate(self.metrics.stats[key]) for key in ("tp", "conf", "pred_cls", "target_cls")
        )
        per_class = {}
        for index, name in self.names.items():
            own = classes == index
            threshold = best_f1_threshold(scores[own], hit[own, 0], int((truth == index).sum()))
            if not math.isnan(threshold):
                per_class[name] = float(threshold)
        self.thresholds = Thresholds("best F1", "val", per_class)
        return super().get_stats()


def finished(trainer: Any) -> Checkpoint:
    """The averaged weights in half precision, as plain Ultralytics loads them."""
    return _common(trainer) | {"epoch": -1, "model": _average(trainer).half()}


def resumable(trainer: Any) -> Checkpoint:
    optimizer = trainer.optimizer.state_dict()
    for group in optimizer["param_groups"]:  # as a CUDA graph needs them, they would tie the run to CUDA
        group["lr"] = float(group["lr"])
        if "capturable" in group:
            group["capturable"] = False
    return _common(trainer) | {
        "epoch": trainer.epoch,
        "model": None,
        "ema": _average(trainer),
        "updates": trainer.ema.updates,
        "optimizer": optimizer,
        "scaler": trainer.scaler.state_dict(),
        "best_fitness": trainer.best_fitness,
        "stopper": {"best_fitness": trainer.stopper.best_fitness, "best_epoch": trainer.stopper.best_epoch},
        LIVE_WEIGHTS: unwrap_model(trainer.model).state_dict(),
    }


def live_weights(checkpoint: Checkpoint) -> dict[str, torch.Tensor]:
    """Of a resumable checkpoint. Release 0.1 has them in our part of it."""
    return checkpoint.get(LIVE_WEIGHTS) or checkpoint[checkpoints.OWN_KEY]["weights"]


def _common(trainer: Any) -> Checkpoint:
    return {"train_args": vars(trainer.args), "version": ultralytics.__version__, "license": "AGPL-3.0"}


def _average(trainer: Any) -> Any:
    average = deepcopy(trainer.ema.ema).to("cpu", memory_format=torch.contiguous_format)
    average.criterion = None
    average.args = vars(trainer.args)
    return average
