"""A checkpoint as the bare network that every runtime runs: bytes in, class logits and box features out.

Box decoding is cut from the graph. For a CPU the box branch is cut too, a fifth of the work, and its weights are
handed to the decoder, which runs it only where a class is likely.
"""

import warnings
from pathlib import Path
from typing import Any

from pipeline.yolo import checkpoints

# isort: split
import numpy as np
import torch
from torch import Tensor, nn
from ultralytics.nn.modules import C2f

from pipeline.boxes import Array


class Network(nn.Module):
    def __init__(self, weights: Path, with_box_branch: bool) -> None:
        super().__init__()
        model, checkpoint = checkpoints.load(weights)
        model = model.fuse(verbose=False).eval().requires_grad_(False)
        self.layers, self.head, self.with_box_branch = model.model[:-1], model.model[-1], with_box_branch
        first = self.layers[0].conv
        first.weight.copy_(first.weight.flip(1) / 255)  # takes BGR from 0 to 255, as OpenCV gives it
        for block in self.layers.modules():
            if type(block) is C2f:
                block.forward = block.forward_split
        size = checkpoint.get("train_args", {}).get("imgsz", 640)
        self.facts: dict[str, Any] = {
            "names": [str(model.names[index]) for index in range(len(model.names))],
            "imgsz": max(size) if isinstance(size, list | tuple) else size,
            "strides": [int(stride) for stride in self.head.stride],
            **{key: checkpoint.get(checkpoints.OWN_KEY, {}).get(key) for key in ("thresholds", "trained_on")},
        }

    def forward(self, images: Tensor) -> list[Tensor]:
        """(batch, height, width, 3) uint8 -> each level's logits and box features, (batch, rows, columns, channels)."""
        x = images.to(self.layers[0].conv.weight.dtype).permute(0, 3, 1, 2)
        outputs: list[Tensor] = []
        for layer in self.layers:
            if layer.f != -1:
                x = outputs[layer.f] if isinstance(layer.f, int) else [x if at == -1 else outputs[at] for at in layer.f]
            outputs.append(x := layer(x))
        results = []
        for at, box_branch, class_branch in zip(self.head.f, self.head.cv2, self.head.cv3):
            results += [class_branch(outputs[at]), box_branch(outputs[at]) if self.with_box_branch else outputs[at]]
        return [result.permute(0, 2, 3, 1) for result in results]

    def box_branch(self) -> dict[str, Array]:
        """Each level's convolutions: (kernel, kernel, in, out) weights, and biases. SiLU follows all but the last."""
        arrays = {}
        for level, branch in enumerate(self.head.cv2):
            for depth, layer in enumerate(branch):
                convolution = getattr(layer, "conv", layer)
                arrays[f"weight_{level}_{depth}"] = convolution.weight.permute(2, 3, 1, 0).contiguous().numpy()
                arrays[f"bias_{level}_{depth}"] = convolution.bias.numpy()
        return arrays

    def write_onnx(self, path: Path) -> None:
        outputs = [f"{kind}_{stride}" for stride in self.facts["strides"] for kind in ("logits", "features")]
        axes = {name: {1: f"{name}_height", 2: f"{name}_width"} for name in ("images", *outputs)}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            example = (torch.zeros(1, 64, 64, 3, dtype=torch.uint8),)
            # The tracing exporter takes a second where the dynamo one takes twenty.
            torch.onnx.export(
                self.eval(),
                example,
                str(path),
                input_names=["images"],
                output_names=outputs,
                dynamic_axes=axes,
                opset_version=17,
                dynamo=False,
            )


class TorchRuntime:
    """CUDA and MPS. Frames travel as bytes, and are scaled on the device."""

    def __init__(self, weights: Path, device: str, half: bool) -> None:
        self.device = torch.device(device if device in ("cpu", "mps") else f"cuda:{device.split(',')[0]}")
        network = Network(weights, with_box_branch=True)
        self.facts = network.facts
        self.network = network.to(self.device, torch.half if half else torch.float, memory_format=torch.channels_last)
        self.batch, self.threads = 8, 2

    def __call__(self, images: Array) -> list[Array]:
        with torch.inference_mode():
            return [output.cpu().numpy() for output in self.network(torch.from_numpy(images).to(self.device))]


def convert(weights: Path, onnx: Path, box_branch: Path) -> dict[str, Any]:
    """Writes the CPU form of a checkpoint, and returns what is known about it."""
    network = Network(weights, with_box_branch=False)
    network.write_onnx(onnx)
    np.savez(box_branch, **network.box_branch())  # type: ignore[arg-type]
    return network.facts
