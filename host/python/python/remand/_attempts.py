"""One record's attempts, and what can become of each."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from remand import _native

R = TypeVar("R")


class Attempts(Generic[R]):
    """One record's attempts so far. Keep it for as long as the record is retried.

    `record` is what to try next: the original, or a copy with the policy's edits. A row keeps the
    original, and says that it came from `line` of `source`.
    """

    __slots__ = ("_attributes", "_is_edited", "_native", "_origin", "_payload", "record")

    def __init__(self, record: R, *, source: str = "", line: int | None = None) -> None:
        self.record = record
        self._origin = (source, line)
        self._is_edited = False
        self._attributes: list[tuple[str, str]] = []
        # These are made at the first failure.
        self._payload: bytes | None = None
        self._native: _native.Attempts | None = None


def of_no_record() -> Attempts[Any]:
    """For the failure of a whole batch, which can only be retried or escalated."""
    attempts = Attempts(None)
    attempts._native = _native.Attempts(False)
    return attempts


@dataclass(frozen=True, slots=True)
class Dropped:
    """The record was counted and forgotten."""


@dataclass(frozen=True, slots=True)
class Recorded:
    """The record is in the row with this id, which is durable after the next `sync`."""

    row: str


@dataclass(frozen=True, slots=True)
class Retry:
    """Wait `after` seconds, and try the attempts' `record`."""

    after: float


Outcome = Dropped | Recorded | Retry
