"""Help, taken from the comments in conf/ without importing Hydra."""

import re
from importlib.resources import files

from pipeline import COMMANDS

FIRST_KEYS, LAST_KEYS = ("model", "data", "source", "labels", "predictions"), ("config", "out")
_KEY = re.compile(r"(?:  - )?(\w+): (.*?)  # (.*)")
_INCLUDE = re.compile(r"  - /?((?!_self_)[\w/]+)(?:@_here_)?")


def _lines(name: str) -> list[str]:
    return (files("pipeline.conf") / f"{name}.yaml").read_text(encoding="utf-8").splitlines()


def described_keys(name: str) -> dict[str, tuple[str, str]]:
    """Each key of a config with its default and comment, those of included configs too."""
    keys: dict[str, tuple[str, str]] = {}
    for line in _lines(name):
        if included := _INCLUDE.fullmatch(line):
            keys |= described_keys(included[1])
        elif key := _KEY.fullmatch(line):
            keys[key[1]] = key[2], key[3]
    middle = [key for key in keys if key not in FIRST_KEYS + LAST_KEYS]
    return {key: keys[key] for key in (*FIRST_KEYS, *middle, *LAST_KEYS) if key in keys}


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
    for key, (default, comment) in described_keys(command).items():
        shown = key if default in ("null", "[]", "{}", "???") else f"{key}={default.replace(' ', '')}"
        rows.append(f"  {shown:<20} {comment} (required)" if default == "???" else f"  {shown:<20} {comment}")
    return "\n".join([summary, "", "Examples:", *examples, "", "Keys:", *rows])
