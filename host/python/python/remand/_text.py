"""Any value as the raw text that a policy sees, and that text as a value again."""

import base64
import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import partial
from typing import Any
from uuid import UUID

# The types that JSON lacks. A subclass comes before its base.
READERS: dict[type, Callable[[str], object]] = {
    Decimal: Decimal,
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    time: time.fromisoformat,
    UUID: UUID,
    bytes: lambda text: base64.b64decode(text, validate=True),
}


def shown(value: object, show: Callable[[object], str] = str) -> str:
    """It never raises, as a failure must not be lost to a broken `__str__`."""
    try:
        return show(value)
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def fields_of(value: Any) -> Mapping[str, Any] | None:
    """Those of a mapping, a dataclass, a named tuple or a pydantic model."""
    if type(value) is dict:
        return value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type):
        return None
    if is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=False))
    return dict(value) if hasattr(value, "__pydantic_fields_set__") else None


def _for_json(value: Any) -> object:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if (members := fields_of(value)) is not None:
        return members
    if isinstance(value, Decimal | UUID):
        return str(value)
    # NumPy's numbers and arrays.
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError("it cannot be read back")


def _for_people(value: Any) -> object:
    try:
        return _for_json(value)
    except TypeError:
        return str(value)


_encoder = partial(json.JSONEncoder, ensure_ascii=False, separators=(",", ":"))
to_json = _encoder(default=_for_json).encode
to_lossy_json = _encoder(default=_for_people).encode


def raw(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    text = shown(value, to_lossy_json)
    return str(json.loads(text)) if text.startswith('"') else text


def like(old: object, text: str | None) -> object:
    """`text` with the type of the value that it replaces, if it can be read as one."""
    if text is None or isinstance(old, str):
        return text
    try:
        if isinstance(old, bool):
            return {"true": True, "false": False}.get(text, text)
        if isinstance(old, int | float):
            return float(text) if isinstance(old, float) else int(text)
        return next((read(text) for kind, read in READERS.items() if isinstance(old, kind)), text)
    except (ValueError, ArithmeticError):
        return text
