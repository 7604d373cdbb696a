"""Unpacking zips that aren't trusted, into cache folders that are rebuilt when damaged."""

import logging
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath

from pipeline.errors import InputError
from pipeline.files import building, cache_folder, file_digest, is_clutter
from pipeline.stored import Stored, read_document, write_document

MAX_UNPACKED_BYTES = 200 << 30
MAX_ENTRIES = 1_000_000
MAX_GROWTH = 100  # images barely compress; this applies once the contents pass 1 GB
UTF8_NAME = 0x800
CONTENTS_FILE = ".contents.json"

log = logging.getLogger(__name__)


class DamagedArchive(InputError):
    pass


class Contents(Stored, frozen=True, tag=1):
    """What was unpacked into a folder."""

    files: dict[str, tuple[int, int, int]]  # name -> size, time of writing in nanoseconds, CRC-32


def unpacked(archive: Path) -> Path:
    """A folder in the cache with the zip's contents, found again by the zip's digest."""
    folder = cache_folder("unpacked") / file_digest(archive)[:24]
    if not is_whole(folder):
        unpack(archive, folder)
    return folder


def is_whole(folder: Path) -> bool:
    """Whether a folder holds just what `unpack` put there. A lost label file would pass for a fire-free image."""
    try:
        stored = read_document(folder / CONTENTS_FILE, Contents).files
        present = {
            Path(parent, name).relative_to(folder).as_posix()
            for parent, _, names in os.walk(folder)
            for name in names
            if not is_clutter(name)
        }
        return present == set(stored) and all(_is_unchanged(folder / name, *stored[name]) for name in stored)
    except (OSError, InputError):
        return False


def _is_unchanged(path: Path, size: int, written: int, checksum: int) -> bool:
    status = path.stat()
    return status.st_size == size and (status.st_mtime_ns == written or zlib.crc32(path.read_bytes()) == checksum)


def unpack(archive: Path, folder: Path, inner: str | None = None, check: Callable[[Path], None] | None = None) -> None:
    """Make `folder` hold the zip's files, or just those of its folder `inner`, in which `*` is any one name.

    `check` sees the files before they take their place, and raises to refuse them.
    """
    from filelock import FileLock

    with FileLock(f"{folder}.lock"):
        if is_whole(folder):  # another process was first
            return
        try:
            with zipfile.ZipFile(archive) as zipped, building(folder) as draft:
                _check_size(archive, zipped.infolist(), folder.parent)
                _extract(archive, zipped, draft, inner.split("/") if inner else [])
                if check:
                    check(draft)
                if folder.exists():
                    log.warning(f"The cache's copy of {archive.name} can't be trusted, so it is unpacked again.")
                    shutil.rmtree(folder)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise DamagedArchive(
                f"{archive} can't be unpacked: {error}. Download it again, or unpack it yourself."
            ) from None


def _extract(archive: Path, zipped: zipfile.ZipFile, draft: Path, inner: list[str]) -> None:
    entries = [(entry, _safe_parts(archive, entry)) for entry in zipped.infolist() if not entry.is_dir()]
    files = {}
    for entry, parts in entries:
        if len(parts) <= len(inner) or any(map(is_clutter, parts)) or not all(map(fnmatchcase, parts, inner)):
            continue
        name = "/".join(parts[len(inner) :])
        target = draft / name
        if target.exists():
            raise InputError(f"{archive} holds {name} twice, or in two letter cases. Unpack it yourself and keep one.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with zipped.open(entry) as source, target.open("wb") as file:
            shutil.copyfileobj(source, file)
        files[name] = (entry.file_size, target.stat().st_mtime_ns, entry.CRC)
    write_document(draft / CONTENTS_FILE, Contents(files))


def _check_size(archive: Path, entries: list[zipfile.ZipInfo], destination: Path) -> None:
    size = sum(entry.file_size for entry in entries)  # zipfile never reads past an entry's stated size
    limit = min(MAX_UNPACKED_BYTES, max(1 << 30, MAX_GROWTH * archive.stat().st_size))
    if size > limit or len(entries) > MAX_ENTRIES:
        raise InputError(
            f"{archive} would unpack to {size / 1e9:.1f} GB in {len(entries):,} files, over its limit of "
            f"{limit / 1e9:.1f} GB and {MAX_ENTRIES:,} files. If you trust it, unpack it yourself and give the folder."
        )
    if size > shutil.disk_usage(destination).free:
        raise InputError(f"{archive} needs {size / 1e9:.1f} GB in {destination}. Free space, or set FIRESIGHT_CACHE.")


def _safe_parts(archive: Path, entry: zipfile.ZipInfo) -> tuple[str, ...]:
    name = entry.filename
    if not entry.flag_bits & UTF8_NAME:  # macOS writes UTF-8 names without saying so
        name = name.encode("cp437").decode(errors="backslashreplace").replace("\\x", "%")
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts:
        raise InputError(f"{archive}: the entry {name!r} points outside its folder, so the zip is refused.")
    return () if name.endswith("\\") else path.parts
