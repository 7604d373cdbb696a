"""What makes training quick and safe on a GPU."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

WITHOUT_TENSOR_CORES = ("GTX 16", "T400", "T5", "T600", "T1000", "T1200", "T2000")
OUT_OF_MEMORY = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED")
RESIDENT_SHARE = 1 / 3  # of the free memory
CALLS_BEFORE_CAPTURE = 3  # in which cuDNN picks its kernels, and gradients and optimizer state come to exist


def fp16_is_safe(model: nn.Module) -> bool:
    """GPUs without tensor cores gain nothing from it, and the GTX 16 series gives NaN."""
    device = next(model.parameters()).device
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (7, 0):
        return False
    return not any(chip in torch.cuda.get_device_name(device) for chip in WITHOUT_TENSOR_CORES)


def is_out_of_memory(error: Exception) -> bool:
    """CUDA's allocator has a type for it. MPS, cuBLAS and cuDNN only say so."""
    return isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in OUT_OF_MEMORY)


def can_hold(device: torch.device, size: int) -> bool:
    """Whether `size` bytes of images may stay on the device, beside the network's own needs."""
    return device.type == "cuda" and size <= RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]


class Replay:
    """Calls `work` through a CUDA graph, which is captured anew when the inputs change shape.

    `work` must leave its results in tensors that outlive it. Each call does the work exactly once.
    """

    def __init__(self, work: Callable[[dict[str, Tensor]], None], device: torch.device) -> None:
        self._work = work
        self._device = device
        self._inputs: dict[str, Tensor] = {}
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0
        self._aside = torch.cuda.Stream(device)

    def __call__(self, inputs: dict[str, Tensor]) -> None:
        if any(key not in self._inputs or self._inputs[key].shape != value.shape for key, value in inputs.items()):
            self._inputs = {key: torch.empty_like(value, device=self._device) for key, value in inputs.items()}
            self._graph = None
            self._calls = 0
        for key, value in inputs.items():
            self._inputs[key].copy_(value, non_blocking=True)
        self._calls += 1
        if self._calls <= CALLS_BEFORE_CAPTURE:
            self._aside.wait_stream(torch.cuda.current_stream(self._device))
            with torch.cuda.stream(self._aside):
                self._work(self._inputs)
            torch.cuda.current_stream(self._device).wait_stream(self._aside)
            return
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            # The loader's thread pins memory meanwhile, which a capture would otherwise forbid.
            with torch.cuda.graph(self._graph, stream=self._aside, capture_error_mode="thread_local"):
                self._work(self._inputs)
        self._graph.replay()
