"""What makes training quick on a CPU. Nothing here reaches a checkpoint."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval
from ultralytics.nn.modules import Conv

from pipeline.machine import cpu_count
from pipeline.yolo import ASKED_THREADS

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
NEWTON_SCHULZ, NEWTON_SCHULZ_ROUNDS = (3.4445, -4.7750, 2.0315), 5  # Muon's polynomial, from the first power up


def use_all_cores() -> None:
    """Ultralytics asks for one thread on import, leaves a core idle on picking a device, and sees no container."""
    if ASKED_THREADS is None:
        os.environ.pop("OMP_NUM_THREADS", None)  # or the processes that we start would inherit its choice
    torch.set_num_threads(int(ASKED_THREADS) if ASKED_THREADS and ASKED_THREADS.isdecimal() else cpu_count())


def has_native_bf16() -> bool:
    """Emulated bfloat16 is slower than float32."""
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def keep_freed_memory() -> None:
    """glibc gives each large tensor back to the kernel, and then faults it in again on the next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def with_fused_steps(optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
    """Ultralytics fuses Adam's step only on CUDA."""
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW):
        return optimizer
    return type(optimizer)([group | {"fused": True} for group in optimizer.param_groups], fused=True)


def orthogonalised(in_bfloat16: Callable[[Tensor], Tensor], updates: Tensor) -> Tensor:
    """MuSGD's (matrices, rows, columns) updates, with their singular values near 1.

    Ultralytics' own `in_bfloat16` takes over ten times as long on a CPU that has to emulate that type.
    """
    if updates.device.type != "cpu" or has_native_bf16():
        return in_bfloat16(updates)
    if updates.shape[-2] > updates.shape[-1]:  # so that the products below are the smaller square
        return orthogonalised(in_bfloat16, updates.mT).mT
    first, third, fifth = NEWTON_SCHULZ
    updates = updates / (torch.linalg.matrix_norm(updates, keepdim=True) + 1e-7)
    for _ in range(NEWTON_SCHULZ_ROUNDS):
        square = updates @ updates.mT
        updates = first * updates + (third * square + fifth * square @ square) @ updates
    return updates


def accelerate(model: Any, bf16: bool, channels_last: bool = True) -> None:
    """Channels-last layers, in bfloat16 if asked. Weights, box decoding and the loss stay in float32."""
    if channels_last:
        model.to(memory_format=torch.channels_last)
    for layer in model.modules():
        if isinstance(layer, nn.SiLU):
            layer.inplace = not model.training  # in place, autograd has to copy the input first
    if not bf16:
        return
    if channels_last and hasattr(torch.ops.mkldnn, "_convolution_pointwise"):
        for block in _blocks_without_gradients(model):
            _run_as_one_operation(block)
    head = model.model[-1]
    forward_head = head.forward_head

    def float32_outputs(*args: Any, **kwargs: Any) -> dict[str, Any]:
        outputs = forward_head(*args, **kwargs)
        # Ultralytics lays out its cells in the type of `feats`, so the features themselves travel as `levels`.
        shapes = [level.new_empty((0, 0, *level.shape[2:]), dtype=torch.float32) for level in outputs["feats"]]
        exact = {"boxes": outputs["boxes"].float(), "scores": outputs["scores"].float()}
        return exact | {"feats": shapes, "levels": outputs["feats"]}

    head.forward_head = float32_outputs
    head._inference = torch.autocast("cpu", enabled=False)(head._inference)
    model.predict = torch.autocast("cpu", torch.bfloat16)(model.predict)


def _blocks_without_gradients(model: Any) -> Iterator[Conv]:
    """The convolutions with SiLU before the first layer that learns: all of them, in a model for validation."""
    for layer in model.model:
        if any(weight.requires_grad for weight in layer.parameters()):
            return
        yield from (block for block in layer.modules() if type(block) is Conv and type(block.act) is nn.SiLU)


def _run_as_one_operation(block: Any) -> None:
    """The early maps are the largest, and this walks each once where convolution, norm and SiLU would thrice."""
    joined = fuse_conv_bn_eval(block.conv.eval(), block.bn.eval()) if hasattr(block, "bn") else block.conv
    weight = joined.weight.to(torch.bfloat16, memory_format=torch.channels_last)
    settings: tuple[Any, ...] = (
        joined.bias,
        joined.padding,
        joined.stride,
        joined.dilation,
        joined.groups,
        "swish",
        [],
        "",
    )

    def forward(maps: Tensor) -> Tensor:
        maps = maps.bfloat16().contiguous(memory_format=torch.channels_last)
        return torch.ops.mkldnn._convolution_pointwise(maps, weight, *settings)

    block.forward = forward


def first_survivors(nms: Callable[..., Tensor], boxes: Tensor, scores: Tensor, iou: float, count: int) -> Tensor:
    """NMS that stops early. No box is suppressed by a less confident one, so the first `count` come out the same."""
    order = scores.argsort(descending=True, stable=True)
    taken = 3 * count
    while len(kept := nms(boxes[order[:taken]], scores[order[:taken]], iou)) < count and taken < len(order):
        taken *= 2
    return order[kept]
