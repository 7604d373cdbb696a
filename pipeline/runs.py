"""A command's results folder, and the run.json that records how it was made."""

import os
import platform
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from pipeline import __version__
from pipeline.config.keys import Settings, decode_path
from pipeline.errors import CheckFailed, InputError
from pipeline.files import RUN_RECORD, is_clutter, read_json, write_json
from pipeline.privacy import redact

LIBRARIES = ("ultralytics", "torch", "openvino", "nncf", "onnxruntime", "cv2", "numpy", "hydra")
SECRET_KEYS = ("token", "webhook")  # a webhook's path is often its password


@dataclass
class Run:
    out: Path
    record: dict[str, Any]
    figures: dict[str, float | None] = field(default_factory=dict)  # for a sweep's table, the one to rank by first

    def note(self, **facts: Any) -> None:
        loaded = {name: str(getattr(sys.modules[name], "__version__", "")) for name in LIBRARIES if name in sys.modules}
        versions = {"firesight": __version__, "python": platform.python_version()}
        self.record |= {**facts, "versions": self.record.get("versions", {}) | versions | loaded}
        if is_leader():
            write_json(self.out / RUN_RECORD, self.record)


def is_leader() -> bool:
    """False in all but the first process of a torchrun."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK", "0") == "0"


@contextmanager
def start_run(command: str, config: Settings) -> Iterator[Run]:
    if "LOCAL_RANK" in os.environ and config.out is None:
        raise InputError("Under torchrun, give out= a folder that every process can see.")
    if not is_leader():
        assert config.out is not None
        yield Run(config.out, {})
        return
    continuing = bool(getattr(config, "resume", None))
    out, created = _claim(command, config.out, continuing)
    fresh = {"command": command, "started": time.strftime("%Y-%m-%dT%H:%M:%S%z"), "config": _recorded(config)}
    run = Run(out, read_json(out / RUN_RECORD) if continuing else fresh)
    run.note(finished=False)
    try:
        yield run
        run.note(finished=True)
    except CheckFailed:
        run.note(finished=True)
        raise
    finally:
        made = [path for path in out.iterdir() if path.name != RUN_RECORD and not is_clutter(path.name)]
        if run.record["finished"] or made:
            print(f"Results: {out}")
            if not run.record["finished"] and command in ("train", "run") and "weights" in run.record:
                print(f'To go on: firesight {command} resume="{out}"')
        else:  # nothing was made, so the same command can be tried again
            (out / RUN_RECORD).unlink()
            with suppress(OSError):
                out.rmdir() if created else None


def _claim(command: str, out: Path | None, continuing: bool) -> tuple[Path, bool]:
    if out is None:
        name = f"{command}-{time.strftime('%Y%m%d-%H%M%S')}"
        for number in count(1):
            with suppress(FileExistsError):
                (out := Path("runs", name if number == 1 else f"{name}-{number}")).mkdir(parents=True)
                return out, True
            if not Path("runs").is_dir():
                raise InputError("runs is a file, so results can't go there. Give out=DIR.")
    assert out is not None
    if not out.exists():
        out.mkdir(parents=True)
        return out, True
    record = out / RUN_RECORD
    appending = command == "watch" and record.is_file() and read_json(record)["command"] == "watch"
    if not out.is_dir() or not (continuing or appending or all(is_clutter(path.name) for path in out.iterdir())):
        raise InputError(f"out={out} is already in use, and nothing is ever overwritten. Give a new or empty folder.")
    return out, False


def _recorded(config: Settings) -> dict[str, Any]:
    def safe(value: Any) -> Any:
        if isinstance(value, list):
            return [safe(item) for item in value]
        return redact(value) if isinstance(value, str) else value

    values = msgspec.to_builtins(config, enc_hook=lambda path: str(path.absolute()))
    return {key: "***" if key in SECRET_KEYS and value else safe(value) for key, value in values.items()}


def resumed_settings(command: str, config: Any, given: Sequence[str]) -> Any:
    """The settings that the interrupted run began with. Only its device may change."""
    out = config.resume.parent if config.resume.name == "last.pt" else config.resume
    if not (out / RUN_RECORD).is_file():
        raise InputError(f"resume={config.resume} is not a run: it has no {RUN_RECORD}. Give the run's folder.")
    record = read_json(out / RUN_RECORD)
    if record["finished"]:
        raise InputError(
            f"{out} is finished, so there is nothing to resume. To train on, give model={out / 'best.pt'}."
        )
    if record["command"] != command:
        raise InputError(f"{out} was made by `firesight {record['command']}`, not `{command}`.")
    if others := [key for key in given if key not in ("resume", "device")]:
        raise InputError(f"A resumed run keeps its settings, so {others[0]}= can't be given. Only device= may change.")
    changes = {"out": str(out), "resume": str(out)} | ({"device": config.device} if "device" in given else {})
    return msgspec.convert(record["config"] | changes, type(config), dec_hook=decode_path)
