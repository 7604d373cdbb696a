"""Ultralytics' detection trainer, with our batches, step and teacher where they apply, and safe to interrupt."""

import logging
import os
import time
from contextlib import nullcontext
from copy import copy, deepcopy
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from torch import distributed
from ultralytics.models.yolo.detect import DetectionTrainer, DetectionValidator
from ultralytics.utils import DEFAULT_CFG, RANK
from ultralytics.utils.patches import override_configs
from ultralytics.utils.torch_utils import ModelEMA, unwrap_model

from pipeline.errors import InputError, examples
from pipeline.yolo import architectures, checkpoints, cpu, epochs, fixed, gpu, head, patches, student
from pipeline.yolo.batches.loader import BatchLoader
from pipeline.yolo.checkpoints import Checkpoint, Epoch
from pipeline.yolo.feeding import batch_maker
from pipeline.yolo.job import read_job
from pipeline.yolo.loss import FixedLoss
from pipeline.yolo.options import beyond_the_fixed_step
from pipeline.yolo.progress import Progress, log_in_worker
from pipeline.yolo.tracking import Tracker

AVERAGED_SHARE = 0.15  # of the steps so far, that the saved weights are an average of
FROZEN_ON_CPU = 5  # layers down to stride 8: generic edges and textures, and a quarter of the time
log = logging.getLogger(__name__)


class FireTrainer(DetectionTrainer):
    """All that it needs is in `overrides` and in the Job above `save_dir`, so that a DDP worker can rebuild it."""

    model: Any
    train_loader: Any

    def __init__(self, cfg: Any = DEFAULT_CFG, overrides: dict[str, Any] | None = None, _callbacks: Any = None) -> None:
        super().__init__(cfg, overrides, _callbacks)
        self.out = self.save_dir.parent
        self.job = read_job(self.out)
        self.last = self.out / "last.pt"
        self.best = self.out / "best.pt"
        if RANK != -1:  # under torchrun, the world may span machines
            self.world_size = int(os.environ["WORLD_SIZE"])
        if RANK == 0:
            log_in_worker(self.job.log_level)
        self.on_cpu = self.device.type == "cpu"
        self.bf16 = self.on_cpu and self.args.amp not in (False, "fp32") and cpu.has_native_bf16()
        self.is_fixed = self._takes_fixed_step()
        self.history: list[Epoch] = []
        self.progress: Progress | None = None
        self.validated_epoch: int | None = None
        self.tracker = Tracker(self.job.tracker, self.out)

    def _takes_fixed_step(self) -> bool:
        obstacle = beyond_the_fixed_step(vars(self.args), self.job.architecture, self.world_size)
        if self.job.step in ("auto", "ordinary"):
            return self.job.step == "auto" and self.on_cpu and not obstacle
        if obstacle and RANK in (-1, 0) and not self.ddp:
            log.warning("step=%s doesn't go with %s, so the ordinary step is used.", self.job.step, obstacle)
        return not obstacle

    def _do_train(self) -> None:
        try:
            if self.is_fixed:
                self._setup_train()
                fixed.train(self, graphs=self.job.step == "graph")
            else:
                super()._do_train()
        except RuntimeError as error:
            if not gpu.is_out_of_memory(error):
                raise
            raise InputError(
                f"The GPU ran out of memory at batch={self.batch_size}. Every finished epoch is kept. Go on with: "
                f'resume="{self.out}" batch={max(self.batch_size // 2, 1)}'
            ) from None
        finally:
            if self.progress:
                self.progress.close()

    def _setup_ddp(self) -> None:
        if self.device.type == "cuda":
            super()._setup_ddp()
        else:
            distributed.init_process_group("gloo", timeout=timedelta(hours=3))

    def _setup_train(self) -> None:
        cpu.use_all_cores()
        if self.on_cpu:
            cpu.keep_freed_memory()
        with patches.applied(patches.DDP_ON_CPU) if self.on_cpu and self.world_size > 1 else nullcontext():
            try:
                super()._setup_train()
            except (ValueError, RuntimeError) as error:  # its checks of options against the model and the data
                if isinstance(error, InputError) or gpu.is_out_of_memory(error):
                    raise
                raise InputError(f"Training can't start: {error}") from None
        model = unwrap_model(self.model)
        if self.is_fixed:
            model.criterion = FixedLoss(model, self.args.imgsz)
        if self.job.teacher:
            detection = getattr(model, "criterion", None) or model.init_criterion()
            model.criterion = student.TaughtLoss(model, detection)
        # These two come only now, when the average has been copied from the plain model.
        if self.args.dropout:
            head.drop_channels(model, self.args.dropout)
        if self.on_cpu:
            cpu.accelerate(model.train(), self.bf16, self.args.channels_last is not False)
        if RANK in (-1, 0):
            share = len(self.test_loader.dataset) / len(self.train_loader.dataset) * self.args.val
            self.progress = Progress(self.epochs, self.start_epoch, len(self.train_loader), share)

    def setup_model(self) -> Checkpoint | None:
        source = self.last if self.resume else self.job.weights
        weights, checkpoint = checkpoints.load(source) if source else (None, None)
        self.model = self.get_model(deepcopy(self.job.architecture), weights, verbose=False)
        if not self.resume:
            self._freeze_no_random_layer(architectures.filled_layers(self.model, weights))
        is_new = weights and head.has_new_class_layers(self.data["names"].values(), weights.names.values())
        if is_new and self.args.optimizer.lower() == "musgd":  # AdamW showed no gain from it
            head.quieten_class_layers(self.model, self.args.imgsz)
        if self.job.teacher:
            student.add_student(self.model)
        if self.on_cpu and self.args.channels_last is not False:
            self.model.to(memory_format=torch.channels_last)
        return checkpoint

    def _freeze_no_random_layer(self, filled: int) -> None:
        asked = self.args.freeze
        if asked is None and self.on_cpu:
            self.args.freeze = min(FROZEN_ON_CPU, filled, len(self.job.architecture["backbone"]) // 2)
        elif isinstance(asked, int) and filled < asked < len(self.model.model):
            self.args.freeze = filled
            if RANK in (-1, 0):
                log.warning("freeze=%d would fix layers at their random start, so it is %d.", asked, filled)

    def get_dataloader(self, dataset_path: str, batch_size: int = 16, rank: int = 0, mode: str = "train") -> Any:
        if mode != "train":
            return super().get_dataloader(dataset_path, batch_size, rank, mode)
        if self.optimizer is not None:
            log.warning("The GPU ran out of memory, so this epoch starts again with batch=%d.", self.batch_size)
        listing = self.save_dir / f"train{RANK}.txt"
        listing.parent.mkdir(exist_ok=True)
        listing.write_text("\n".join(str(self.out / name) for name in self.job.images), encoding="utf-8")
        if not (self.is_fixed or self.job.teacher):
            return super().get_dataloader(str(listing), batch_size, rank, mode)
        with override_configs(self.args, {"cache": False}):
            dataset = self.build_dataset(str(listing), mode, batch_size)
        maker = batch_maker(dataset, self.job, self.out, self.args.cache in (True, "ram"), self.device, self.is_fixed)
        loader = BatchLoader(dataset, maker, batch_size, self.args, RANK, self.world_size)
        loader.sampler.set_epoch(self.start_epoch)
        return loader

    def build_dataset(self, img_path: str, mode: str = "train", batch: int | None = None) -> Any:
        dataset = super().build_dataset(img_path, mode, batch)
        if mode == "train" and len(dataset) < len(self.job.images):
            refused = sorted({self.out / name for name in self.job.images} - {*map(Path, dataset.im_files)})
            log.warning("Ultralytics can't read %d images, and trains without: %s.", len(refused), examples(refused))
        return dataset

    def build_optimizer(self, model: Any, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        optimizer = super().build_optimizer(model, *args, **kwargs)
        return cpu.with_fused_steps(optimizer) if self.on_cpu else optimizer

    def resume_training(self, ckpt: Checkpoint | None) -> None:
        model = unwrap_model(self.model)
        with student.detached(model):  # the average is of the detector alone
            self.ema = ModelEMA(model)
            super().resume_training(ckpt)
        # Ultralytics' average forgets at once for the first thousands of steps, which is all of a short run.
        self.ema.decay = lambda steps: min(1 - 1 / (1 + AVERAGED_SHARE * steps), 0.9999)
        if self.resume and ckpt:
            self.history = checkpoints.record(ckpt, self.last).history
            model.load_state_dict(epochs.live_weights(ckpt))  # Ultralytics would go on from the averaged weights
            if isinstance(self.train_loader, BatchLoader):
                self.train_loader.sampler.set_epoch(self.start_epoch)

    def preprocess_batch(self, batch: dict[str, Any]) -> dict[str, Any]:
        if self.progress:
            self.progress.step()
        batch["img"] = self.in_memory_order(batch["img"])
        return super().preprocess_batch(batch)

    def in_memory_order(self, images: torch.Tensor) -> torch.Tensor:
        """Channels-last, like the layers. MPS computes wrongly in that order."""
        if self.args.channels_last is False or self.device.type == "mps":
            return images.contiguous()
        return images.contiguous(memory_format=torch.channels_last) if self.on_cpu else images

    def get_validator(self) -> DetectionValidator:
        return epochs.EpochValidator(self.test_loader, self.save_dir, copy(self.args), self.callbacks)

    def validate(self) -> tuple[Any, Any]:
        self.require_finite()
        self.validated_epoch = self.epoch
        return super().validate()

    def _handle_nan_recovery(self, epoch: int) -> bool:
        self.require_finite()
        return False

    def require_finite(self) -> None:
        tensors = (*self.tloss.values(), *self.ema.ema.state_dict().values())
        if not torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
            kept = "best.pt is from before that" if self.best.exists() else "No model was saved"
            raise InputError(f"The loss turned NaN in epoch {self.epoch + 1}. {kept}. Try a lower lr0, or amp=false.")

    def save_metrics(self, metrics: dict[str, float]) -> None:
        row: Epoch = {"epoch": self.epoch + 1, "seconds": time.time() - self.epoch_time_start, "lr": metrics["lr/pg0"]}
        losses = [f"train/{name}" for name in self.tloss]
        if self.validated_epoch == self.epoch:
            losses += [f"val/{name}" for name in self.tloss if name != student.LOSS_NAME]
        row |= {key.replace("/", "_"): metrics[key] for key in losses}
        if self.validated_epoch == self.epoch:
            row |= {"map50": metrics["metrics/mAP50(B)"], "map": metrics["metrics/mAP50-95(B)"]}
        self.history.append(row)

    def save_model(self) -> bool:
        """best.pt first: a kill between the two leaves last.pt an epoch behind, and that epoch is simply run again."""
        row = self.history[-1]
        is_best = "map" in row and self.best_fitness == self.fitness
        thresholds = self.validator.thresholds if "map" in row else None
        own = checkpoints.Record(
            history=self.history,
            thresholds=thresholds,
            seen=self.job.seen,
            trained_on=self.job.trained_on,
            lessons=self.job.lessons,
        )
        if is_best:
            checkpoints.save(self.best, epochs.finished(self), own)
        if self.save_period > 0 and row["epoch"] % self.save_period == 0:
            checkpoints.save(self.out / f"epoch{row['epoch']}.pt", epochs.finished(self), own)
        checkpoints.save(self.last, epochs.finished(self) if self.stop else epochs.resumable(self), own)
        if self.progress:
            self.progress.epoch(row, is_best)
        self.tracker.log({key: value for key, value in row.items() if key != "epoch"}, self.epoch + 1)
        return True

    def final_eval(self) -> None:
        """best.pt was validated in its own epoch, and was written without the optimizer."""
