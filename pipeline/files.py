"""Reading and writing files: errors that name the file, writes that are whole or absent, and our own folders."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.errors import InputError

RUN_RECORD = "run.json"
CLUTTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "system volume information"})


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte order mark. Anything else is refused with its line."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def write_bytes(path: Path, content: bytes) -> None:
    """For files that are written by the thousand. One that a full disk cuts short is removed, and named."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.write_bytes(content)
    except OSError as error:
        with suppress(OSError):
            path.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None


def write_whole(path: Path, content: bytes | str) -> None:
    """Replace the file in one step, so that a kill or a full disk leaves the old one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """A draft folder that becomes `folder` when the block ends well. If another process was first, its folder stays."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".draft-") as scratch:
        draft = Path(scratch, folder.name)
        draft.mkdir()
        yield draft
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise


def file_digest(path: Path) -> str:
    """SHA-256, in hex."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder(name: str) -> Path:
    """For what can be made again. It is below FIRESIGHT_CACHE, if that is set."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("FIRESIGHT_CACHE") or user_cache_path("firesight")).absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def state_folder(name: str) -> Path:
    """For what must outlive a restart and, unlike the cache, can't be made again."""
    from platformdirs import user_state_path

    from_systemd = os.environ.get("STATE_DIRECTORY", "").split(os.pathsep)[0]
    folder = Path(os.environ.get("FIRESIGHT_STATE") or from_systemd or user_state_path("firesight")).absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def link_or_copy(source: Path, target: Path) -> None:
    """A symbolic link at `target`, or a copy where links can't be made."""
    try:
        target.symlink_to(source)
    except FileExistsError:
        raise
    except OSError:  # Windows without developer mode, and FAT drives
        shutil.copyfile(source, target)


def is_clutter(name: str) -> bool:
    """What archivers, notebooks, file managers and network drives leave behind."""
    return name.startswith(".") or name.lower() in CLUTTER


def walk_files(
    root: Path, suffixes: frozenset[str] | None = None, passed_over: list[Path] | None = None
) -> Iterator[Path]:
    """Files below `root` in a fixed order: all but clutter, or only those with these lower-case suffixes.

    The folders of runs stored inside `root` are not entered, and are added to `passed_over`.
    """
    visited: set[str] = set()

    def refuse(error: OSError) -> None:
        raise error

    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        parent = Path(folder)
        real = os.path.realpath(folder)
        is_run = bool(visited) and RUN_RECORD in names
        if is_run and passed_over is not None:
            passed_over.append(parent)
        if is_run or real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        for name in sorted(names):
            if (suffixes is None or os.path.splitext(name)[1].lower() in suffixes) and not is_clutter(name):
                yield parent / name
