"""Open rows, through a function."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from remand import _native
from remand._attempts import Attempts
from remand._describe import OF_FAILURE
from remand._exceptions import Error
from remand._functions import require_done
from remand._rows import Row
from remand._step import LEFT_OUT, REPLAYING, Step

# After a kill, the records of this many seconds are sent again.
_COMMIT_EVERY = 0.25


@dataclass(frozen=True, slots=True)
class Replayed:
    """What became of a replay's rows. Those without a whole record are skipped."""

    resolved: int
    failed: int
    skipped: int


@dataclass(frozen=True, slots=True)
class _RowsDesk:
    replay: _native.Replay
    row: _native.Row

    def handle(self, attempts: _native.Attempts, what: Any, whose: Any) -> Any:
        return self.replay.handle(self.row, attempts, what, whose)

    def succeeded(self, attempts: _native.Attempts) -> None:
        """`_send` says so, for a record without edits too."""


def replay(
    running: _native.Replay, rows: Iterable[Row], function: Callable[[Any], object], step: Step
) -> Replayed:
    resolved = failed = skipped = 0
    committed, replaying = time.monotonic(), REPLAYING.set(step.desk)
    try:
        for row in rows:
            try:
                record = row.record()
            except Error:
                skipped += 1
                continue
            went_through = _send(running, row, record, function, step)
            resolved, failed = resolved + went_through, failed + (not went_through)
            if time.monotonic() - committed > _COMMIT_EVERY:
                running.commit()
                committed = time.monotonic()
    finally:
        REPLAYING.reset(replaying)
        running.finish()
    return Replayed(resolved, failed, skipped)


def _send(
    running: _native.Replay, row: Row, record: object, function: Callable[[Any], object], step: Step
) -> bool:
    try:
        require_done(function(record))
    except Exception as caught:
        error = caught
    else:
        running.succeeded(row._row, None)
        return True
    attempts = Attempts(record)
    attempts._payload = row._row.replay_payload()
    attempts._attributes = [it for it in row.attributes.items() if it[0] not in OF_FAILURE]
    step = replace(step, desk=_RowsDesk(running, row._row))
    if step.recover(function, attempts, error) is LEFT_OUT:
        return False
    running.succeeded(row._row, attempts._native)
    return True
