"""What runs on an executor. It writes no file, and all that it has to say is in its output."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import pyarrow as pa

from remand import _native
from remand._attempts import Attempts, Retry
from remand._exceptions import Escalated, Failure
from remand._records import encode
from remand._step import LEFT_OUT, Describe, Step
from remand.spark._arrow import Output, Record, records_of
from remand.spark._carrier import COUNTS, ESCALATION, ROW

# Spark uses a worker again, and compiling takes longer than a small task.
compiled = lru_cache(maxsize=8)(_native.Parcel)


@dataclass(frozen=True)
class Job:
    """It is pickled into each task."""

    table: str
    keys: str
    module: tuple[str, bytes] | None
    function: Callable[[Record], Any]
    describe: Describe | None
    schema: pa.Schema
    corrupt_column: str | None
    name: str
    operator: str
    source: str

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parcel = compiled(self.table, self.keys, self.module, True)
        task = _native.Task(parcel, self.operator, self.source)
        step = Step(task, threading.Event(), self.describe, self.name, self.operator, "function")
        output = Output(self.schema)
        try:
            for batch in batches:
                task.count(batch.num_rows)
                yield self._results(batch, step, output)
                if rows := task.take_rows():
                    yield output.notes(ROW, rows)
        except Escalated as escalated:
            # To raise would have Spark try the task again, and throw its row away.
            rows = task.take_rows()
            line, _, payload = (rows.pop() if rows else "{}").partition("\n")
            if (row := json.loads(line)).get("id") != escalated.row:
                raise
            # The driver stores the row under another id.
            message = str(escalated).removesuffix(f" (error row {escalated.row})")
            row.update(sequence=0, escalation=message, escalation_kind=escalated.kind)
            yield output.notes(ROW, rows)
            yield output.notes(ESCALATION, [f"{json.dumps(row)}\n{payload}"])
        yield output.notes(COUNTS, [json.dumps(task.counts())])

    def _results(self, batch: pa.RecordBatch, step: Step, output: Output) -> pa.RecordBatch:
        function = self.function

        def checked(record: Record) -> Any:
            result = function(record.copy())
            output.results([result])
            return result

        records, results, left_out = self._readable(batch, step), list[Any](), set[int]()
        for record in records:
            try:
                # The function may change its dict, and a row must keep the original.
                results.append(function(record.copy()))
                continue
            except Exception as caught:
                error = caught
            results.append(step.recover(checked, Attempts(record), error))
            if results[-1] is LEFT_OUT:
                left_out.add(len(results) - 1)
        records, results = _without(records, left_out), _without(results, left_out)
        with suppress(Failure):
            return output.results(results)
        for place, misfit in list(output.misfits(results)):
            results[place] = step.recover(checked, Attempts(records[place]), misfit)
        return output.results([result for result in results if result is not LEFT_OUT])

    def _readable(self, batch: pa.RecordBatch, step: Step) -> list[Record]:
        """Settles the records that cannot be given to the function, and returns the rest."""
        if self.corrupt_column is not None:
            texts, batch = batch[self.corrupt_column], batch.drop_columns(self.corrupt_column)
            if texts.null_count < len(texts):
                for text in texts.drop_null():
                    line = text.as_buffer().to_pybytes().decode(errors="surrogateescape")
                    _give_up(step, line, Failure("spark.corrupt", "Spark's reader set it aside"))
                batch = batch.filter(texts.is_null())
        records, failures = records_of(batch)
        for place, failure in failures.items():
            _give_up(step, records[place], failure)
        return _without(records, failures.keys())


def _give_up(step: Step, record: object, failure: Failure) -> None:
    """No edit could get this record through, and each retry fails in the same way."""
    attempts = Attempts(record)
    attempts._payload, attempts._attributes = encode(record)
    attempts._native = _native.Attempts(False)
    step = replace(step, stage="parse")
    while isinstance(outcome := step.handle(failure, attempts), Retry):
        step.back_off(outcome)


def _without(items: list[Any], places: Set[int]) -> list[Any]:
    return [item for place, item in enumerate(items) if place not in places] if places else items
