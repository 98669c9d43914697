"""A record as a row's payload, and back."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from remand._text import READERS, fields_of, shown, to_json

# Attributes of a row, and so part of what users store.
FORM = "record"
TYPES = "record_types"

_TYPE_NAMES = {kind: kind.__name__.lower() for kind in READERS}
_READERS = {_TYPE_NAMES[kind]: read for kind, read in READERS.items()}


def encode(record: object) -> tuple[bytes, list[tuple[str, str]]]:
    """The payload, and the attributes that `decode` needs."""
    if isinstance(record, str):
        return _utf8(record), [(FORM, "text")]
    if isinstance(record, bytes | bytearray | memoryview):
        return bytes(record), [(FORM, "bytes")]
    # Anything may go wrong in a stranger's object, and its repr is better than no row.
    with suppress(Exception):
        members = fields_of(record)
        if members is not None:
            return _utf8(to_json(members)), [(FORM, "json"), *_types(members)]
        if record is None or isinstance(record, list | tuple | int | float):
            return _utf8(to_json(record)), [(FORM, "json")]
    return _utf8(shown(record, repr)), [(FORM, "repr")]


def decode(payload: bytes, original: bytes | None, attributes: Mapping[str, str]) -> Any:
    """`payload` may be a correction of `original`. Raises ValueError if it is no record."""
    form = attributes.get(FORM)
    if form == "repr":
        raise ValueError("only its repr was kept")
    if form == "text":
        return payload.decode(errors="surrogateescape")
    if form != "json":
        return payload
    record = json.loads(payload.decode(errors="surrogateescape"))
    if TYPES in attributes and isinstance(record, dict):
        is_corrected = original is not None and original != payload
        names = list(decode(original, None, {FORM: form}) if is_corrected and original else record)
        for typed in attributes[TYPES].split():
            place, _, kind = typed.partition(":")
            # A correction may have changed the field, and a long list is cut.
            with suppress(LookupError, TypeError, ValueError, ArithmeticError, AttributeError):
                record[names[int(place)]] = _READERS[kind](record[names[int(place)]])
    return record


def _types(members: Mapping[str, Any]) -> list[tuple[str, str]]:
    """By place, as a key may be data, and attributes are never redacted."""
    kinds = enumerate(map(_TYPE_NAMES.get, map(type, members.values())))
    typed = [f"{place}:{kind}" for place, kind in kinds if kind]
    return [(TYPES, " ".join(typed))] if typed else []


def _utf8(text: str) -> bytes:
    try:
        # This gives back the bytes of a file that was read with errors="surrogateescape".
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")
