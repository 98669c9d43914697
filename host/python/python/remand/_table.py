"""A table: the ways to put a function's failures to its policy."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ParamSpec, Protocol, TypeVar, Unpack, overload

from remand import _native
from remand._attempts import Attempts, Outcome
from remand._batch import Batch, Written
from remand._exceptions import Error
from remand._functions import name_of, plain, require_done, require_function, unguarded
from remand._guard import guard
from remand._replay import Replayed, replay
from remand._rows import Conditions, for_native, read
from remand._step import LEFT_OUT, Describe, Step

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

# `map` tells the library of good records once in each round.
_ROUND = tuple(range(1, 129))


@dataclass(frozen=True, slots=True)
class Counts:
    """What a table has seen since its engine opened."""

    records: int
    dropped: int
    recorded: int
    retried: int
    repaired: int
    escalated: int


class Owner(Protocol):
    """What a table needs of its engine, which it keeps open."""

    _native: _native.Engine
    _closed: threading.Event
    _job: str


class Decorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, T]], /
    ) -> Callable[P, Coroutine[Any, Any, T | None]]: ...
    @overload
    def __call__(self, function: Callable[P, T], /) -> Callable[P, T | None]: ...


class Table:
    """One table of an engine. Any number of threads and tasks may use it at once.

    Each call raises `Escalated` when the job should stop.
    """

    def __init__(self, engine: Owner, name: str, describe: Describe | None) -> None:
        self.name = name
        self._engine = engine
        self._describe = describe
        self._native = _native.Table(engine._native, name)
        self._by_hand = self._step("", "function")

    def map(
        self,
        function: Callable[[R], T],
        records: Iterable[R],
        *,
        source: str | os.PathLike[str] | None = None,
        start: int = 1,
    ) -> Iterator[T]:
        """Gives what `function` returns for each record that is not dropped or recorded.

        A row's `source` is by default the name of the file that `records` is, and its `line` is
        the record's place, counted from `start`.
        """
        function = plain(function, "decorate it with the table's `guard`")
        named = getattr(records, "name", None) if source is None else os.fspath(source)
        if start < 0:
            raise ValueError("start must be 0 or more")
        step = self._step(name_of(function), "function")
        return self._map(step, function, iter(records), named if type(named) is str else "", start)

    def _map(
        self, step: Step, function: Callable[[R], T], records: Iterator[R], source: str, start: int
    ) -> Iterator[T]:
        count, counted, place = self._native.count, 0, 0
        count(0)
        try:
            while True:
                # Small numbers cost Python no allocation, which would be a good record's main cost.
                for place, record in zip(_ROUND, records):  # noqa: B905
                    try:
                        result = function(record)
                    except Exception as caught:
                        error = caught
                    else:
                        yield result
                        continue
                    count(place - counted)
                    counted, attempts = (
                        place,
                        Attempts(record, source=source, line=start + place - 1),
                    )
                    result = step.recover(function, attempts, error)
                    del error
                    if result is not LEFT_OUT:
                        yield result
                if place < len(_ROUND):
                    return
                count(place - counted)
                start, counted, place = start + place, 0, 0
        finally:
            # The engine may have closed before this iterator was dropped.
            with suppress(Error):
                count(place - counted)

    @overload
    def guard(
        self, function: Callable[P, Coroutine[Any, Any, T]], /
    ) -> Callable[P, Coroutine[Any, Any, T | None]]: ...
    @overload
    def guard(self, function: Callable[P, T], /) -> Callable[P, T | None]: ...
    @overload
    def guard(self, /, *, record: str) -> Decorator: ...
    def guard(
        self, function: Callable[..., Any] | None = None, /, *, record: str | None = None
    ) -> Any:
        """Decorates a plain or async function, which then returns None for a record left out.

        The record is its first parameter but `self` or `cls`, or the one that `record` names.
        """

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            step = self._step(name_of(function), "function")
            return guard(function, step, self._native.count, record)

        return decorate if function is None else decorate(function)

    def write(self, function: Callable[[list[R]], object], records: Iterable[R]) -> Written:
        """Writes a batch, in its order, so that one bad record costs one record.

        `function` is given parts of it, and must leave nothing behind when it raises.
        """
        function = plain(function, "await the table's `write_async`")
        step = self._step(name_of(function), "sink")
        batch = Batch(step, records)
        self.count_records(len(batch.records))
        while part := batch.next_write():
            try:
                require_done(function(part))
            except Exception as caught:
                error = caught
            else:
                batch.succeeded()
                continue
            step.back_off(batch.failed(error))
            del error
        return batch.report()

    async def write_async(
        self, function: Callable[[list[R]], Awaitable[object]], records: Iterable[R]
    ) -> Written:
        """`write`, for an async function."""
        require_function(function)
        function = unguarded(function)
        batch = Batch(self._step(name_of(function), "sink"), records)
        self.count_records(len(batch.records))
        while part := batch.next_write():
            try:
                if not isinstance(writing := function(part), Awaitable):
                    raise Error(f"{name_of(function)} is not async; use the table's `write`")
                await writing
            except Exception as caught:
                error = caught
            else:
                batch.succeeded()
                continue
            await asyncio.sleep(batch.failed(error).after)
            del error
        return batch.report()

    def handle(self, error: Exception, attempts: Attempts[Any]) -> Outcome:
        """Puts one failure to the policy, for a loop of your own. It does not wait for a retry."""
        return self._by_hand.handle(error, attempts)

    def succeeded(self, attempts: Attempts[Any]) -> None:
        """Ends a record that went through. If the policy had edited it, its original is kept."""
        self._by_hand.succeeded(attempts)

    def count_records(self, records: int = 1) -> None:
        """Counts records of your own loop, good or bad. `budget.max_ratio` divides by them."""
        self._native.count(records)

    def counts(self) -> Counts:
        return Counts(*self._native.counts())

    def replay(
        self, function: Callable[[Any], object], **conditions: Unpack[Conditions]
    ) -> Replayed:
        """Calls `function` with the record of each open row, and resolves the row if it returns.

        A record that fails again goes to the policy, and stays the same row.
        """
        function = plain(function, "wrap it in a function that calls asyncio.run")
        step = self._step(name_of(function), "function")
        running, rows = _native.Replay.start(
            self._engine._native, self.name, for_native(conditions)
        )
        return replay(running, read(rows), function, step)

    def _step(self, operator: str, stage: str) -> Step:
        engine = self._engine
        return Step(
            self._native, engine._closed, self._describe, engine._job, operator, stage, engine
        )

    def __repr__(self) -> str:
        return f"<remand.Table {self.name!r}>"
