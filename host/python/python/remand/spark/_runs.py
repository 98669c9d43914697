"""The name of a run, by which its rows are stored once however often it is made."""

import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from remand._functions import name_of

_MAX_NAME = 256


class Run(NamedTuple):
    operator: str
    # The native `save_rows` reads that of a micro-batch.
    source: str
    may_have_run: bool


@dataclass
class _Stream:
    """A streaming query, since it was last started."""

    start: str | None
    first_batch: str
    batch: str = ""
    # In this batch, by table and operator.
    calls: Counter[tuple[str, str]] = field(default_factory=Counter)


_streams: dict[str, _Stream] = {}


def name_run(spark: SparkSession, table: str, function: Callable[..., Any], run: str | None) -> Run:
    operator = name_of(function)
    if operator.endswith("<lambda>") and hasattr(function, "__code__"):
        operator += f":{function.__code__.co_firstlineno}"
    operator = operator.encode()[-_MAX_NAME:].decode(errors="ignore")
    if run is not None:
        if not 1 <= len(run) <= _MAX_NAME:
            raise ValueError("run takes 1 to 256 characters")
        return Run(operator, f"spark/{run}/{operator}", True)
    # Spark Connect has no context.
    with suppress(PySparkException):
        keys = ("sql.streaming.queryId", "streaming.sql.batchId", "spark.jobGroup.id")
        query, batch, start = map(spark.sparkContext.getLocalProperty, keys)
        if query and batch:
            return _of_micro_batch(query, batch, start, table, operator)
    return Run(operator, f"spark/{uuid.uuid4()}/{operator}", False)


def _of_micro_batch(query: str, batch: str, start: str | None, table: str, operator: str) -> Run:
    stream = _streams.get(query)
    if stream is None or stream.start != start:
        stream = _streams[query] = _Stream(start, batch)
    if stream.batch != batch:
        stream.batch, stream.calls = batch, Counter()
    # Two steps may share a function, and fail on equal records.
    stream.calls[table, operator] += 1
    step = operator if (call := stream.calls[table, operator]) == 1 else f"{operator}#{call}"
    return Run(operator, f"spark-stream/{query}/{step}/{batch}", batch == stream.first_batch)
