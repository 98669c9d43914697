"""Rows of the error table, as objects and as Arrow."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from remand import _native
from remand._exceptions import Error
from remand._records import decode

_FIELDS = [name for name, _ in _native.fields()]


class Conditions(TypedDict, total=False):
    code: str | None
    column: str | None
    cause: str | None
    source: str | None
    search: str | None
    id: str | None
    since: datetime | None
    until: datetime | None


class Filter(Conditions, total=False):
    table: str | None
    status: Literal["open", "waiting", "repaired", "resolved", "dismissed"] | None
    newest_first: bool


def for_native(conditions: Conditions) -> dict[str, object]:
    return {
        name: value.timestamp() if isinstance(value, datetime) else value
        for name, value in conditions.items()
        if value is not None
    }


class Row:
    """One failed record. Its attributes are the fields of its JSON, with `class_` for `class`."""

    __slots__ = ("_row",)

    id: str
    time: datetime
    table: str
    job: str | None
    operator: str | None
    stage: str
    class_: str
    code: str
    severity: str
    message: str
    columns: list[dict[str, Any]]
    attributes: dict[str, str]
    source: str | None
    line: int | None
    sequence: int | None
    payload: str | None
    payload_base64: str | None
    payload_sha256: str | None
    payload_len: int
    truncated: bool
    redacted: bool
    edited_payload: str | None
    edited_payload_base64: str | None
    attempts: int
    policy: str
    policy_sha256: str
    decision: str | None
    reason: str | None
    fault: str | None
    status: str
    replays: int
    note: str | None
    updated: datetime | None
    next_attempt: datetime | None
    behind: str | None
    partition: int | None
    key: str | None
    key_base64: str | None
    headers: list[dict[str, str | None]]
    encoded_base64: str | None
    fingerprint: str
    repair: dict[str, Any] | None

    def __init__(self, row: _native.Row) -> None:
        self._row = row

    def record(self) -> Any:
        """The record to try again: bytes, text, or what its JSON holds, with any correction."""
        payload = self._row.replay_payload()
        if payload is None:
            raise Error(f"row {self.id} does not hold a whole record; see its `payload`")
        try:
            return decode(payload, self._row.whole_payload(), self.attributes)
        except (ValueError, RecursionError) as cause:
            raise Error(f"the record of row {self.id} cannot be read back") from cause

    def as_dict(self) -> dict[str, Any]:
        """Every field, by its name in JSON."""
        return {name: self._row.field(name) for name in _FIELDS}

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            return self._row.field("class" if name == "class_" else name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *Row.__annotations__]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Row) and self.as_dict() == other.as_dict()

    def __hash__(self) -> int:
        return hash(self.id)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._row.to_bytes(),)

    def __repr__(self) -> str:
        # It may reach a log, so it holds nothing of the record.
        return f"<remand.Row {self.id} {self.table!r} {self.code!r} {self.status}>"


def _restore(saved: bytes) -> Row:
    return Row(_native.Row.from_bytes(saved))


def read(rows: _native.Rows) -> Iterator[Row]:
    while page := rows.page():
        yield from map(Row, page)


class Rows:
    """The rows that match a filter, oldest first. Each use reads them anew, as they are needed.

    Iterate over it, or give it to anything that takes an Arrow stream, such as `polars.DataFrame`.
    """

    def __init__(self, store: Path, conditions: Filter) -> None:
        self._store = store
        self._conditions = for_native(conditions)
        # A wrong condition is refused where it was written.
        self._start()

    def __iter__(self) -> Iterator[Row]:
        return read(self._start())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._start().arrow_stream()

    def _start(self) -> _native.Rows:
        return _native.Rows(self._store, self._conditions)
