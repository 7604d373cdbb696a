"""Ultralytics' detection trainer, made quick on a CPU and safe to interrupt."""

import contextlib
import math
import os
import shutil
import time
from copy import copy, deepcopy
from datetime import timedelta
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

import numpy as np
import torch
import ultralytics
from torch import distributed, nn
from ultralytics.cfg import get_cfg
from ultralytics.models.yolo.detect import DetectionTrainer, DetectionValidator
from ultralytics.utils import DEFAULT_CFG, RANK
from ultralytics.utils.torch_utils import unwrap_model

from pipeline.data.audit.fingerprints import fingerprint
from pipeline.errors import InputError
from pipeline.metrics.operating import best_f1_threshold
from pipeline.yolo import checkpoints, cpu, patches
from pipeline.yolo.options import with_effect
from pipeline.yolo.progress import Progress

AVERAGED_SHARE = 0.15  # of the steps so far, that the saved weights are an average of
FROZEN_ON_CPU = 5  # layers down to stride 8: generic edges and textures, and a quarter of the time
SCRATCH = ".ultralytics"  # its own folder, because a multi-GPU launch deletes it


class _Validator(DetectionValidator):
    """Validation between epochs, which also finds each class's threshold of best F1."""

    def get_model(self, model: Any, trainer: Any = None) -> Any:
        if trainer.device.type != "cpu":
            return super().get_model(model, trainer)
        model = deepcopy(trainer.ema.ema).fuse(verbose=False)
        cpu.accelerate(model, trainer.bf16)
        return model

    def postprocess(self, preds: Any) -> list[dict[str, torch.Tensor]]:
        with patches.applied(patches.early_stopping_nms(self.args.max_det)):
            return super().postprocess(preds)

    def get_stats(self) -> dict[str, Any]:
        hit, scores, classes, truth = (
            np.concatenate(self.metrics.stats[key]) for key in ("tp", "conf", "pred_cls", "target_cls")
        )
        thresholds = {
            name: best_f1_threshold(scores[classes == index], hit[classes == index, 0], int((truth == index).sum()))
            for index, name in self.names.items()
        }
        self.thresholds = {name: value for name, value in thresholds.items() if not math.isnan(value)}
        return super().get_stats()


class FireTrainer(DetectionTrainer):
    """Everything that it needs is in `overrides`, so that a DDP worker can rebuild it."""

    model: Any

    def __init__(self, cfg: Any = DEFAULT_CFG, overrides: dict[str, Any] | None = None, _callbacks: Any = None) -> None:
        super().__init__(cfg, overrides, _callbacks)
        self.out = self.save_dir.parent
        self.last, self.best = self.out / "last.pt", self.out / "best.pt"
        if RANK != -1:  # under torchrun, the world may span machines
            self.world_size = int(os.environ["WORLD_SIZE"])
        self.bf16 = self.device.type == "cpu" and self.args.amp not in (False, "fp32") and cpu.has_native_bf16()
        self.history: list[dict[str, float]] = []
        self.progress: Progress | None = None

    def _setup_ddp(self) -> None:
        if self.device.type == "cuda":
            super()._setup_ddp()
        else:
            distributed.init_process_group("gloo", timeout=timedelta(hours=3))

    def _setup_train(self) -> None:
        cpu.use_all_cores()
        if self.device.type == "cpu":
            cpu.keep_freed_memory()
        on_cpus = self.world_size > 1 and self.device.type == "cpu"
        with patches.applied(patches.DDP_ON_CPU) if on_cpus else contextlib.nullcontext():
            try:
                super()._setup_train()
            except (ValueError, RuntimeError) as error:  # its checks of options against the model and the data
                raise InputError(f"Training can't start: {error}") from None
        if RANK in (-1, 0):
            files = [Path(name) for name in self.train_loader.dataset.im_files]
            self.trained_on = " ".join(fingerprint(files).short_digests())
            share = len(self.test_loader.dataset) / len(self.train_loader.dataset) * self.args.val
            self.progress = Progress(self.epochs, self.start_epoch, len(self.train_loader), share)

    def get_model(self, cfg: Any = None, weights: Any = None, verbose: bool = True) -> Any:
        model = super().get_model(cfg, weights, verbose=False)
        if self.device.type == "cpu" and self.args.channels_last is not False:
            model.to(memory_format=torch.channels_last)
        return model

    def setup_model(self) -> dict[str, Any] | None:
        if not str(self.model).lower().endswith(".pt") or isinstance(self.model, nn.Module):
            return super().setup_model()
        weights, checkpoint = checkpoints.load(self.model)
        self.model = self.get_model(weights.yaml, weights)
        return checkpoint

    def resume_training(self, ckpt: dict[str, Any] | None) -> None:
        super().resume_training(ckpt)
        # Ultralytics' average forgets at once for the first thousands of steps, which is all of a short run.
        self.ema.decay = lambda steps: min(1 - 1 / (1 + AVERAGED_SHARE * steps), 0.9999)
        model = unwrap_model(self.model)
        if self.resume and ckpt:
            own = ckpt[checkpoints.OWN_KEY]
            self.history = own["history"]
            model.load_state_dict(ckpt.get("live_weights") or own["weights"])
        if self.device.type == "cpu":  # only now, when the average has been copied from the plain model
            cpu.accelerate(model.train(), self.bf16, self.args.channels_last is not False)

    def build_optimizer(self, model: Any, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        optimizer = super().build_optimizer(model, *args, **kwargs)
        if self.device.type == "cpu" and type(optimizer) in (torch.optim.Adam, torch.optim.AdamW):
            return type(optimizer)([group | {"fused": True} for group in optimizer.param_groups], fused=True)
        return optimizer

    def get_validator(self) -> DetectionValidator:
        return _Validator(self.test_loader, save_dir=self.save_dir, args=copy(self.args), _callbacks=self.callbacks)

    def preprocess_batch(self, batch: dict[str, Any]) -> dict[str, Any]:
        if self.progress:
            self.progress.step()
        if self.args.channels_last is not False and self.device.type == "cpu":
            batch["img"] = batch["img"].contiguous(memory_format=torch.channels_last)
        return super().preprocess_batch(batch)

    def validate(self) -> tuple[Any, Any]:
        self._require_finite()
        self.validated = self.epoch
        return super().validate()

    def _handle_nan_recovery(self, epoch: int) -> bool:
        self._require_finite()
        return False

    def _require_finite(self) -> None:
        tensors = (*self.tloss.values(), *self.ema.ema.state_dict().values())
        if not all(tensor.isfinite().all() for tensor in tensors):
            kept = "best.pt is from before that" if self.best.exists() else "No model was saved"
            raise InputError(f"The loss turned NaN in epoch {self.epoch + 1}. {kept}. Try a lower lr0, or amp=false.")

    def save_metrics(self, metrics: dict[str, float]) -> None:
        row = {"epoch": self.epoch + 1, "seconds": time.time() - self.epoch_time_start, "lr": metrics["lr/pg0"]}
        validated = getattr(self, "validated", None) == self.epoch
        stages = ("train/", "val/") if validated else ("train/",)
        row |= {key.replace("/", "_"): value for key, value in metrics.items() if key.startswith(stages)}
        if validated:
            row |= {"map50": metrics["metrics/mAP50(B)"], "map": metrics["metrics/mAP50-95(B)"]}
        self.history.append(row)

    def save_model(self) -> bool:
        """best.pt first: a kill between the two leaves last.pt an epoch behind, and that epoch is simply run again."""
        best = "map" in self.history[-1] and self.best_fitness == self.fitness
        average = deepcopy(self.ema.ema).to("cpu", memory_format=torch.contiguous_format)
        average.criterion, average.args = None, vars(self.args)
        own: dict[str, Any] = {"version": 1, "history": self.history, "trained_on": self.trained_on}
        if "map" in self.history[-1]:
            own["thresholds"] = {"rule": "best F1", "chosen_on": "val", "per_class": self.validator.thresholds}
        common = {"train_args": vars(self.args), "version": ultralytics.__version__, "license": "AGPL-3.0"}
        finished = common | {"epoch": -1, "model": deepcopy(average).half(), checkpoints.OWN_KEY: own}
        resumable = common | {
            "epoch": self.epoch,
            "model": None,
            "ema": average,
            "updates": self.ema.updates,
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
            "best_fitness": self.best_fitness,
            "stopper": {"best_fitness": self.stopper.best_fitness, "best_epoch": self.stopper.best_epoch},
            "live_weights": unwrap_model(self.model).state_dict(),
        }
        if best:
            checkpoints.save(self.best, finished, checkpoints.record(finished, ""))
        if self.save_period > 0 and (self.epoch + 1) % self.save_period == 0:
            checkpoints.save(self.out / f"epoch{self.epoch + 1}.pt", finished, checkpoints.record(finished, ""))
        checkpoints.save(self.last, finished if self.stop else resumable, checkpoints.record(finished, ""))
        if self.progress:
            self.progress.epoch(self.history[-1], best)
        return True

    def final_eval(self) -> None:
        """best.pt was validated in its own epoch, and was written without the optimizer."""
        if self.progress:
            self.progress.close()


def train(
    out: Path, weights: str, device: str, class_count: int, options: dict[str, Any], **settings: Any
) -> list[dict[str, float]]:
    """Trains on `out/data.yaml`, going on from `out/last.pt` if there is one. Returns a row for each epoch."""
    out, last = out.absolute(), out.absolute() / "last.pt"
    overrides = {
        "cache": "ram",
        "deterministic": device == "cpu",
        **settings,
        **with_effect(options, class_count, device),
    }
    overrides |= {"data": str(out / "data.yaml"), "save_dir": str(out / SCRATCH), "device": device, "plots": False}
    if device == "cpu" and weights.lower().endswith(".pt"):
        overrides.setdefault("freeze", FROZEN_ON_CPU)
    if overrides.get("amp") == "bf16" and device == "cpu":
        overrides["amp"] = True
    for draft in out.glob(".*.pt.*.part"):  # left by a kill
        draft.unlink(missing_ok=True)
    if not last.exists() or checkpoints.load(last)[1]["epoch"] >= 0:
        start = {"model": str(last), "resume": str(last)} if last.exists() else {"model": weights}
        with contextlib.nullcontext():
            try:
                FireTrainer(overrides=overrides | start).train()
            except CalledProcessError:
                raise InputError("A GPU worker failed; its error is above.") from None
    if RANK > 0:
        return []
    shutil.rmtree(out / SCRATCH, ignore_errors=True)
    return checkpoints.load(last)[1][checkpoints.OWN_KEY]["history"]


def check_values(options: dict[str, Any]) -> None:
    try:
        get_cfg(overrides=options)
    except (TypeError, ValueError, SyntaxError) as error:
        raise InputError(str(error)) from None
    optimizers = ("auto", "sgd", "musgd", "adam", "adamw", "adamax", "nadam", "radam", "rmsprop")
    if str(options.get("optimizer", "auto")).lower() not in optimizers:
        raise InputError(f"optimizer={options['optimizer']} is unknown. Use one of {', '.join(optimizers)}.")
