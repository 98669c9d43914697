"""A batch on its way into a sink that takes all of a write or none of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from remand._attempts import Attempts, Retry, of_no_record
from remand._native import BatchSearch
from remand._step import Step

R = TypeVar("R")


@dataclass(frozen=True, slots=True)
class Written:
    """How many records of a batch were written, and the places of those dropped or recorded."""

    written: int
    left_out: list[int]


class Batch(Generic[R]):
    """Says what to write next, and settles what fails. Its caller writes, and waits."""

    def __init__(self, step: Step, records: Iterable[R]) -> None:
        self.records = list(records)
        self._step = step
        self._search = BatchSearch(len(self.records))
        self._left_out: list[int] = []
        self._start = self._end = 0
        self._of_first: Attempts[Any] | None = None
        self._of_several = of_no_record()

    def next_write(self) -> list[R]:
        """Empty when each record is written or left out."""
        self._start, self._end = self._search.next_write() or (0, 0)
        return self.records[self._start : self._end]

    def succeeded(self) -> None:
        self._search.succeeded()
        if self._of_first is not None:
            self._step.succeeded(self._of_first)
        self._start_afresh()

    def failed(self, error: Exception) -> Retry:
        try:
            return self._settle(error) or Retry(0)
        except Exception as ending:
            ending.add_note(f"The first {self._start} records of the batch are written or settled.")
            raise

    def report(self) -> Written:
        return Written(len(self.records) - len(self._left_out), self._left_out)

    def _settle(self, error: Exception) -> Retry | None:
        first, is_alone = self._start, self._end - self._start == 1
        described = self._step.describe(error, self.records[first] if is_alone else None)
        if described.class_ == "data":
            place = described.place
            is_named = isinstance(place, int) and 0 <= place < self._end - first
            self._search.failed(first + place if place is not None and is_named else None)
            # A record is blamed only once it has failed by itself, as a sink may miscount.
            if not is_alone:
                return None
        if is_alone:
            attempts = self._of_first = self._of_first or Attempts(self.records[first])
        else:
            attempts = self._of_several
        outcome = self._step.handle(error, attempts, described)
        if isinstance(outcome, Retry):
            if is_alone:
                self.records[first] = attempts.record
            return outcome
        self._search.skip(first)
        self._left_out.append(first)
        self._start_afresh()
        return None

    def _start_afresh(self) -> None:
        self._of_first, self._of_several = None, of_no_record()
