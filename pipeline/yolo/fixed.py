"""The training step with fixed shapes, and the loop around it. It follows Ultralytics' schedule and optimizers."""

import time
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.yolo import gpu, loss
from pipeline.yolo.batches import sampling
from pipeline.yolo.batches.layout import Layout
from pipeline.yolo.batches.loader import MAP_STRIDE, Batch

LONGEST_GRADIENT = 10.0  # Ultralytics' limit


class FixedStep:
    """`learn` adds a batch's gradients, and `update` applies them. Neither reads a value back from the device."""

    def __init__(self, trainer: Any, graphs: bool) -> None:
        self._trainer = trainer
        self._device = device = trainer.device
        maker = trainer.train_loader.maker
        self._pictures = None if maker.painted else sampling.picture_table(maker.pictures, device)
        self._maps = None if maker.painted or not maker.maps else torch.from_numpy(np.load(maker.maps)).to(device)
        self._sums: dict[str, Tensor] = {}
        self._capacity = 1
        self._graphs = graphs
        self._newest_share = torch.zeros((), device=device)
        live = trainer.model.state_dict()
        average = {name: value for name, value in trainer.ema.ema.state_dict().items() if value.is_floating_point()}
        self._average = list(average.values())
        self._live = [live[name] for name in average]
        self._learn = gpu.Replay(self._add_gradients, device) if graphs else self._add_gradients
        self._update: Any = self._apply_gradients
        # The other optimizers take their rate as a number, which a graph would freeze.
        if graphs and trainer.optimizer.defaults.get("fused"):
            for group in trainer.optimizer.param_groups:
                group.update(lr=torch.tensor(float(group["lr"]), device=device), capturable=True)
            self._update = gpu.Replay(self._apply_gradients, device)

    def learn(self, batch: Batch) -> None:
        count = len(batch["cls"])
        if self._graphs:  # room only grows, and by doubling, so that few graphs are captured
            self._capacity = max(self._capacity, 1 << count.bit_length())
        self._learn(loss.padded(batch, max(count, self._capacity)))

    def update(self) -> None:
        average = self._trainer.ema
        average.updates += 1
        self._newest_share.fill_(1 - average.decay(average.updates))
        self._update({})

    def take_mean_losses(self, steps: int) -> dict[str, Tensor]:
        means = {name: total / steps for name, total in self._sums.items()}
        for total in self._sums.values():
            total.zero_()
        return means

    def _add_gradients(self, batch: Batch) -> None:
        trainer = self._trainer
        batch = {key: value.to(self._device, non_blocking=self._device.type == "cuda") for key, value in batch.items()}
        if self._pictures is None:
            batch["img"] = batch["img"].to(torch.bfloat16 if trainer.bf16 else torch.float32).div_(255)
        else:
            layout = Layout(*(batch[field] for field in Layout._fields))
            batch["img"] = sampling.paint(self._pictures, layout)
            if self._maps is not None:
                batch["teacher"] = sampling.warp_maps(self._maps, layout, trainer.args.imgsz, MAP_STRIDE)
        batch["img"] = trainer.in_memory_order(batch["img"])
        if trainer.amp:
            kind = torch.bfloat16 if trainer.args.amp == "bf16" else torch.float16
            with torch.autocast(self._device.type, kind, cache_enabled=False):
                outputs = trainer.model(batch["img"])
        else:
            outputs = trainer.model(batch["img"])
        losses, named = trainer.model.criterion(outputs, batch)
        trainer.scaler.scale(losses.sum()).backward()
        for name, value in named.items():
            if name not in self._sums:
                self._sums[name] = torch.zeros_like(value)
            self._sums[name] += value

    def _apply_gradients(self, _: Batch) -> None:
        trainer = self._trainer
        trainer.scaler.unscale_(trainer.optimizer)
        torch.nn.utils.clip_grad_norm_(trainer.model.parameters(), LONGEST_GRADIENT)
        trainer.scaler.step(trainer.optimizer)
        trainer.scaler.update()
        trainer.optimizer.zero_grad(set_to_none=not self._graphs)  # a graph adds to the very same tensors
        changes = torch._foreach_sub(self._live, self._average)
        torch._foreach_mul_(changes, self._newest_share)
        torch._foreach_add_(self._average, changes)


def train(trainer: Any, graphs: bool) -> None:
    """In place of the loop of a trainer that is set up with our loader and loss, for one process."""
    step = FixedStep(trainer, graphs)
    steps = len(trainer.train_loader)
    warmup = trainer._get_warmup_iterations(steps)
    waiting = 0
    for epoch in range(trainer.start_epoch, trainer.epochs):
        trainer.epoch = epoch
        trainer.epoch_time_start = time.time()
        trainer._model_train()
        if epoch >= trainer.epochs - trainer.args.close_mosaic:
            trainer.train_loader.reset()
        for number, batch in enumerate(trainer.train_loader, epoch * steps):
            warmth = min(number / warmup, 1.0) if warmup else 1.0
            trainer.progress.step()
            step.learn(batch)
            waiting += 1
            if waiting >= round(1 + (trainer.accumulate - 1) * warmth):
                _set_rates(trainer, warmth)
                step.update()
                waiting = 0
        _set_rates(trainer, warmth)
        _end_epoch(trainer, step.take_mean_losses(steps))
        if trainer.stop:
            return


def _set_rates(trainer: Any, warmth: float) -> None:
    """`warmth` rises from 0 to 1 over the warm-up."""
    options = trainer.args
    for group in trainer.optimizer.param_groups:
        cold = options.warmup_bias_lr if group.get("param_group") == "bias" else 0.0
        rate = cold + (group["initial_lr"] * trainer.lf(trainer.epoch) - cold) * warmth
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = rate
        if "momentum" in group:
            group["momentum"] = options.warmup_momentum + (options.momentum - options.warmup_momentum) * warmth


def _end_epoch(trainer: Any, losses: dict[str, Tensor]) -> None:
    trainer.tloss = trainer.loss_items = losses
    trainer.loss = sum(losses.values())
    is_last = trainer.epoch + 1 >= trainer.epochs
    trainer.require_finite()
    if trainer.args.val or is_last or trainer.stopper.possible_stop:
        trainer.metrics, trainer.fitness = trainer.validate()
    rate = float(trainer.optimizer.param_groups[0]["lr"])
    trainer.save_metrics({**trainer.label_loss_items(losses), **trainer.metrics, "lr/pg0": rate})
    trainer.stop = trainer.stopper(trainer.epoch + 1, trainer.fitness) or is_last
    trainer.save_model()
