"""Firesight: train a fire detector, run it on cameras, and score it independently.

Each command is a function here, such as `pipeline.train(data="data.yaml")`. See docs/python.md.
"""

from pipeline.api import collect, compare, crosscheck, demo, detect, evaluate, export, prepare, run, teach, train, watch

__version__ = "0.2.0"
COMMANDS = (
    "demo",
    "run",
    "prepare",
    "train",
    "export",
    "detect",
    "watch",
    "evaluate",
    "crosscheck",
    "compare",
    "teach",
    "collect",
)
__all__ = [
    "collect",
    "compare",
    "crosscheck",
    "demo",
    "detect",
    "evaluate",
    "export",
    "prepare",
    "run",
    "teach",
    "train",
    "watch",
]
