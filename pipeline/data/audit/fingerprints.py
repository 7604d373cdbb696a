"""Each image's digest and a small description of its looks, kept in a cache so that a second audit is quick."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.boxes import Array
from pipeline.data.audit.looks import CELLS, FREQUENCIES, SIDE, describe
from pipeline.data.images import UnreadableImage, is_plain, read_bytes, read_image
from pipeline.files import cache_folder
from pipeline.machine import ordered_map

LOOKS, COLOURS = ("looks", "i1", (FREQUENCIES, FREQUENCIES)), ("colours", "u1", (CELLS, CELLS, 3))
RECORD = np.dtype([("digests", "V32"), ("readable", "?"), ("plain", "?"), LOOKS, COLOURS])
CACHE_NAME = "fingerprints-2.sqlite"


@dataclass(frozen=True)
class Fingerprints:
    """A row for each image. An unreadable one's is all zero."""

    digests: Array  # SHA-256 of the file
    readable: Array
    plain: Array  # whether Ultralytics reads the file as we do
    looks: Array  # see `looks.describe`
    colours: Array

    @classmethod
    def from_records(cls, records: Iterable[bytes]) -> "Fingerprints":
        table = np.frombuffer(b"".join(records), RECORD)
        return cls(**{name: table[name] for name in RECORD.names or ()})

    @property
    def digest_numbers(self) -> Array:
        """The first six bytes as a number: enough to recognise a file."""
        return np.ascontiguousarray(self.digests).view(">u8")[::4] >> 16

    def __getitem__(self, rows: Array) -> "Fingerprints":
        return Fingerprints(**{name: column[rows] for name, column in vars(self).items()})


def fingerprint(paths: Sequence[Path]) -> Fingerprints:
    """Reads only the files that the cache doesn't hold, or holds damaged."""
    keys = [_identity(path) for path in paths]
    records: dict[int, bytes] = {}
    with _cache() as cache:
        for index, key in enumerate(keys):
            row = cache.execute("select record, checksum from images where file = ?", (key,)).fetchone()
            if row and isinstance(row[0], bytes) and zlib.crc32(key + row[0]) == row[1]:
                records[index] = row[0]
    new = [index for index in range(len(paths)) if index not in records]
    if new:
        from tqdm import tqdm

        measured = ordered_map(_measure, (paths[index] for index in new))
        records.update(zip(new, tqdm(measured, "Reading images", len(new), leave=False, disable=None)))
        with _cache() as cache:
            rows = ((keys[index], records[index], zlib.crc32(keys[index] + records[index])) for index in new)
            cache.executemany("replace into images values (?, ?, ?)", rows)
    return Fingerprints.from_records(records[index] for index in range(len(paths)))


def fingerprint_frames(frames: Iterable[Array]) -> Fingerprints:
    """Of BGR frames, which have no file and so no digest."""
    return Fingerprints.from_records(_record(bytes(32), True, _shrunk(frame)) for frame in frames)


def _shrunk(frame: Array) -> Array:
    """As `read_image` does with a JPEG, so that a frame and its saved copy agree."""
    import cv2

    factor = next((factor for factor in (8, 4, 2) if factor * SIDE <= min(frame.shape[:2])), 1)
    return cv2.resize(frame, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


@contextmanager
def _cache() -> Iterator[sqlite3.Connection]:
    """A cache that fails is thrown away, and the block is left. The next use makes a new one."""
    path = cache_folder("audit") / CACHE_NAME
    with closing(sqlite3.connect(path, timeout=60)) as cache:
        with suppress(sqlite3.DatabaseError):  # the block's own statement will fail too
            cache.execute("create table if not exists images (file blob primary key, record blob, checksum)")
        with suppress(sqlite3.DatabaseError):
            with cache:
                yield cache
            return
    path.unlink(missing_ok=True)


def _identity(path: Path) -> bytes:
    """Changes whenever the file does, and is the same through a link."""
    try:
        status = path.stat()
    except OSError:
        return os.fsencode(path)
    return os.fsencode(f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {path.name}")


def _measure(path: Path) -> bytes:
    try:
        content = read_bytes(path)
        image = read_image(path, content, at_least=SIDE)
    except UnreadableImage:
        return bytes(RECORD.itemsize)
    return _record(hashlib.sha256(content).digest(), is_plain(path, content), image)


def _record(digest: bytes, plain: bool, image: Array) -> bytes:
    return np.array((digest, True, plain, *describe(image)), RECORD).tobytes()
