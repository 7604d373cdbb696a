"""Image files: their sizes from the header, and their pixels as a viewer shows them. Content decides, not names."""

from __future__ import annotations

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np

from pipeline.boxes import Array
from pipeline.data import jpeg
from pipeline.errors import InputError

if TYPE_CHECKING:
    from PIL import Image

PLAIN_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"})  # what every tool takes
# A file with such a name that can't be decoded is a damaged image, not some other file.
IMAGE_SUFFIXES = PLAIN_SUFFIXES | {".jfif", ".jpe", ".mpo", ".gif", ".avif", ".jp2", ".ppm", ".pgm", ".heic", ".heif"}
FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "AVIF", "JPEG2000", "PPM")
MAX_PIXELS = 250_000_000
EXIF_ORIENTATION = 0x0112
SENSOR_BITS = (8, 10, 12, 14, 16)
# How Pillow's decoders fail. Once imported, Ultralytics wraps Image.open, and tries a HEIC plugin on any failure.
_REFUSALS = (OSError, ValueError, SyntaxError, EOFError, IndexError, TypeError, RuntimeError, ImportError)
_FRAME_NAME = re.compile(r"_v([0-9a-f]{8})_f\d{6}")
log = logging.getLogger(__name__)


class UnreadableImage(InputError):
    def __init__(self, path: Path, reason: str = "cut short, damaged, or not an image that can be read") -> None:
        super().__init__(f"{path}: {reason}")


class Header(NamedTuple):
    width: int  # upright
    height: int
    orientation: int  # EXIF: 1 is upright, and 5 to 8 swap width and height


@contextmanager
def opened(path: Path, content: IO[bytes] | None = None) -> Iterator[Image.Image]:
    """The image in Pillow, not yet decoded. A failure to decode it inside the block raises UnreadableImage."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # the limit below gives a clearer message
    try:
        with Image.open(content or path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                size = f"{image.width}x{image.height}"
                raise InputError(f"{path} is {size}, over the limit of {MAX_PIXELS:,} pixels. Shrink or remove it.")
            yield image
    except InputError:
        raise
    except _REFUSALS:
        if path.suffix.lower() in (".heic", ".heif"):
            raise UnreadableImage(path, "HEIC can't be read; save it as JPEG") from None
        raise UnreadableImage(path) from None


def is_image(path: Path) -> bool:
    """True for a file that is named as an image, even if damaged, and for any other that decodes as one."""
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return True
    if not path.is_file():
        return False
    try:
        read_header(path)
    except UnreadableImage:
        return False
    return True


def read_header(path: Path, content: IO[bytes] | None = None) -> Header:
    """The upright size, without decoding the pixels."""
    with opened(path, content) as image:
        width, height = image.size
        orientation = _orientation(image)
    return Header(height, width, orientation) if orientation in (5, 6, 7, 8) else Header(width, height, orientation)


def _orientation(image: Image.Image) -> int:
    # Asking a PNG for EXIF that its header doesn't show would decode all of it.
    return image.getexif().get(EXIF_ORIENTATION, 1) if "exif" in image.info else 1


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(path, error.strerror or "can't be read") from None


def read_image(path: Path, content: bytes | None = None, at_least: int | None = None) -> Array:
    """(height, width, 3) 8-bit BGR, upright. With `at_least`, it may be shrunk while both sides stay that long.

    Of an animation it gives the first frame; `video.opening.open_video` gives them all.
    """
    import cv2

    content = read_bytes(path) if content is None else content
    with opened(path, io.BytesIO(content)) as image:
        if content.startswith(jpeg.START):  # the only format that can be shrunk while it is decoded
            spare = min(image.size) / at_least if at_least else 1
            shrink = next((factor for factor in (8, 4, 2) if factor <= spare), 1)
            stored = jpeg.decode(content, *image.size, shrink, progressive="progressive" in image.info)
            return jpeg.upright(stored, _orientation(image))
        if image.format in ("GIF", "AVIF"):  # not in every build of OpenCV
            return pixels_of(image, path)
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise UnreadableImage(path)
    return _eight_bit(pixels, path)


def pixels_of(image: Image.Image, path: Path) -> Array:
    """Pillow's current frame as (height, width, 3) 8-bit BGR, upright."""
    import cv2

    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 8 bits
        pixels = cv2.cvtColor(_eight_bit(np.asarray(image), path), cv2.COLOR_GRAY2BGR)
    else:
        pixels = cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)
    return jpeg.upright(pixels, _orientation(image))


def _eight_bit(pixels: Array, path: Path) -> Array:
    """Sensors store 10, 12 or 14 bits in 16, and the top 8 of the 16 would be black."""
    if pixels.dtype == np.uint8:
        return pixels
    pixels = np.nan_to_num(pixels).clip(0)
    brightest = float(pixels.max())
    if pixels.dtype.kind == "f" and brightest <= 1:
        return (pixels * 255).round().astype(np.uint8)
    bits = next((bits for bits in SENSOR_BITS if brightest < 2**bits), int(brightest).bit_length())
    if bits < 16:
        _note_depth(path.parent, bits)
    return (pixels // 2 ** (bits - 8)).astype(np.uint8)


@cache  # once for a folder
def _note_depth(folder: Path, bits: int) -> None:
    log.warning("Images in %s use only %d of their bits, and are read as %d-bit data.", folder.absolute(), bits, bits)


def is_plain(path: Path, content: bytes) -> bool:
    """Whether other programs, Ultralytics included, take this readable image as it is, and see what we see."""
    if path.suffix.lower() not in PLAIN_SUFFIXES:
        return False
    if content.startswith(jpeg.START):
        return content.endswith(jpeg.END)
    if content.startswith(b"\x89PNG"):
        return content[24] <= 8  # its bits a sample
    with opened(path, io.BytesIO(content)) as image:
        if image.format == "TIFF":
            return max(image.tag_v2.get(258, (1,))) <= 8  # type: ignore[attr-defined]
        return image.format in ("BMP", "WEBP") and not getattr(image, "is_animated", False)


def plain_copy(path: Path) -> tuple[str, bytes] | None:
    """The suffix and content to give other programs in this image's place, with no loss. None if it is plain."""
    import cv2

    content = read_bytes(path)
    if is_plain(path, content):
        return None
    if content.startswith(jpeg.START):
        suffix = path.suffix if path.suffix.lower() in PLAIN_SUFFIXES else ".jpg"
        return suffix, content.removesuffix(jpeg.END) + jpeg.END
    return ".png", cv2.imencode(".png", read_image(path, content))[1].tobytes()


def frame_name(stem: str, video: str, frame: int) -> str:
    """The file name for a frame that we cut from a video. `video` is eight hex digits that tell it from others."""
    return f"{stem}_v{video}_f{frame:06}.jpg"


def video_of(name: str) -> str | None:
    """What the frames that we cut from one video or camera share, even after a labelling tool has renamed them."""
    found = _FRAME_NAME.search(name)
    return found[1] if found else None
