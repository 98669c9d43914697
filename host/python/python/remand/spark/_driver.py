"""What runs on the driver: it sends the job out, and judges what comes back."""

import json
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import ByteType, StringType, StructField, StructType

from remand import _config, _native
from remand._exceptions import Error, Escalated
from remand._functions import name_of, plain
from remand._step import Describe
from remand._table import Counts
from remand.spark._carrier import COUNTS, ESCALATION, KIND, ROW, TEXT
from remand.spark._save import save_frame, save_rows
from remand.spark._task import Job, compiled

# Starts the message of an action that met an escalation.
_STOPPED = "Remand stopped partition "
# Of a job that is over its budget, so many rows are kept.
_OVER_BUDGET_ROWS = 10_000
_ROW_SCHEMA = ", ".join(f"`{name}` {kind}" for name, kind in _native.fields())


class Mapped:
    """The two frames of `map`. It unpacks as `good, failed`.

    As a context manager, it frees their cache at the end.
    """

    def __init__(self, carrier: DataFrame, config: _native.Config) -> None:
        self._carrier = carrier
        self._config = config
        kind, text = sql.col(KIND), sql.col(TEXT)
        self.good = carrier.where(self._or_stop(kind.isNull())).drop(KIND, TEXT)
        row = sql.when(kind == ROW, text).otherwise(sql.get_json_object(text, "$.row"))
        rows = carrier.where(kind.isin(ROW, ESCALATION))
        self.failed = rows.select(sql.from_json(row, _ROW_SCHEMA).alias("row")).select("row.*")
        self._counts: Counts | None = None

    def counts(self) -> Counts:
        """The whole job's. If any task has escalated, this keeps its row and raises `Escalated`."""
        if self._counts is None:
            of_tasks = self._carrier.where(self._or_stop(sql.col(KIND) == COUNTS)).select(TEXT)
            try:
                tallies = [json.loads(row[0]) for row in of_tasks.collect()]
            except Exception as error:
                self._raise_escalation(error)
                raise
            self._counts = Counts(*[sum(counts) for counts in zip([0] * 6, *tallies, strict=True)])
        return self._counts

    def unpersist(self) -> None:
        """Frees the cache. A later action would run the function again."""
        self._carrier.unpersist()

    def __iter__(self) -> Iterator[DataFrame]:
        return iter((self.good, self.failed))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if isinstance(error, Exception):
                self._raise_escalation(error)
        finally:
            self.unpersist()

    @staticmethod
    def _or_stop(wanted: Column) -> Column:
        # Spark moves no other filter past one that asks for the partition, so none can hide this.
        place = sql.spark_partition_id().cast("string")
        cause = sql.get_json_object(TEXT, "$.message")
        message = sql.concat(sql.lit(_STOPPED), place, sql.lit(": "), cause)
        return sql.when(sql.col(KIND) == ESCALATION, sql.raise_error(message)).otherwise(wanted)

    def _raise_escalation(self, error: Exception) -> None:
        """The row is not in the error's text, which Spark writes to its logs."""
        if _STOPPED not in str(error):
            return
        for (text,) in self._carrier.where(sql.col(KIND) == ESCALATION).select(TEXT).take(1):
            note = json.loads(text)
            row = json.loads(note["row"])
            escalated = Escalated(note["message"], note["kind"], None)
            try:
                _, kept = save_rows([[note["row"]]], self._config)
                escalated = Escalated(f"{note['message']} (error row {kept})", note["kind"], kept)
            except Error as unsaved:
                escalated.add_note(str(unsaved))
            escalated.add_note(f"The failure: {row['message']}")
            if "raised_at" in row["attributes"]:
                escalated.add_note(f"Raised at {row['attributes']['raised_at']}")
            raise escalated from None

    def _check(self, table: str, parcel: _native.Parcel) -> None:
        counts = self.counts()
        if passed := parcel.over_budget(counts.dropped + counts.recorded, counts.records):
            escalated = Escalated(f"table `{table}` is {passed}", "over_budget", None)
            try:
                save_frame(self.failed.limit(_OVER_BUDGET_ROWS), self._config)
            except Error as unsaved:
                escalated.add_note(str(unsaved))
            raise escalated


def map(
    frame: DataFrame,
    function: Callable[[dict[str, Any]], Mapping[str, Any]],
    schema: StructType | str,
    *,
    table: str,
    config: _config.Config = "remand.toml",
    describe: Describe | None = None,
    run: str | None = None,
    corrupt_column: str = "_corrupt_record",
    lazy: bool = False,
    storage: StorageLevel = StorageLevel.MEMORY_AND_DISK_DESER,
) -> Mapped:
    """Calls `function` with each row of `frame` as a dict, under the policy of `table`.

    It runs the job now, caches the result at the level `storage`, and raises `Escalated` if a
    failure escalated or the job is over its budget. With `lazy`, the first action runs it.

    `save` stores a failure once for each `run`, which is by default this call, or in
    `foreachBatch` the micro-batch. A row with text in `corrupt_column` goes to the policy as it is.
    """
    if frame.isStreaming:
        raise Error("this frame is a stream; call remand.spark.map inside foreachBatch")
    function, loaded = plain(function, "Spark needs a plain function"), _config.load(config)
    keys, module = _native.Parcel.pack(loaded, table)
    parcel = compiled(table, keys, module, False)
    if lazy and parcel.has_budget():
        raise Error(f"table `{table}` has a budget, which needs the whole job run; leave out lazy")

    fields = schema if isinstance(schema, StructType) else StructType.fromDDL(schema)
    if not isinstance(fields, StructType):
        raise TypeError("the schema must name its columns, as in 'id bigint, name string'")
    operator = _operator(function)
    job = Job(
        table=table,
        keys=keys,
        module=module,
        function=function,
        describe=describe,
        schema=_in_arrow(frame.sparkSession, fields),
        corrupt_column=corrupt_column if corrupt_column in frame.columns else None,
        name=frame.sparkSession.conf.get("spark.app.name", "") or "",
        operator=operator,
        source=_source(frame.sparkSession, run, operator),
    )
    theirs = [StructField(field.name, field.dataType, True, field.metadata) for field in fields]
    carried = StructType([*theirs, StructField(KIND, ByteType()), StructField(TEXT, StringType())])
    mapped = Mapped(frame.mapInArrow(job, carried).persist(storage), loaded)
    if not lazy:
        try:
            mapped._check(table, parcel)
        except BaseException:
            mapped.unpersist()
            raise
    return mapped


def _in_arrow(spark: SparkSession, fields: StructType) -> pa.Schema:
    """Spark's own function for this is private, and differs between its versions."""
    nothing = spark.range(0).select([sql.lit(None).cast(field.dataType) for field in fields])
    types = nothing.toArrow().schema.types
    return pa.schema([(it.name, kind, it.nullable) for it, kind in zip(fields, types, strict=True)])


def _operator(function: Callable[..., Any]) -> str:
    """It tells two steps of one run apart."""
    name = name_of(function)
    if name.endswith("<lambda>") and hasattr(function, "__code__"):
        name += f":{function.__code__.co_firstlineno}"
    return name.encode()[-256:].decode(errors="ignore")


def _source(spark: SparkSession, run: str | None, operator: str) -> str:
    """The name of the run. The native `save_rows` reads that of a micro-batch."""
    if run is None:
        # Spark Connect has no context.
        with suppress(PySparkException):
            query = spark.sparkContext.getLocalProperty("sql.streaming.queryId")
            batch = spark.sparkContext.getLocalProperty("streaming.sql.batchId")
            if query and batch:
                return f"spark-stream/{query}/{operator}/{batch}"
    elif not 1 <= len(run) <= 256:
        raise ValueError("run takes 1 to 256 characters")
    return f"spark/{run or uuid.uuid4()}/{operator}"
