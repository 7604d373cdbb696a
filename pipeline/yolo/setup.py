"""The former name of `patches`."""

import ultralytics  # noqa: F401

from pipeline.yolo import patches  # noqa: F401
