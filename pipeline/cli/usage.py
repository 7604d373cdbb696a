"""Help, taken from the comments in conf/ without importing Hydra."""

import difflib
import re
from collections.abc import Iterable
from importlib.resources import files

COMMANDS = ("demo", "run", "prepare", "train", "export", "detect", "watch", "evaluate", "crosscheck", "compare")
_KEY = re.compile(r"(?:  - )?(\w+): (.*?)  # (.*)")
_INCLUDE = re.compile(r"  - ((?!_self_)[\w/]+)(?:@_here_)?")


def _lines(name: str) -> list[str]:
    return (files("pipeline.conf") / f"{name}.yaml").read_text(encoding="utf-8").splitlines()


def keys(name: str) -> list[tuple[str, ...]]:
    """Each key of a config with its default and comment, those of included configs too."""
    rows: list[tuple[str, ...]] = []
    for line in _lines(name):
        if included := _INCLUDE.fullmatch(line):
            rows += keys(included[1])
        elif key := _KEY.fullmatch(line):
            rows.append(key.groups())
    main = ("model", "data", "source", "labels", "predictions")
    return sorted(rows, key=lambda row: main.index(row[0]) if row[0] in main else len(main) + (row[0] == "out"))


def overview() -> str:
    commands = "\n".join(f"  {name:<11}{_lines(name)[0][2:].partition('. ')[0].rstrip('.')}" for name in COMMANDS)
    return (
        f"Usage: firesight COMMAND key=value ...\n\n{commands}\n\nExamples:\n  firesight demo\n"
        "  firesight run data=data.yaml preset=laptop\n  firesight detect model=runs/my-run source=clip.mp4\n\n"
        "firesight COMMAND --help lists a command's keys."
    )


def command_help(command: str) -> str:
    summary, *examples = [line[2:] for line in _lines(command) if line.startswith("# ")]
    rows = []
    for key, default, comment in keys(command):
        shown = key if default in ("null", "[]", "{}", "???") else f"{key}={default.replace(' ', '')}"
        rows.append(f"  {shown:<20} {comment}{' (required)' * (default == '???')}")
    return "\n".join([summary, "", "Examples:", *examples, "", "Keys:", *rows])


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), 1)
    return f" Did you mean {close[0]}?" if close else ""
