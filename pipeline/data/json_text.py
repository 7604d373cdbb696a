"""Typed JSON, with errors that name the line."""

import codecs
import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
import numpy as np

from pipeline.boxes import Array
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
    """`text` as a `kind`. It starts on `first_line` of the file at `path`, which errors name."""
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except msgspec.ValidationError as error:
        hint = " AP needs a confidence for every box." if re.search("field `scores?`", str(error)) else ""
        place = f"{path}, line {first_line}" if path.suffix.lower() in (".jsonl", ".ndjson") else path
        raise InputError(f"{place}: {error}.{hint}") from None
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


def number_table(path: Path, kind: type[msgspec.Struct]) -> dict[str, Array] | None:
    """The columns of a JSON list of objects, for a Struct of floats and tuples of floats. None if it isn't all that.

    MessagePack gives every such Struct the same length, so NumPy can view a list of them without a step of Python for
    each value. The file is read through one small buffer, which stays in the processor's cache.
    """
    decoder, encoder = msgspec.json.Decoder(list[kind]), msgspec.msgpack.Encoder()  # type: ignore[valid-type]
    layout, packed = _packed_layout(kind), bytearray()
    pieces: dict[str, list[Array]] = {name: [] for name in layout.names or ()}
    try:
        for text in _list_pieces(path):
            items = decoder.decode(text)
            encoder.encode_into(items, packed)
            for name, columns in pieces.items():
                rows = np.frombuffer(packed, layout, offset=len(packed) - len(items) * layout.itemsize)
                columns.append(rows[name]["value"].astype(float))
                del rows  # a buffer that is viewed can't be resized
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    table = {name: np.concatenate(columns) for name, columns in pieces.items()}
    return table if all(map(len, table.values())) else None


def _packed_layout(kind: type[msgspec.Struct]) -> np.dtype:
    """Where the floats lie. A map, a short key and a short array each start with one byte, and so does a float."""
    number = np.dtype([("mark", "u1"), ("value", ">f8")])
    names, formats, offsets = [], [], []
    end = 1
    for field in msgspec.structs.fields(kind):
        count = len(get_args(field.type))
        names.append(field.name)
        formats.append(np.dtype((number, (count,))) if count else number)
        offsets.append(end + 1 + len(field.name) + bool(count))
        end = offsets[-1] + formats[-1].itemsize
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": end})


def _list_pieces(path: Path) -> Iterator[bytes]:
    """A JSON list of objects as shorter ones. A cut that falls inside an item leaves a piece that isn't valid."""
    with path.open("rb") as file:
        opening = b""
        text = file.read(PIECE_BYTES).removeprefix(codecs.BOM_UTF8)
        while more := file.read(PIECE_BYTES):
            cut = _BETWEEN_ITEMS.search(more)
            if cut is None:
                yield opening + text + more + file.read()
                return
            yield b"".join([opening, text, more[: cut.start() + 1], b"]"])
            opening, text = b"[", more[cut.end() :]
        yield opening + text
