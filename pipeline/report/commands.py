"""Commands for a reader to paste into a shell."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Value = str | float | Path | Sequence[str] | None
THRESHOLD_KEYS = ("conf", "class_conf", "target_recall", "false_alarm_budget", "alarm_threshold")


def command(name: str, **keys: Value) -> str:
    """Keys that are None or empty are left out."""
    words = [f"{key}={_text(value)}" for key, value in keys.items() if value is not None and value != []]
    return shlex.join(["firesight", name, *words])


def _text(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Path):
        return str(value.absolute())
    if isinstance(value, str) or not isinstance(value, Sequence):
        return str(value)
    if len(value) == 1 and os.path.exists(value[0]):
        return value[0]
    return f"[{','.join(map(_list_item, value))}]"


def _list_item(text: str) -> str:
    if '"' in text:
        return f"'{text}'"
    return f'"{text}"' if "," in text or "'" in text else text


@dataclass(frozen=True)
class Asked:
    """The keys of an evaluation that differ from the defaults, with whole paths."""

    keys: Mapping[str, Value]

    def again(self, **changes: Value) -> str:
        return command("evaluate", **{**self.keys, **changes})

    def at_other_thresholds(self, **changes: Value) -> str:
        return self.again(**dict.fromkeys(THRESHOLD_KEYS) | changes)

    def other(self, name: str, *shared: str, **more: Value) -> str:
        """Another command, with those of these keys that are named in `shared`."""
        return command(name, **{key: self.keys.get(key) for key in shared} | more)
