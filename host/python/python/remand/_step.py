"""One step of a job under a policy: every loop of this package settles its failures here."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from remand import _native
from remand._attempts import Attempts, Dropped, Outcome, Recorded, Retry
from remand._describe import Described, describe
from remand._edits import accepts_edits, edited
from remand._exceptions import Error, Escalated, Failure
from remand._records import encode

R = TypeVar("R")
T = TypeVar("T")

Describe = Callable[[Exception], Failure | None]

# What a record gives that was dropped or recorded. None may be a function's own answer.
LEFT_OUT: Any = object()


class Desk(Protocol):
    """Where failures are decided and rows kept: a table, a replay, or a Spark task."""

    def handle(self, attempts: _native.Attempts, what: Any, whose: Any, /) -> Any: ...
    def succeeded(self, attempts: _native.Attempts, /) -> None: ...


# The table whose replay is calling a function, in which a guard must not make a second row.
REPLAYING: ContextVar[Desk | None] = ContextVar("replaying", default=None)


@dataclass(frozen=True, slots=True)
class Step:
    desk: Desk
    closed: threading.Event
    user_describe: Describe | None
    job: str
    operator: str
    stage: str
    # An engine closes when nothing refers to it.
    owner: object = None

    def describe(self, error: Exception, record: object) -> Described:
        if isinstance(error, Error):
            raise error
        if not isinstance(error, Exception):
            raise error if isinstance(error, BaseException) else TypeError("expected an exception")
        worded = self.user_describe(error) if self.user_describe else None
        if worded is not None and not isinstance(worded, Failure):
            raise Error(f"describe returned a {type(worded).__name__}; expected a Failure or None")
        return describe(error, record, worded)

    def handle(
        self, error: Exception, attempts: Attempts[Any], described: Described | None = None
    ) -> Outcome:
        class_, code, message, columns, attributes, _ = described or self.describe(
            error, attempts.record
        )
        if attempts._native is None:
            if attempts._payload is None:
                attempts._payload, attempts._attributes = encode(attempts.record)
            attempts._native = _native.Attempts(accepts_edits(attempts.record))
        what = (class_, code, message, columns, attempts._attributes + attributes)
        whose = (attempts._payload, *attempts._origin, self.job, self.operator, self.stage)
        try:
            answer = self.desk.handle(attempts._native, what, whose)
        except Escalated as escalated:
            raise escalated from error
        if not isinstance(answer, tuple):
            return Dropped() if answer is None else Recorded(answer)
        after, edits = answer
        for field, text in edits:
            attempts.record, attempts._is_edited = edited(attempts.record, field, text), True
        return Retry(after)

    def succeeded(self, attempts: Attempts[Any]) -> None:
        if attempts._is_edited and attempts._native is not None:
            self.desk.succeeded(attempts._native)

    def back_off(self, retry: Retry) -> None:
        if retry.after and self.closed.wait(retry.after):
            raise Error("the engine was closed during a backoff; the record was not settled")

    def recover(self, function: Callable[[R], T], attempts: Attempts[R], error: Exception) -> T:
        """Goes on from a first failure, to the function's answer or to `LEFT_OUT`.

        Call it outside the `except` block, or each later exception would have this one as a cause.
        """
        while isinstance(outcome := self.handle(error, attempts), Retry):
            # Its traceback would keep this frame, and so the engine, until a collection.
            del error
            self.back_off(outcome)
            try:
                result = function(attempts.record)
            except Exception as again:
                error = again
            else:
                self.succeeded(attempts)
                return result
        del error
        return LEFT_OUT  # type: ignore[no-any-return]

    async def recover_async(
        self, function: Callable[[R], Awaitable[T]], attempts: Attempts[R], error: Exception
    ) -> T:
        while isinstance(outcome := self.handle(error, attempts), Retry):
            del error
            await asyncio.sleep(outcome.after)
            try:
                result = await function(attempts.record)
            except Exception as again:
                error = again
            else:
                self.succeeded(attempts)
                return result
        del error
        return LEFT_OUT  # type: ignore[no-any-return]
