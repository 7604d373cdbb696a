"""What training needs to know about a GPU."""

import torch
from torch import nn

WITHOUT_TENSOR_CORES = ("GTX 16", "T400", "T5", "T600", "T1000", "T1200", "T2000")
OUT_OF_MEMORY = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED")


def fp16_is_safe(model: nn.Module) -> bool:
    """GPUs without tensor cores gain nothing from it, and the GTX 16 series gives NaN."""
    device = next(model.parameters()).device
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (7, 0):
        return False
    return not any(chip in torch.cuda.get_device_name(device) for chip in WITHOUT_TENSOR_CORES)


def is_out_of_memory(error: RuntimeError) -> bool:
    """CUDA's allocator has a type for it. MPS, cuBLAS and cuDNN only say so."""
    return isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in OUT_OF_MEMORY)
