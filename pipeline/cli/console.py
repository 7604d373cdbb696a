"""The terminal: log records as lines, and tables."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from pipeline.privacy import redact


class _Lines(logging.Handler):
    """Progress and notes go to standard output, and errors that a command outlives to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        text = redact(record.getMessage())
        if record.levelno == logging.WARNING:
            text = f"Note: {text}"
        stream = sys.stderr if record.levelno >= logging.ERROR else sys.stdout
        bars = sys.modules.get("tqdm")  # a progress bar must step aside, but help doesn't pay for its import
        # A log on a full disk must not stop a watch.
        with suppress(OSError), bars.tqdm.external_write_mode() if bars else nullcontext():
            print("\n".join(map(printable, text.split("\n"))), file=stream, flush=True)


@contextmanager
def printing_logs() -> Iterator[None]:
    logger = logging.getLogger("pipeline")
    if any(isinstance(handler, _Lines) for handler in logger.handlers):  # a sweep's job, in the sweep's own process
        yield
        return
    handler = _Lines()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def printable(text: str) -> str:
    """A user's text without terminal escapes."""
    return "".join(character if character.isprintable() else "?" for character in text)


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    from pipeline.report.tables import cell

    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    print()
    for first, *rest in lines:
        print("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip())
    print()
