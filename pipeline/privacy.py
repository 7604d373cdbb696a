"""Keeps libraries off the network, and passwords out of everything that we write."""

import os
import re

HIDDEN = "***"  # stands for whatever was taken out
# Up to the last @ of the address, since people type passwords with @, /, # and spaces in them.
_CREDENTIALS = re.compile(r"(?<=://)(?:(?!://).)*@")
_SECRET_PARAMETER = re.compile(r"(?i)((?:pass(?:word|wd)?|pwd?|token|secret|key|auth|sig(?:nature)?)=)[^&\s'\"]+")


def redact(text: str) -> str:
    """The text with the user, password and secret parameters of each URL hidden."""
    if "://" not in text:
        return text
    return _SECRET_PARAMETER.sub(r"\1***", _CREDENTIALS.sub("***@", text))


def silence_libraries() -> None:
    """Call before importing ultralytics, openvino, nncf or onnxruntime, and before opening a video."""
    os.environ.update(
        YOLO_OFFLINE="1",
        YOLO_AUTOINSTALL="false",
        ULTRALYTICS_SAFE_LOAD="1",
        OPENVINO_TELEMETRY_OPTOUT="1",
        ORT_DISABLE_TELEMETRY="1",
        # FFmpeg and OpenCV would print a failing camera's whole URL.
        OPENCV_FFMPEG_LOGLEVEL="-8",
        OPENCV_LOG_LEVEL="SILENT",
    )
    os.environ.pop("ULTRALYTICS_API_KEY", None)
