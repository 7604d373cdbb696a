"""Image files: their sizes from the header, and their pixels as a viewer shows them."""

import io
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from pipeline.boxes import Array
from pipeline.errors import InputError
from pipeline.files import walk_files

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"})
FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
MAX_PIXELS = 250_000_000
EXIF_ORIENTATION = 0x0112


class UnreadableImage(InputError):
    def __init__(self, path: Path, reason: str = "cut short, or not a JPEG, PNG, BMP, WebP or TIFF image") -> None:
        super().__init__(f"{path}: {reason}")


class Header(NamedTuple):
    width: int  # upright
    height: int
    orientation: int  # EXIF: 1 is upright, and 5 to 8 swap width and height


def read_header(path: Path, content: IO[bytes] | None = None) -> Header:
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # the limit below gives a clearer message
    try:
        with Image.open(content or path, formats=FORMATS) as image:
            width, height = image.size
            # Asking a PNG for EXIF that its header doesn't show would decode all of it.
            orientation = image.getexif().get(EXIF_ORIENTATION, 1) if "exif" in image.info else 1
    except (OSError, ValueError, SyntaxError):
        raise UnreadableImage(path) from None
    if width * height > MAX_PIXELS:
        raise InputError(f"{path} is {width}x{height}, over the limit of {MAX_PIXELS:,} pixels. Shrink or remove it.")
    return Header(height, width, orientation) if orientation in (5, 6, 7, 8) else Header(width, height, orientation)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(path, error.strerror or "can't be read") from None


def read_image(path: Path, content: bytes | None = None, at_least: int | None = None) -> Array:
    """(height, width, 3) 8-bit BGR, upright. With `at_least`, it may be shrunk while both sides stay that long."""
    import cv2

    content = read_bytes(path) if content is None else content
    header = read_header(path, io.BytesIO(content))
    reduced = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
    # Only JPEG shrinks by averaging; OpenCV would alias the others.
    spare = min(header.width, header.height) / at_least if at_least and content.startswith(b"\xff\xd8") else 1
    mode = next((mode for factor, mode in reduced.items() if factor <= spare), cv2.IMREAD_COLOR)
    image = cv2.imdecode(np.frombuffer(content + end_marker(content), np.uint8), mode)
    if image is None or _cut_short(content):
        raise UnreadableImage(path)
    return image


def end_marker(content: bytes) -> bytes:
    """What a JPEG lacks at its end, if anything. Some cameras leave the marker out, or write more after it."""
    return b"\xff\xd9" if content.startswith(b"\xff\xd8") and not content.endswith(b"\xff\xd9") else b""


def _cut_short(content: bytes) -> bool:
    """Given an end marker, the decoder fills a JPEG's missing rows with grey, which would pass for "no fire"."""
    from PIL import Image

    if not end_marker(content):
        return False
    try:
        # Zeros stand in for the decoder's look-ahead, but can't make up for lost rows.
        with Image.open(io.BytesIO(content + bytes(16))) as image:
            image.draft(None, (1, 1))
            image.load()
    except OSError:
        return True
    return False


def find_images(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give a folder of images.")
    paths = list(walk_files(folder, IMAGE_SUFFIXES))
    if not paths:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}).")
    return paths
