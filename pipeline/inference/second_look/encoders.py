"""From the second_look key to an encoder that OpenVINO runs. Only its first conversion needs torch."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

from pipeline.files import building, cache_folder, file_digest, read_text
from pipeline.inference.libraries import import_openvino, save_openvino
from pipeline.inference.second_look.crops import SIDE
from pipeline.inference.second_look.record import ENCODER, ENCODER_WEIGHTS
from pipeline.yolo.encoder import WEIGHTS, EncoderUnavailable, find_encoder, write_onnx

DIGESTS = "digests.txt"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EncoderChoice:
    folder: Path | None  # holds ENCODER and ENCODER_WEIGHTS
    sha256: str | None = None  # of the weights that it was converted from
    left_out: str | None = None  # why there is none, as a sentence


def find_for(choice: str) -> EncoderChoice:
    """Call it before long work: with true or a folder, an encoder that can't be had is an InputError."""
    if choice == "false":
        return EncoderChoice(None, left_out="The second look was left out at export (second_look=false).")
    try:
        source = find_encoder(choice)
    except EncoderUnavailable as error:
        if choice == "true":
            raise
        return EncoderChoice(None, left_out=f"The second look was left out at export: {error}")
    digest = file_digest(source / WEIGHTS)
    folder = cache_folder("encoders") / f"{digest[:24]}-{SIDE}"
    if folder.exists() and not _is_whole(folder):
        log.info("The cached form of the encoder is damaged, so it is made again.")
        shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        with building(folder) as draft:
            _convert(source, draft)
    return EncoderChoice(folder, digest)


def _convert(source: Path, folder: Path) -> None:
    onnx = folder / "encoder.onnx"
    write_onnx(source, onnx, SIDE)
    save_openvino(import_openvino().Core().read_model(onnx), folder / ENCODER, half=True)
    onnx.unlink()
    (folder / DIGESTS).write_text(_digests(folder), encoding="utf-8")


def _digests(folder: Path) -> str:
    return " ".join(file_digest(folder / name) for name in (ENCODER, ENCODER_WEIGHTS))


def _is_whole(folder: Path) -> bool:
    try:
        return read_text(folder / DIGESTS) == _digests(folder)
    except (OSError, ValueError):
        return False
