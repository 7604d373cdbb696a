"""The INT8 network, calibrated on real images."""

import contextlib
import io
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.data.images import read_image
from pipeline.inference.letterbox import Letterbox
from pipeline.inference.libraries import import_openvino, save_openvino
from pipeline.inference.model import OPENVINO, OPENVINO_INT8, Model

CALIBRATION_IMAGES = 200


def write_int8(model: Model, paths: Sequence[Path]) -> None:
    """Adds it to the model's folder, calibrated at the model's imgsz on a fixed sample of these images."""
    images = [paths[at] for at in np.random.default_rng(0).permutation(len(paths))[:CALIBRATION_IMAGES]]
    openvino = import_openvino()
    logging.getLogger("torch.utils.cpp_extension").addFilter(lambda record: False)  # nncf makes it look for CUDA
    import nncf

    nncf.set_log_level(logging.ERROR)

    def canvas(path: Path) -> np.ndarray:
        pixels = read_image(path)
        letterbox = Letterbox.fit(pixels.shape[0], pixels.shape[1], model.manifest.imgsz, max(model.manifest.strides))
        return letterbox.apply(pixels)[None]

    with contextlib.redirect_stdout(io.StringIO()):
        quantized = nncf.quantize(
            openvino.Core().read_model(model.file(OPENVINO)),
            nncf.Dataset(images, canvas),
            preset=nncf.QuantizationPreset.MIXED,  # SiLU's range is lopsided
            # The last layer costs next to nothing in float, and its rounding decides which box wins NMS.
            ignored_scope=nncf.IgnoredScope(patterns=[r"/cv3\.\d/cv3\.\d\.2/.*"]),
            subset_size=len(images),
        )
    save_openvino(quantized, model.folder / OPENVINO_INT8)
