"""A policy's edits, made on a copy of the record."""

import copy
from contextlib import suppress
from typing import Any

from remand._native import edit_json
from remand._text import fields_of, like


def accepts_edits(record: object) -> bool:
    if isinstance(record, str | bytes):
        return _edit_text(record, "", None) is not None
    return fields_of(record) is not None


def edited(record: Any, field: str, text: str | None) -> Any:
    """`field` is a name, or a path such as `lines.0.amount`."""
    if isinstance(record, str | bytes):
        return _edit_text(record, field, text) or record
    members = _members(record) or {}
    first, _, rest = field.partition(".")
    if field not in members and rest and _members(members.get(first)) is not None:
        return _with(record, first, edited(members[first], rest, text))
    return _with(record, field, like(members.get(field), text))


def _members(value: Any) -> dict[str, Any] | None:
    if type(value) in (list, tuple):
        return {str(place): item for place, item in enumerate(value)}
    members = fields_of(value)
    return None if members is None else dict(members)


def _with(record: Any, field: str, value: object) -> Any:
    """Only a mapping takes a field that it lacks."""
    if hasattr(record, "keys") and hasattr(record, "__getitem__"):
        changed = record.copy() if isinstance(record, dict) else dict(record)
        changed[field] = value
        return changed
    if field not in (_members(record) or {}):
        return record
    if type(record) in (list, tuple):
        return type(record)(value if str(at) == field else item for at, item in enumerate(record))
    if hasattr(record, "_replace"):
        return record._replace(**{field: value})
    changed = copy.copy(record)
    # It may be frozen.
    object.__setattr__(changed, field, value)
    return changed


def _edit_text(record: str | bytes, field: str, text: str | None) -> str | bytes | None:
    with suppress(UnicodeError):
        if isinstance(record, str):
            return edit_json(record, field, text)
        changed = edit_json(record.decode(), field, text)
        return None if changed is None else changed.encode()
    return None
