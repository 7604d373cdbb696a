"""A checkpoint as a bare network, in the three forms that runtimes and other programs take.

Shortened, for a CPU: bytes in, class logits and box features out. The box branch, a fifth of the work, is cut off and
its weights are handed to the decoder, which runs it only where a class is likely.
Decoded, for a GPU: bytes in, a box for each cell out. Standard, for other programs: as Ultralytics exports it.
"""

import copy
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from ultralytics.nn.modules import C2f, Conv

from pipeline.boxes import Array
from pipeline.yolo import checkpoints


class Network:
    """YOLOv8, with or without a P2 head, YOLO11, YOLO26, or any architecture that ends in their head."""

    def __init__(self, weights: Path) -> None:
        model, checkpoint = checkpoints.load(weights)
        head = model.model[-1]
        head.end2end = False  # YOLO26 runs its one-to-many branch with NMS, as in Ultralytics' predict and val
        self._model = model.fuse(verbose=False).eval().requires_grad_(False)
        for block in self._model.modules():
            if type(block) is C2f:
                block.forward = block.forward_split
        size = checkpoint.get("train_args", {}).get("imgsz", 640)
        self.names = [str(model.names[index]) for index in range(len(model.names))]
        self.imgsz: int = max(size) if isinstance(size, list | tuple) else size
        self.strides = [int(stride) for stride in head.stride]
        self.record = checkpoints.record(checkpoint, weights)

    def decoded(self) -> nn.Module:
        """(batch, height, width, 3) uint8 BGR -> (batch, cells, 6) float32 x1, y1, x2, y2, score and class."""
        return _Decoded(self._model, self.strides).eval()

    def write_decoded(self, path: Path) -> None:
        axes = {"images": {1: "height", 2: "width"}, "boxes": {1: "cells"}}
        _write_onnx(self.decoded(), self._blank(), path, ["boxes"], axes)

    def write_shortened(self, path: Path, box_branch: Path) -> None:
        """The ONNX file, and the box branch that it leaves out as an .npz file."""
        arrays = self._box_branch()
        outputs = [f"{kind}_{stride}" for stride in self.strides for kind in ("logits", "features")]
        axes = {name: {1: f"{name}_height", 2: f"{name}_width"} for name in ("images", *outputs)}
        _write_onnx(_Levels(self._model, with_box_branch=not arrays), self._blank(), path, outputs, axes)
        np.savez(box_branch, **arrays)  # type: ignore[arg-type]

    def write_standard(self, path: Path, imgsz: int, notes: dict[str, str]) -> None:
        """(1, 3, imgsz, imgsz) RGB from 0 to 1 -> (1, 4 + classes, cells), with `notes` as its metadata."""
        import onnx

        model = copy.deepcopy(self._model)
        head = model.model[-1]
        head.export = True
        head.format = "onnx"
        head.shape = None
        example = torch.zeros(1, 3, imgsz, imgsz)
        model(example)  # makes the grid of cells, which is then a constant
        _write_onnx(model, example, path, ["output0"], {})
        document = onnx.load(path)
        onnx.helper.set_model_props(document, notes)
        onnx.save(document, path)

    def _blank(self) -> Tensor:
        side = 2 * max(self.strides)
        return torch.zeros(1, side, side, 3, dtype=torch.uint8)

    def _box_branch(self) -> dict[str, Array]:
        """Each level's convolutions: (kernel, kernel, in, out) weights, and biases. SiLU follows all but the last.

        Empty for another activation: that branch stays in the network.
        """
        arrays = {}
        for level, branch in enumerate(self._model.model[-1].cv2):
            for depth, layer in enumerate(branch):
                if isinstance(layer, Conv) and not isinstance(layer.act, nn.SiLU):
                    return {}
                convolution = getattr(layer, "conv", layer)
                arrays[f"weight_{level}_{depth}"] = convolution.weight.permute(2, 3, 1, 0).contiguous().numpy()
                arrays[f"bias_{level}_{depth}"] = convolution.bias.numpy()
        return arrays


class _Levels(nn.Module):
    def __init__(self, model: nn.Module, with_box_branch: bool) -> None:
        super().__init__()
        layers = copy.deepcopy(model.model)
        self.layers = layers[:-1]
        self.head = layers[-1]
        self.with_box_branch = with_box_branch
        self.takes_bytes = type(layers[0]) is Conv
        if self.takes_bytes:
            first = layers[0].conv
            first.weight.copy_(first.weight.flip(1) / 255)  # BGR from 0 to 255, as OpenCV gives it

    def forward(self, images: Tensor) -> list[Tensor]:
        """(batch, height, width, 3) -> each level's logits and box features, (batch, rows, columns, channels)."""
        x = images.to(next(self.parameters()).dtype).permute(0, 3, 1, 2)
        if not self.takes_bytes:
            x = x.flip(1) / 255
        outputs: list[Tensor] = []
        for layer in self.layers:
            if isinstance(layer.f, list):
                x = [x if at == -1 else outputs[at] for at in layer.f]
            elif layer.f != -1:
                x = outputs[layer.f]
            x = layer(x)
            outputs.append(x)
        results = []
        for at, box_branch, class_branch in zip(self.head.f, self.head.cv2, self.head.cv3):
            results += [class_branch(outputs[at]), box_branch(outputs[at]) if self.with_box_branch else outputs[at]]
        return [result.permute(0, 2, 3, 1) for result in results]


class _Decoded(nn.Module):
    """No step waits for the host or depends on the pixels for its shape, so it can be captured in a CUDA graph."""

    def __init__(self, model: nn.Module, strides: list[int]) -> None:
        super().__init__()
        self.levels = _Levels(model, with_box_branch=True)
        self.strides = strides
        self.bins = model.model[-1].reg_max

    def forward(self, images: Tensor) -> Tensor:
        outputs = self.levels(images)
        tables = []
        for logits, features, stride in zip(outputs[::2], outputs[1::2], self.strides):
            batch, rows, columns, _ = logits.shape
            distances = features.float()  # in 16 bits, a corner would be off by up to half a pixel
            if self.bins > 1:
                weights = distances.reshape(batch, rows, columns, 4, self.bins).softmax(4)
                distances = (weights * torch.arange(self.bins, device=images.device)).sum(4)
            left, top, right, bottom = distances.unbind(3)
            x = torch.arange(columns, device=images.device) + 0.5
            y = torch.arange(rows, device=images.device)[:, None] + 0.5
            corners = torch.stack([x - left, y - top, x + right, y + bottom], 3) * stride
            best, classes = logits.float().max(3, keepdim=True)
            tables.append(torch.cat([corners, best.sigmoid(), classes.float()], 3).flatten(1, 2))
        return torch.cat(tables, 1)


def _write_onnx(
    network: nn.Module, example: Tensor, path: Path, outputs: list[str], axes: dict[str, dict[int, str]]
) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter takes a second where the dynamo one takes twenty.
        torch.onnx.export(
            network.eval(),
            (example,),
            str(path),
            input_names=["images"],
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
