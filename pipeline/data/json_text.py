"""Typed JSON, with errors that name the line."""

import codecs
import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pipeline.errors import InputError

Item = TypeVar("Item")
PIECE_BYTES = 1 << 17
_BETWEEN_ITEMS = re.compile(rb"\}\s*,(?=\s*\{)")


def json_bytes(path: Path) -> bytes:
    return path.read_bytes().removeprefix(codecs.BOM_UTF8)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Decoded JSON has no cycles, yet its many tuples would set off collection after collection."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def decode(text: bytes, kind: Any, path: Path, first_line: int = 1) -> Any:
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except msgspec.ValidationError as error:
        hint = " AP needs a confidence for every box." * bool(re.search("field `scores?`", str(error)))
        raise InputError(f"{path}{f', line {first_line}' * (path.suffix == '.jsonl')}: {error}.{hint}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        at = int(found[1]) if (found := re.search(r"\(byte (\d+)\)", str(error))) else len(text)
        cause = f"not valid JSON ({error})"
        if re.match(rb"-?(NaN|Infinity)", text[at : at + 9]):
            cause = "a value is NaN or infinite. Remove those boxes, and check the model that wrote them"
        elif b"\0" in text[:4]:
            cause = "this is not UTF-8 text. Save the file as UTF-8"
        line = first_line + text.count(b"\n", 0, at)
        raise InputError(f"{path}, line {line}: {cause}.") from None


def decode_in_pieces(text: bytes, kind: type[Item], path: Path) -> Iterator[list[Item]]:
    """A long JSON list of objects, a few thousand at a time, so that millions of them never exist at once."""
    many = list[kind]  # type: ignore[valid-type]
    decoder, view = msgspec.json.Decoder(many, strict=False), memoryview(text)
    start, size = text.index(b"[") + 1, PIECE_BYTES
    while True:
        cut = _BETWEEN_ITEMS.search(text, start + size)
        try:
            yield decoder.decode(b"".join([b"[", view[start : cut.start() + 1], b"]"] if cut else [b"[", view[start:]]))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            if cut is None:
                decode(text, many, path)  # raises with the place in the whole file
                raise
            size *= 4  # the cut fell inside an item, or there is a fault, which the last piece will reach
            continue
        if cut is None:
            return
        start, size = cut.end(), PIECE_BYTES
