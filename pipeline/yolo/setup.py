"""Imports Ultralytics with its network use, trackers, pickled caches and console output off. Import this before it."""

import logging
import os
from functools import partial

from PIL import Image

from pipeline.files import cache_folder
from pipeline.machine import cpu_count
from pipeline.privacy import silence_libraries

open_image = Image.open
silence_libraries()
os.environ["YOLO_CONFIG_DIR"] = str(cache_folder("ultralytics"))
os.environ["YOLO_VERBOSE"] = "false"
THREADS = os.environ.setdefault("OMP_NUM_THREADS", str(cpu_count()))  # or Ultralytics sets 1

import torch  # noqa: E402
import ultralytics.data.base  # noqa: E402
import ultralytics.data.dataset  # noqa: E402
import ultralytics.data.utils  # noqa: E402
import ultralytics.utils.callbacks  # noqa: E402
import ultralytics.utils.nms  # noqa: E402

logging.getLogger("ultralytics").setLevel(logging.ERROR)
# Even offline it would fetch a font for plots that we don't draw, and hook up every installed tracker.
ultralytics.data.utils.check_font = lambda font: None
ultralytics.utils.callbacks.add_integration_callbacks = lambda instance: None
ultralytics.data.base.TQDM = lambda *args, **options: ultralytics.utils.TQDM(*args, **options | {"disable": True})
Image.open = open_image  # its replacement answers any bad image by trying to install a HEIF plugin
# Its label cache is a pickle.
ultralytics.data.dataset.load_dataset_cache_file = lambda path: {}
ultralytics.data.dataset.save_dataset_cache_file = lambda prefix, path, cache, version: cache.update(version=version)
# On a busy machine its NMS would give up, and leave the rest of a batch without boxes.
ultralytics.utils.nms.non_max_suppression = partial(ultralytics.utils.nms.non_max_suppression, max_time_img=1e9)


def use_all_cores() -> None:
    """Ultralytics leaves a core idle whenever it picks a device, and doesn't see container limits."""
    torch.set_num_threads(int(THREADS) if THREADS.isdecimal() else cpu_count())
