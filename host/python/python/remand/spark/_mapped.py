"""What comes back from a job, and the driver's verdict on it."""

import json
from collections.abc import Iterator
from types import TracebackType
from typing import Self

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from remand import _native
from remand._exceptions import Error, Escalated
from remand._table import Counts
from remand.spark._carrier import COUNTS, ESCALATION, KIND, ROW, TEXT, json_line, row
from remand.spark._save import save_frame, save_rows

# Starts the message of an action that met an escalation.
_STOPPED = "Remand stopped partition "
_CHANGED = (
    "Remand: Spark has run the function again, and other records failed; save the failures before "
    "you write to a table or a path that the job reads"
)
# Of a job that is over its budget, so many rows are kept.
_OVER_BUDGET_ROWS = 10_000


class Mapped:
    """The two frames of `map`. It unpacks as `good, failed`.

    As a context manager, it frees their cache at the end.
    """

    def __init__(self, carrier: DataFrame, config: _native.Config) -> None:
        self._carrier = carrier
        self._config = config
        self._counts: Counts | None = None

    @property
    def good(self) -> DataFrame:
        """What the function returned."""
        return self._carrier.where(self._or_stop(sql.col(KIND).isNull())).drop(KIND, TEXT)

    @property
    def failed(self) -> DataFrame:
        """The rows for the error table."""
        rows = self._carrier.where(sql.col(KIND).isin(ROW, ESCALATION)).select(TEXT)
        if self._counts is not None:
            # Spark drops a cache when its input is written to. This adds no row, but may fail.
            expected = self._counts.recorded + self._counts.repaired
            count = rows.agg(sql.count("*").alias("rows"))
            check = sql.when(sql.col("rows") != expected, sql.raise_error(_CHANGED)).otherwise(
                False
            )
            rows = rows.union(count.where(check).select(sql.lit("")))
        return rows.select(row().alias("row")).select("row.*")

    def counts(self) -> Counts:
        """The whole job's. If any task has escalated, this keeps its row and raises `Escalated`."""
        if self._counts is None:
            of_tasks = self._carrier.where(self._or_stop(sql.col(KIND) == COUNTS)).select(TEXT)
            try:
                tallies = [json.loads(text) for (text,) in of_tasks.collect()]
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
        cause = sql.get_json_object(json_line(), "$.escalation")
        message = sql.concat(sql.lit(_STOPPED), place, sql.lit(": "), cause)
        return sql.when(sql.col(KIND) == ESCALATION, sql.raise_error(message)).otherwise(wanted)

    def _raise_escalation(self, error: Exception) -> None:
        """The row is not in the error's text, which Spark writes to its logs."""
        if _STOPPED not in str(error):
            return
        found = self._carrier.where(sql.col(KIND) == ESCALATION).select(
            json_line(), sql.to_json(row())
        )
        for line, whole in found.take(1):
            note, unsaved, kept = json.loads(line), list[str](), None
            try:
                _, kept = save_rows([[whole]], self._config)
            except Error as cause:
                unsaved.append(str(cause))
            message = note["escalation"] + (f" (error row {kept})" if kept else "")
            escalated = Escalated(message, note["escalation_kind"], kept)
            places = [
                f"Raised at {place}"
                for key, place in note["attributes"].items()
                if key == "raised_at"
            ]
            for text in [f"The failure: {note['message']}", *places, *unsaved]:
                escalated.add_note(text)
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
