"""Stored formats: each is a Struct with a version of its own."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pipeline.errors import InputError
from pipeline.files import read_text, write_whole

Document = TypeVar("Document", bound="Stored")


class Stored(msgspec.Struct, frozen=True, tag_field="version"):
    """Declare a format as `class Audit(Stored, frozen=True, tag=1)`. The tag is written as the key `version`."""

    @classmethod
    def upgraded(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """An earlier version's fields in today's form. A format that only gained defaults needs no override."""
        return fields


def _plain(value: Any) -> Any:
    return value.as_posix() if isinstance(value, Path) else value.tolist()


def encode(document: Stored) -> bytes:
    """One line of JSON. NumPy values and paths become plain, and NaN null."""
    return msgspec.json.encode(document, enc_hook=_plain)


def write_document(path: Path, document: Stored) -> None:
    write_whole(path, msgspec.json.format(encode(document), indent=1) + b"\n")


def read_document(path: Path, kind: type[Document]) -> Document:
    try:
        fields = msgspec.json.decode(read_text(path), type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    return from_fields(fields, kind, path)


def from_fields(fields: dict[str, Any], kind: type[Document], where: object) -> Document:
    """A document of this or any earlier version, from plain values."""
    version, current = fields.get("version"), kind.__struct_config__.tag
    assert isinstance(current, int)
    require_version(version, current, where)
    if version != current:
        fields = kind.upgraded(fields, fields["version"]) | {"version": current}
    try:
        return msgspec.convert(fields, kind, dec_hook=lambda _, text: Path(text))
    except msgspec.ValidationError as error:
        raise InputError(f"{where} is damaged: {error}.") from None


def require_version(version: object, current: int, where: object) -> None:
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{where} is damaged, or Firesight didn't write it: it has no format version.")
    if version > current:
        raise InputError(f"{where} has format version {version}; this release reads {current}. Upgrade Firesight.")
