"""A record as a row's payload, and back."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from remand._text import READERS, fields_of, shown, to_json, to_lossy_json

# Attributes of a row, and so part of what users store.
FORM = "record"
TYPES = "record_types"

_READERS = {kind.__name__.lower(): read for kind, read in READERS.items()}


def encode(record: object) -> tuple[bytes, list[tuple[str, str]]]:
    """The payload, and the attributes that `decode` needs."""
    if isinstance(record, str):
        return _utf8(record), [(FORM, "text")]
    if isinstance(record, bytes | bytearray | memoryview):
        return bytes(record), [(FORM, "bytes")]
    # Anything may go wrong in a stranger's object, and a likeness of it is better than no row.
    with suppress(Exception):
        members = fields_of(record)
        if members is not None:
            return _utf8(to_json(members)), [(FORM, "json"), *_types(members.values())]
        if isinstance(record, list | tuple):
            form = "tuple" if isinstance(record, tuple) else "json"
            return _utf8(to_json(record)), [(FORM, form), *_types(record)]
        if record is None or isinstance(record, int | float):
            return _utf8(to_json(record)), [(FORM, "json")]
    with suppress(Exception):
        if fields_of(record) is not None or isinstance(record, list | tuple):
            return _utf8(to_lossy_json(fields_of(record) or record)), [(FORM, "likeness")]
    return _utf8(shown(record, repr)), [(FORM, "likeness")]


def decode(payload: bytes, original: bytes | None, attributes: Mapping[str, str]) -> Any:
    """`payload` may be a correction of `original`. Raises ValueError if it is no record."""
    form = attributes.get(FORM)
    if form == "likeness":
        raise ValueError("only a likeness of it could be kept")
    if form == "text":
        return payload.decode(errors="surrogateescape")
    if form not in ("json", "tuple"):
        return payload
    record = json.loads(payload.decode(errors="surrogateescape"))
    if TYPES in attributes and isinstance(record, dict | list):
        first = (
            decode(original, None, {FORM: "json"}) if original and original != payload else record
        )
        keys: Any = list(first) if isinstance(record, dict) else range(len(record))
        for typed in attributes[TYPES].split():
            place, _, kind = typed.partition(":")
            # A correction may have changed the field, and a long list is cut.
            with suppress(LookupError, TypeError, ValueError, ArithmeticError, AttributeError):
                record[keys[int(place)]] = _READERS[kind](record[keys[int(place)]])
    return tuple(record) if form == "tuple" and isinstance(record, list) else record


def _types(values: Iterable[object]) -> list[tuple[str, str]]:
    """By place, as a key may be data, and attributes are never redacted."""
    kinds = enumerate(map(_type_name, map(type, values)))
    typed = [f"{place}:{kind}" for place, kind in kinds if kind]
    return [(TYPES, " ".join(typed))] if typed else []


@lru_cache(maxsize=1024)
def _type_name(kind: type) -> str | None:
    if issubclass(kind, bytearray | memoryview):
        return "bytes"
    return next((base.__name__.lower() for base in READERS if issubclass(kind, base)), None)


def _utf8(text: str) -> bytes:
    try:
        # This gives back the bytes of a file that was read with errors="surrogateescape".
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")
