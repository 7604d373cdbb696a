"""Imports Ultralytics with its network use, trackers and console output off. Import this before it."""

import logging
import os

from pipeline.files import cache_folder
from pipeline.machine import cpu_count
from pipeline.privacy import silence_libraries

silence_libraries()
os.environ["YOLO_CONFIG_DIR"] = str(cache_folder("ultralytics"))
os.environ.setdefault("YOLO_VERBOSE", "false")
os.environ.setdefault("OMP_NUM_THREADS", str(cpu_count()))  # or Ultralytics sets 1

import ultralytics  # noqa: E402
import ultralytics.data.utils  # noqa: E402
import ultralytics.utils.callbacks  # noqa: E402

logging.getLogger("ultralytics").setLevel(logging.ERROR)
# Even offline it would fetch a font for plots that we don't draw, and hook up every installed tracker.
ultralytics.data.utils.check_font = lambda font: None
ultralytics.utils.callbacks.add_integration_callbacks = lambda instance: None
