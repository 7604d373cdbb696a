from collections.abc import Sequence
from pathlib import Path

from pipeline.data.images import end_marker, find_images


def is_plain(path: Path, content: bytes) -> bool:
    return not end_marker(content)


def plain_copy(path: Path) -> tuple[str, bytes] | None:
    return path.suffix, path.read_bytes() + end_marker(path.read_bytes())


def video_of(name: str) -> str | None:
    return None


def negative_images(paths: Sequence[Path]) -> list[Path]:
    return [image for path in paths for image in find_images(path.absolute())]
