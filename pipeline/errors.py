"""The errors that users see without a traceback, and the wording that they share."""

import errno
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """Something the user gave us is wrong. The message names the place and the fix; the command exits 2."""


class CheckFailed(Exception):
    """The work was done and its results were written, but they fail a check; the command exits 1."""


def examples(items: Sequence[object], limit: int = 3) -> str:
    """The first few items, for a message that must stay short."""
    shown = ", ".join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, with a space in front; or nothing."""
    import difflib

    close = difflib.get_close_matches(word.lower(), list(known), 1)
    return f" Did you mean {close[0]}?" if close else ""


def describe(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{place}The disk is full. Free some space, or choose another out=. What was written before is kept."
    return f"{place}{error.strerror or error}."
