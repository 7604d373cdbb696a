"""The errors that users see without a traceback."""

from collections.abc import Sequence


class InputError(ValueError):
    """Something the user gave us is wrong. The message names the place and the fix; the command exits 2."""


def examples(items: Sequence[object], limit: int = 3) -> str:
    """The first few items, for a message that must stay short."""
    shown = ", ".join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


class CheckFailed(Exception):
    """The work was done and its results were written, but they fail a check; the command exits 1."""
