"""Ultralytics' detection loss with fixed shapes: nothing in it waits for the host, so a CUDA graph can hold it.

Labels are one flat list for the batch, in which class -1 is padding. Only the cells that a label picks are decoded
with gradients, which also makes it the quicker on a CPU.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from ultralytics.utils.metrics import bbox_iou
from ultralytics.utils.tal import make_anchors

PICKS, OVERLAP_POWER = 10, 6  # of task-aligned assignment, as Ultralytics sets it
NAMES = ("box_loss", "cls_loss", "dfl_loss")


class _Picks(NamedTuple):
    """Each is (labels, PICKS)."""

    cells: Tensor
    owners: Tensor  # the label that the cell learns: the picking one, unless several picked it
    weights: Tensor  # the cell's target score, shared among those that picked it; 0 for no pick


class FixedLoss:
    def __init__(self, model: Any, side: int) -> None:
        head = model.model[-1]
        device = next(model.parameters()).device
        strides = [int(stride) for stride in head.stride]
        levels = [torch.empty(0, 0, side // stride, side // stride, device=device) for stride in strides]
        self.centres, self.strides = make_anchors(levels, strides)  # (cells, 2) in cells, and (cells, 1)
        self.side = side
        self.least_side = strides[min(1, len(strides) - 1)]  # a smaller box might hold no cell's centre
        self.bins = torch.arange(head.reg_max, dtype=torch.float32, device=device)
        self.gains = torch.tensor([model.args.box, model.args.cls, model.args.dfl], device=device)
        weights = getattr(model, "class_weights", None)
        self.class_weights = torch.ones(head.nc, device=device) if weights is None else weights.to(device).float()

    def __call__(self, outputs: dict[str, Any], batch: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        """As Ultralytics' criterion: the three losses times the batch's size, and each by name without a gradient."""
        logits = outputs["scores"].float()  # (samples, classes, cells)
        sides = outputs["boxes"].float()  # (samples, 4 * bins, cells)
        samples = batch["batch_idx"].long()
        classes = batch["cls"][:, 0].long()
        middle, size = (batch["bboxes"] * self.side).chunk(2, -1)
        corners = torch.cat([middle - size / 2, middle + size / 2], -1)
        cells, owners, weights = self._assign(logits.detach(), sides.detach(), samples, classes, corners)

        channels = torch.arange(sides.shape[1], device=sides.device)
        log_chances = _at(sides, samples[:, None, None], channels, cells[..., None]).unflatten(-1, (4, len(self.bins)))
        log_chances = log_chances.log_softmax(-1)
        reach = (log_chances.exp() * self.bins).sum(-1)
        centres = self.centres[cells]
        found = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1)
        wanted = corners[owners] / self.strides[cells]
        box = 1 - bbox_iou(found, wanted, xywh=False, CIoU=True)[..., 0]

        wanted_reach = torch.cat([centres - wanted[..., :2], wanted[..., 2:] - centres], -1)
        nearness = 1 - (wanted_reach.clamp(0, len(self.bins) - 1.01)[..., None] - self.bins).abs()
        distribution = -(log_chances * nearness.clamp(min=0)).sum(-1).mean(-1)

        # Cross-entropy with logit x and target t is softplus(x) - t x, and t is 0 outside the picks.
        wanted_classes = classes.clamp(min=0)[owners]
        picked = _at(logits, samples[:, None], wanted_classes, cells) * self.class_weights[wanted_classes]
        background = (functional.softplus(logits).sum((0, 2)) * self.class_weights).sum()

        sums = [(box * weights).sum(), background - (picked * weights).sum(), (distribution * weights).sum()]
        losses = torch.stack(sums) * self.gains / weights.sum().clamp(min=1)
        return losses * len(logits), dict(zip(NAMES, losses.detach()))

    def _assign(self, logits: Tensor, sides: Tensor, samples: Tensor, classes: Tensor, corners: Tensor) -> _Picks:
        """Each label picks the cells inside it that fit it best. A contested cell goes to the best overlap."""
        reach = (sides.unflatten(1, (4, -1)).softmax(2) * self.bins[:, None]).sum(2)
        found = torch.cat([self.centres.T - reach[:, :2], self.centres.T + reach[:, 2:]], 1) * self.strides.T
        middle = (corners[:, :2] + corners[:, 2:]) / 2
        half = (corners[:, 2:] - corners[:, :2]).clamp(min=self.least_side) / 2
        distance = ((self.centres * self.strides).T - middle[..., None]).abs()
        inside = (distance < half[..., None]).all(1) & (classes >= 0)[:, None]  # (labels, cells)
        overlap = bbox_iou(corners[:, None], found[samples].transpose(1, 2), xywh=False, CIoU=True)[..., 0]
        overlap = torch.where(inside, overlap.clamp(min=0), 0)
        fit = logits[samples, classes.clamp(min=0)].sigmoid().sqrt() * overlap**OVERLAP_POWER
        cells = fit.topk(PICKS).indices
        is_pick = inside.gather(1, cells).float()

        grid = torch.zeros_like(logits[:, 0])  # (samples, cells)
        slots = samples[:, None] * grid.shape[1] + cells
        claims = grid.flatten().index_add(0, slots.flatten(), is_pick.flatten())[slots]
        rows = samples[:, None].expand_as(overlap)
        labels = torch.arange(len(samples), device=samples.device)[:, None]
        is_best = overlap == grid.scatter_reduce(0, rows, overlap, "amax")[samples]
        candidates = torch.where(is_best, labels, len(samples) - 1)
        winners = grid.long().scatter_reduce(0, rows, candidates, "amin", include_self=False)
        owners = torch.where(claims > 1, winners.flatten()[slots], labels)

        def owners_best(values: Tensor) -> Tensor:
            return corners.new_zeros(len(samples)).scatter_reduce(0, owners.flatten(), values.flatten(), "amax")[owners]

        own_fit = fit[owners, cells] * is_pick
        targets = own_fit * owners_best(overlap[owners, cells] * is_pick) / (owners_best(own_fit) + 1e-9)
        return _Picks(cells, owners, targets / claims.clamp(min=1))


def _at(values: Tensor, samples: Tensor, channels: Tensor, cells: Tensor) -> Tensor:
    """`values[samples, channels, cells]`, whose own gradient would sort the indexes on CUDA."""
    flat = (samples * values.shape[1] + channels) * values.shape[2] + cells
    return values.flatten().gather(0, flat.flatten()).view_as(flat)


def padded(batch: dict[str, Tensor], capacity: int) -> dict[str, Tensor]:
    """With room for `capacity` labels, which must be no fewer than it has."""
    missing = capacity - len(batch["cls"])
    assert missing >= 0
    return batch | {
        "batch_idx": functional.pad(batch["batch_idx"], (0, missing)),
        "cls": functional.pad(batch["cls"], (0, 0, 0, missing), value=-1),
        "bboxes": functional.pad(batch["bboxes"], (0, 0, 0, missing)),
    }
