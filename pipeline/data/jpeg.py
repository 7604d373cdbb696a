"""JPEG decoding that tells lost picture data from a harmless oddity.

Decoders fill what is missing with grey and carry on, which would pass for "no fire".
"""

import io

import numpy as np

from pipeline.boxes import Array

START, END = b"\xff\xd8", b"\xff\xd9"
# libjpeg's warnings for data that is gone. Its others, such as stray bytes between segments, lose nothing.
LOSSES = ("premature end", "bad huffman code", "bad arithmetic code", "instead of rst")


def decode(content: bytes, width: int, height: int, shrink: int, progressive: bool) -> Array:
    """(height, width, 3) BGR as stored, with each side divided by `shrink`: 1, 2, 4 or 8. ValueError if damaged."""
    import cv2
    import simplejpeg

    size = {"min_width": -(-width // shrink), "min_height": -(-height // shrink)}
    try:
        return simplejpeg.decode_jpeg(content, "BGR", **size)
    except ValueError:
        if progressive and content.rfind(END) < content.rfind(b"\xff\xda"):
            raise  # only the end marker tells that it has all its scans
    # Some cameras leave the marker out. An unfinished download has zeros in place of its data.
    content = content.rstrip(b"\0").removesuffix(END).rstrip(b"\0") + END
    try:
        return simplejpeg.decode_jpeg(content, "BGR", **size)
    except ValueError as warning:
        if any(loss in str(warning).lower() for loss in LOSSES):
            raise
    modes = {2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4, 8: cv2.IMREAD_REDUCED_COLOR_8}
    mode = modes.get(shrink, cv2.IMREAD_COLOR) | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), mode)
    if pixels is None or (not progressive and _lacks_rows(content)):
        raise ValueError("not a whole JPEG")
    return pixels


def _lacks_rows(content: bytes) -> bool:
    """libjpeg reports only its first warning, so a harmless one can hide a loss."""
    from PIL import Image

    try:
        # Zeros stand in for the decoder's look-ahead but, unlike the end marker, can't make up for lost rows.
        with Image.open(io.BytesIO(content.removesuffix(END) + bytes(16))) as image:
            image.draft(None, (1, 1))
            image.load()
    except OSError:
        return True
    return False


def upright(pixels: Array, orientation: int) -> Array:
    """As a viewer shows it, given the EXIF orientation."""
    import cv2

    if orientation in (5, 6, 7, 8):
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)
