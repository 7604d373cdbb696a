"""The types that keys are declared with, and what a type says of its key."""

import dataclasses
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from msgspec import Meta

Share = Annotated[float, Meta(ge=0, le=1)]
Overlap = Annotated[float, Meta(gt=0, le=1)]
Count = Annotated[int, Meta(ge=1, le=10**9)]
Seed = Annotated[int, Meta(ge=0, lt=2**31)]
Side = Annotated[int, Meta(ge=32, le=8192)]
Seconds = Annotated[float, Meta(ge=0, le=10**6)]
Split = Literal["train", "val", "valid", "test"]
Switch = Literal["auto", "true", "false"]
# A path, or else something that isn't on disk: a preset, an official model, a URL or a webcam's index.
Location = Annotated[str, "location"]
# Text that is never recorded.
Secret = Annotated[str, "secret"]


def key_types(kind: type) -> dict[str, Any]:
    """A dataclass's keys with their types."""
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def is_optional(hint: Any) -> bool:
    return get_origin(hint) in (Union, UnionType) and NoneType in get_args(hint)


def required(hint: Any) -> Any:
    """`X | None` as X."""
    return next(one for one in get_args(hint) if one is not NoneType) if is_optional(hint) else hint


def is_list(hint: Any) -> bool:
    return get_origin(required(hint)) is list


def item_type(hint: Any) -> Any:
    """Of a list's items, or of a map's values."""
    return get_args(required(hint))[-1]


def is_choice(hint: Any) -> bool:
    """Whether a value, or each of a list's, is one of a few words, in any letter case."""
    return get_origin(required(item_type(hint) if is_list(hint) else hint)) is Literal


def is_text(hint: Any) -> bool:
    """Whether a value, or each of a list's, stays as typed, however much it looks like a number."""
    return is_choice(hint) or required(item_type(hint) if is_list(hint) else hint) in (str, Path, Location, Secret)
