"""A clean Spark job on the tests' cluster, beside the same `mapInArrow` without Remand."""

import tempfile
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession

import remand.spark
from cluster import Cluster
from timing import compare, medians

ROWS = 2_000_000
SCHEMA = "id bigint, customer string, amount decimal(10,2)"
RESULT = pa.struct({"id": pa.int64(), "customer": pa.string(), "amount": pa.decimal128(10, 2)})


def parse(order: dict[str, Any]) -> dict[str, Any]:
    customer, amount = order["customer"].strip(), Decimal(order["amount"])
    return {"id": order["id"], "customer": customer, "amount": amount}


def bare(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        results = [parse(order) for order in batch.to_pylist()]
        yield pa.RecordBatch.from_struct_array(pa.array(results, RESULT))


def measure(spark: SparkSession, directory: Path) -> None:
    columns = ["id", "concat(' customer ', id % 1000) customer", "concat(id % 997, '.50') amount"]
    orders = spark.range(0, ROWS, 1, 4).selectExpr(*columns)
    store = {"store": {"path": directory / "errors"}}
    with_budget = {**store, "defaults": {"budget": {"max_ratio": 0.01}}}

    def write(frame: DataFrame, name: str) -> None:
        frame.write.mode("overwrite").parquet(str(directory / name))

    def ours(name: str, config: dict[str, Any], **options: Any) -> None:
        mapped = remand.spark.map(orders, parse, SCHEMA, table="orders", config=config, **options)
        with mapped as (good, failed):
            assert name == "uncached" or remand.spark.save(failed, config) == 0
            write(good, name)

    contenders = {
        "bare": lambda: write(orders.mapInArrow(bare, SCHEMA), "bare"),
        "uncached": lambda: ours("uncached", store, lazy=True, storage=StorageLevel.NONE),
        "lazy": lambda: ours("lazy", store, lazy=True),
        "budget": lambda: ours("budget", with_budget),
    }
    times = medians(contenders, 5)
    totals = [
        spark.read.parquet(str(directory / it)).selectExpr("count(*)", "sum(amount)")
        for it in times
    ]
    assert {tuple(total.collect()[0]) for total in totals} == {
        (ROWS, sum(number % 997 for number in range(ROWS)) + ROWS // 2)
    }
    for name, work in [
        ("uncached", "Spark: 2M clean rows to Parquet, lazily and with no cache"),
        ("lazy", "Spark: the same with the cache, and `save`"),
        ("budget", "Spark: the same with the action that checks a budget"),
    ]:
        compare(work, times[name], "`mapInArrow`", times["bare"])


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        Cluster(Path(scratch), jvm_options="") as cluster,
        cluster.session() as session,
    ):
        measure(session, Path(scratch))
