"""What runs on the driver to send a job out."""

from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import ByteType, StringType, StructField, StructType

from remand import _config, _native
from remand._exceptions import Error
from remand._functions import plain
from remand._step import Describe
from remand.spark._carrier import KIND, TEXT
from remand.spark._mapped import Mapped
from remand.spark._runs import name_run
from remand.spark._task import Job, compiled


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
    operator, source, may_have_run = name_run(frame.sparkSession, table, function, run)
    if may_have_run:
        _native.dismiss_escalations(loaded.store_path(), table, source)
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
        source=source,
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
