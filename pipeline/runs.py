"""A command's results folder, the run.json that records how it was made, and what every result has."""

import logging
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from pipeline import __version__
from pipeline.errors import CheckFailed, InputError
from pipeline.files import RUN_RECORD, is_clutter
from pipeline.stored import Stored, read_document, write_document

LIBRARIES = ("ultralytics", "torch", "openvino", "nncf", "onnxruntime", "cv2", "numpy", "hydra")
LOCK = ".lock"
log = logging.getLogger(__name__)


class RunRecord(Stored, frozen=True, tag=1, omit_defaults=True):
    command: str
    started: str
    config: dict[str, Any]  # every key, without secrets
    finished: bool
    versions: dict[str, str]
    data_digest: str | None = None
    weights: str | None = None  # what training starts from
    history: list[dict[str, Any]] | None = None  # a row for each epoch, once training has ended
    left_out: list[str] | None = None  # sentences on what couldn't be done, for the report


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a command returns. Its files are in `out`."""

    out: Path

    def check(self) -> None:
        """Raises CheckFailed if the finished work misses what was asked of it, or InputError if it is incomplete."""

    def figures(self) -> dict[str, float | None]:
        """Its columns in a sweep's table, the one to rank by first."""
        return {}


Show = Callable[[Result], None]


@dataclass
class Run:
    out: Path
    record: RunRecord
    show: Show  # a command that runs others hands over each one's result as it ends
    recording: bool = True

    def note(self, **facts: Any) -> None:
        """Sets fields of run.json, and adds the versions of the libraries loaded so far."""
        loaded = {name: str(getattr(sys.modules[name], "__version__", "")) for name in LIBRARIES if name in sys.modules}
        self.record = msgspec.structs.replace(self.record, versions=self.record.versions | loaded, **facts)
        if self.recording:
            write_document(self.out / RUN_RECORD, self.record)

    def inside(self, name: str) -> "Run":
        """For a stage that writes to a subfolder, which has no run.json of its own."""
        (self.out / name).mkdir(exist_ok=True)
        return replace(self, out=self.out / name, recording=False)


def is_leader() -> bool:
    """False in all but the first process of a torchrun."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK", "0") == "0"


def read_record(folder: Path) -> RunRecord:
    return read_document(folder / RUN_RECORD, RunRecord)


@contextmanager
def start_run(command: str, out: Path | None, keys: dict[str, Any], show: Show) -> Iterator[Run]:
    """Claims the results folder, and records `keys` in it. If nothing gets made, the folder is given up again."""
    if "LOCAL_RANK" in os.environ and out is None:
        raise InputError("Under torchrun, give out= a folder that every process can see.")
    versions = {"firesight": __version__, "python": platform.python_version()}
    record = RunRecord(command, time.strftime("%Y-%m-%dT%H:%M:%S%z"), keys, False, versions)
    if not is_leader():
        assert out is not None
        yield Run(out, record, lambda result: None, recording=False)
        return
    resuming, created = bool(keys.get("resume")), out is None or not out.exists()
    out = _new_folder(command) if out is None else _claim(command, out, resuming)
    if resuming:
        record = msgspec.structs.replace(read_record(out), config=keys | {"resume": None})
    run = Run(out, record, show)
    with ExitStack() as stack:
        if command in ("train", "run", "watch"):  # the ones that may enter a folder that is in use
            stack.enter_context(_alone_in(out))
        try:
            run.note(finished=False)
            yield run
            run.note(finished=True)
        except CheckFailed:
            run.note(finished=True)
            raise
        finally:
            stack.close()
            _leave(run, created)


def _new_folder(command: str) -> Path:
    if Path("runs").exists() and not Path("runs").is_dir():
        raise InputError("runs is a file, so results can't go there. Give out=DIR.")
    name = f"{command}-{time.strftime('%Y%m%d-%H%M%S')}"
    for number in count(1):
        out = Path("runs", name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):
            out.mkdir(parents=True)
            break
    return out


def _claim(command: str, out: Path, resuming: bool) -> Path:
    if not out.exists():
        out.mkdir(parents=True)
    appending = command == "watch" and (out / RUN_RECORD).is_file() and read_record(out).command == "watch"
    if not out.is_dir() or not (resuming or appending or all(is_clutter(path.name) for path in out.iterdir())):
        raise InputError(f"out={out} is already in use, and nothing is ever overwritten. Give a new or empty folder.")
    return out


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(out / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"{out} is in use by a running process. Stop it, or give another out=.") from None
    with lock:
        yield


def _leave(run: Run, created: bool) -> None:
    out, record = run.out, run.record
    made = any(path.name != RUN_RECORD and not is_clutter(path.name) for path in out.iterdir())
    if record.finished or made:
        log.info("Results: %s", out)
        if not record.finished and record.command in ("train", "run") and record.weights:
            log.info('To go on: firesight %s resume="%s"', record.command, out)
        return
    # Nothing was made, so the same command can be tried again.
    for name in (RUN_RECORD, LOCK):
        (out / name).unlink(missing_ok=True)
    if created:
        with suppress(OSError):
            out.rmdir()
