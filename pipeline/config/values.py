"""Keys given as values, by a config file or by Python, and the way from a typed config back to values."""

import dataclasses
import glob
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_origin

from pipeline.config.hints import (
    Location,
    Secret,
    is_choice,
    is_list,
    is_optional,
    is_text,
    item_type,
    key_types,
    required,
)
from pipeline.errors import InputError, suggestion
from pipeline.privacy import HIDDEN, redact_value

FROM_ENVIRONMENT = "${oc.env:"
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Given:
    values: dict[str, Any] = field(default_factory=dict)
    file: Path | None = None
    lines: dict[str, int] = field(default_factory=dict)  # by place, such as `cameras[0].fps`
    folder: Path | None = None  # what its paths are relative to, if not the working folder

    def refusal(self, place: str, problem: str) -> InputError:
        """The error for a key or a part of one, with its line where that is known."""
        while place and place not in self.lines:
            place = re.sub(r"(^|[.\[])[^.\[]*$", "", place)
        if self.file is None:
            return InputError(problem)
        return InputError(f"{self.file}, line {self.lines[place]}: {problem}" if place else f"{self.file}: {problem}")

    def fitted(self, value: Any, hint: Any, place: str) -> Any:
        """A value in the shape that its type asks for. Whether it is valid is checked later."""
        if value is None:
            return [] if is_list(hint) and not is_optional(hint) else None
        hint = required(hint)
        if is_list(hint):
            items = self._items(value, item_type(hint))
            return [self.fitted(item, item_type(hint), f"{place}[{at}]") for at, item in enumerate(items)]
        if isinstance(value, Mapping):
            return self._fitted_map(value, hint, place)
        if isinstance(value, list | tuple):
            return f"[{','.join(map(str, value))}]" if place == "device" else value
        if is_text(hint):
            return self._text(value, hint)
        if hint is bool and isinstance(value, str):
            return _BOOLEANS.get(value.lower(), value)
        return value.item() if hasattr(value, "item") else value  # a NumPy number

    def _items(self, value: Any, hint: Any) -> list[Any]:
        if isinstance(value, Mapping) and is_text(hint):
            return [f"{name}:{'null' if item is None else item}" for name, item in value.items()]
        alone = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
        return [value] if alone else list(value)

    def _fitted_map(self, value: Mapping[str, Any], hint: Any, place: str) -> Any:
        if get_origin(hint) is dict:
            return {key: self.fitted(item, item_type(hint), f"{place}.{key}") for key, item in value.items()}
        if not (isinstance(hint, type) and dataclasses.is_dataclass(hint)):
            return value
        types = key_types(hint)
        for key in value:
            if key not in types:
                raise self.refusal(f"{place}.{key}", f"{place} has no key {key!r}.{suggestion(key, types)}")
        return {key: self.fitted(item, types[key], f"{place}.{key}") for key, item in value.items()}

    def _text(self, value: object, hint: Any) -> str:
        text = str(value)
        if isinstance(value, bool) or is_choice(hint):
            return text if FROM_ENVIRONMENT in text else text.lower()
        if self.folder is None or hint not in (Path, Location) or not text or text.startswith(FROM_ENVIRONMENT):
            return text
        beside = self.folder / os.path.expanduser(text)
        return str(beside) if hint is Path or os.path.exists(beside) or _names_files(text) else text


def _names_files(location: str) -> bool:
    """False for a URL, and for a bare word that is not on disk, such as a preset's name."""
    if redact_value(location) != location or "://" in location:
        return False
    return os.path.exists(location) or glob.escape(location) != location or len(Path(location).parts) > 1


def recorded(value: Any, hint: Any, references: Mapping[str, str]) -> Any:
    """A typed value as run.json keeps it: whole paths, and a secret as the `${oc.env:NAME}` behind it, or hidden."""
    hint = required(hint)
    if dataclasses.is_dataclass(value):
        types = key_types(type(value))
        return {key: recorded(getattr(value, key), kind, references) for key, kind in types.items()}
    if isinstance(value, list) and is_list(hint):
        return [recorded(item, item_type(hint), references) for item in value]
    if isinstance(value, dict) and get_origin(hint) is dict:
        return {key: recorded(item, item_type(hint), references) for key, item in value.items()}
    if isinstance(value, Path):
        return str(value.absolute())
    if not isinstance(value, str):
        return value
    safe = HIDDEN if hint == Secret else redact_value(value)
    if safe != value or "://" in value:
        return references.get(value, safe)
    return os.path.abspath(os.path.expanduser(value)) if hint == Location and _names_files(value) else value
