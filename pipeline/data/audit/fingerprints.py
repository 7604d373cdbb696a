"""Each image's digest and a small description of its looks, kept in a cache so that a second audit is quick."""

import hashlib
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pipeline.boxes import Array
from pipeline.data.audit.looks import FREQUENCIES, SIDE, describe
from pipeline.data.images import UnreadableImage, end_marker, read_bytes, read_image
from pipeline.files import cache_folder
from pipeline.machine import ordered_map

RECORD = np.dtype([("digest", "V32"), ("readable", "?"), ("unterminated", "?"), ("looks", "f2", (FREQUENCIES,) * 2)])


@dataclass(frozen=True)
class Fingerprints:
    digests: Array  # (images,) SHA-256 of the file
    readable: Array
    unterminated: Array  # a JPEG that doesn't finish with its end marker
    looks: Array  # (images, 16, 16) of unit length, or zero for a blank image

    def short_digests(self) -> list[str]:
        """Enough to recognise a file, and small enough to store for a whole training set."""
        return [digest.tobytes()[:6].hex() for digest in self.digests]

    def __getitem__(self, rows: Array) -> "Fingerprints":
        return Fingerprints(self.digests[rows], self.readable[rows], self.unterminated[rows], self.looks[rows])


def fingerprint(paths: Sequence[Path]) -> Fingerprints:
    with closing(sqlite3.connect(cache_folder("audit") / "fingerprints-1.sqlite", timeout=60)) as cache:
        cache.execute("create table if not exists images (file blob primary key, record blob)")
        keys = [_identity(path) for path in paths]
        rows = (cache.execute("select record from images where file = ?", (key,)).fetchone() for key in keys)
        records = [row and row[0] for row in rows]
        new = [index for index, record in enumerate(records) if record is None]
        measured = ordered_map(_measure, (paths[index] for index in new))
        for index, record in zip(new, tqdm(measured, "Reading images", len(new), leave=False, disable=None)):
            records[index] = record
        with cache:
            cache.executemany("replace into images values (?, ?)", ((keys[index], records[index]) for index in new))
    table = np.frombuffer(b"".join(records), RECORD)
    return Fingerprints(table["digest"], table["readable"], table["unterminated"], table["looks"].astype(np.float32))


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
        looks = describe(read_image(path, content, at_least=SIDE))
    except UnreadableImage:
        return bytes(RECORD.itemsize)
    return np.array((hashlib.sha256(content).digest(), True, bool(end_marker(content)), looks), RECORD).tobytes()
