"""Imports the libraries that run networks, with their telemetry off."""

from types import ModuleType

from pipeline.privacy import silence_libraries


def import_openvino() -> ModuleType:
    silence_libraries()
    import openvino

    return openvino


def import_onnxruntime() -> ModuleType:
    silence_libraries()
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
