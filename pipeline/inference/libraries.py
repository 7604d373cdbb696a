"""Imports the libraries that run networks, with their telemetry off."""

import errno
from pathlib import Path
from types import ModuleType
from typing import Any

from pipeline.privacy import silence_libraries


def import_openvino() -> ModuleType:
    silence_libraries()
    import openvino

    return openvino


def save_openvino(network: Any, xml: Path, half: bool = False) -> None:
    """With its weights beside it as .bin. A failed write is an OSError, as for any other file."""
    try:
        import_openvino().save_model(network, xml, compress_to_fp16=half)
    except RuntimeError as error:
        if "iostream" not in str(error):
            raise
        raise OSError(errno.ENOSPC, str(error), str(xml)) from None


def import_onnxruntime() -> ModuleType:
    silence_libraries()
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
