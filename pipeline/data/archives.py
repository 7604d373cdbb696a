"""Unpacking zips that aren't trusted."""

import shutil
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from pipeline.errors import InputError
from pipeline.files import building, cache_folder, file_digest, is_clutter

MAX_UNPACKED_BYTES = 200 << 30
MAX_ENTRIES = 1_000_000
MAX_GROWTH = 100  # images barely compress; this applies once the contents pass 1 GB
UTF8_NAME = 0x800


def unpacked(archive: Path, digest: str | None = None) -> Path:
    """A folder in the cache with the zip's contents, found again by the zip's digest."""
    folder = cache_folder("unpacked") / (digest or file_digest(archive))[:24]
    if folder.is_dir():
        return folder
    try:
        with zipfile.ZipFile(archive) as zipped:
            _check_size(archive, zipped.infolist(), folder.parent)
            entries = [(entry, _safe_parts(archive, entry)) for entry in zipped.infolist() if not entry.is_dir()]
            with building(folder) as draft:
                for entry, parts in entries:
                    if parts and not any(map(is_clutter, parts)):
                        target = draft.joinpath(*parts)
                        target.parent.mkdir(parents=True, exist_ok=True)
                        with zipped.open(entry) as source, target.open("wb") as file:
                            shutil.copyfileobj(source, file)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{archive} can't be unpacked: {error}. Download it again, or unpack it yourself.") from None
    return folder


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
