"""The only importer of ultralytics and torch. `options`, `weights` and `devices` load without them.

Ultralytics reads its environment on import. Python runs this file before any module here, so no import order matters.
"""

import os
from contextlib import suppress

from pipeline.files import cache_folder
from pipeline.privacy import silence_libraries

ASKED_THREADS = os.environ.get("OMP_NUM_THREADS")  # read now, since Ultralytics sets it to 1 if the user hasn't

silence_libraries()
os.environ["YOLO_VERBOSE"] = "false"
with suppress(OSError):  # a command that needs the cache says so itself
    os.environ["YOLO_CONFIG_DIR"] = str(cache_folder("ultralytics"))
