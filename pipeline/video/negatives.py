"""Folders, images and videos as image files, for `negatives=` and other keys that take pictures without labels."""

import hashlib
import logging
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from pipeline.boxes import Boxes
from pipeline.data.images import frame_name
from pipeline.errors import InputError
from pipeline.files import building, cache_folder
from pipeline.video.opening import open_video
from pipeline.video.picking import SAMPLED_FPS, Candidate, Picker, thumbnail
from pipeline.video.sources import Source, find_sources

MOST_FRAMES = 200
CONTENTS = "contents.txt"  # of a video's folder in the cache: each frame's size and name
log = logging.getLogger(__name__)


def negative_images(paths: Sequence[Path]) -> list[Path]:
    """The absolute paths of the images in these folders, globs and files, each once, in a fixed order.

    A video gives up to 200 varied frames, which are kept in the cache. Other files are named in a note.
    Raises InputError for a path without media, and for a video that can't be read whole.
    """
    images: list[Path] = []
    for path in paths:
        for source in find_sources(str(path.expanduser().absolute())):
            if not isinstance(source.address, Path):
                raise InputError(f"{source.name} is a camera. Give images, videos or folders of them.")
            images += [source.address] if source.is_image else _frames(source, source.address)
    return list(dict.fromkeys(images))


def video_id(path: Path) -> str:
    """Eight hex digits that tell a video from others, wherever it is moved, from its size and three samples of it."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in (0, size // 2, max(size - 2**20, 0)):
            file.seek(start)
            digest.update(file.read(2**20))
    return digest.hexdigest()[:8]


def plain_stem(name: str) -> str:
    """A short stem that every labelling tool and file system keeps as it is."""
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[-40:].lstrip("-") or "frame"


def _frames(source: Source, path: Path) -> list[Path]:
    video = video_id(path)
    folder = cache_folder("frames") / f"{video}-{path.stat().st_size}"
    if not _is_whole(folder):
        shutil.rmtree(folder, ignore_errors=True)
        with building(folder) as draft:
            _cut(source, plain_stem(path.stem), video, draft)
            (draft / CONTENTS).write_bytes(_contents(draft))
    frames = sorted(folder.glob("*.jpg"))
    log.info("%s: %d frames are used, without near copies.", source.name, len(frames))
    return frames


def _cut(source: Source, stem: str, video_name: str, folder: Path) -> None:
    picker = Picker[int](MOST_FRAMES, folder)
    with open_video(source) as video:
        for frame in video.frames(video.step_for(SAMPLED_FPS)):
            candidate = Candidate(frame.index, thumbnail(frame.pixels), "varied", Boxes())
            picker.offer_frame(candidate, frame_name(stem, video_name, frame.index), frame.pixels)


def _contents(folder: Path) -> bytes:
    return "".join(f"{path.stat().st_size} {path.name}\n" for path in sorted(folder.glob("*.jpg"))).encode()


def _is_whole(folder: Path) -> bool:
    return (folder / CONTENTS).is_file() and (folder / CONTENTS).read_bytes() == _contents(folder) != b""
