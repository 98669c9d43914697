"""Values that Arrow would change rather than refuse."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from math import isinf
from numbers import Number
from typing import Any

import pyarrow as pa

_MAX_FLOAT32 = 3.4028235e38


def refuse_changes(values: Iterable[Any], kind: pa.DataType) -> None:
    """For values that Arrow has taken as `kind`. Those of most types are never looked at."""
    if pa.types.is_integer(kind):
        if any(value != int(value) for value in _other_than(int, values)):
            raise ValueError("it has a fraction")
    elif pa.types.is_temporal(kind):
        is_date = pa.types.is_date(kind)
        for value in _other_than(date if is_date else datetime, values):
            if isinstance(value, Number):
                raise TypeError("it is a number")
            if is_date and isinstance(value, datetime) and value.time() != time():
                raise ValueError("its time of day would be lost")
    elif pa.types.is_float32(kind):
        if any(abs(value) > _MAX_FLOAT32 and not isinf(value) for value in _present(values)):
            raise ValueError("it is too large")
    elif pa.types.is_map(kind):
        maps = [it if isinstance(it, Mapping) else dict(it) for it in _present(values)]
        refuse_changes((key for it in maps for key in it), kind.key_type)
        refuse_changes((item for it in maps for item in it.values()), kind.item_type)
    elif pa.types.is_list(kind):
        lists = _present(values)
        if any(isinstance(it, str | bytes | Mapping) for it in lists):
            raise TypeError("it is not a list")
        refuse_changes((item for it in lists for item in it), kind.value_type)
    elif pa.types.is_struct(kind):
        structs = _present(values)
        for place, field in enumerate(kind):
            inner = (it.get(field.name) if isinstance(it, Mapping) else it[place] for it in structs)
            refuse_changes(inner, field.type)


def _present(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if value is not None]


def _other_than(usual: type, values: Iterable[Any]) -> list[Any]:
    listed = list(values)
    if set(map(type, listed)) <= {usual, type(None)}:
        return []
    return [value for value in _present(listed) if type(value) is not usual]
