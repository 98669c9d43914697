"""Records out of Arrow and results into it, so that a value which does not fit costs one record."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import pyarrow as pa

from remand._exceptions import Failure
from remand._native import BatchSearch
from remand.spark._carrier import KIND, TEXT
from remand.spark._changes import refuse_changes

Record = dict[str, Any]


def records_of(batch: pa.RecordBatch) -> tuple[list[Record], dict[int, Failure]]:
    """The records, and by their places the failures of those that Python cannot hold."""
    # Asking for dicts makes every column five times as slow.
    has_maps = any("map<" in str(kind) for kind in batch.schema.types)
    try:
        return batch.to_pylist(maps_as_pydicts="strict" if has_maps else None), {}
    except Exception:
        records: list[Record] = [{} for _ in range(batch.num_rows)]
    failures = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        for place, value in enumerate(column):
            try:
                records[place][name] = value.as_py(maps_as_pydicts="strict")
            except Exception as cause:
                records[place][name] = text = _as_text(column.slice(place, 1))
                message = f"{name} cannot be read in Python: {cause}"
                failures[place] = Failure("cast.invalid", message, columns={name: text})
    return records, failures


def _as_text(value: pa.Array) -> str:
    """Such as text that is not UTF-8, or a date past the year 9999."""
    if pa.types.is_string(value.type) or pa.types.is_large_string(value.type):
        return str(value[0].as_buffer().to_pybytes().decode(errors="surrogateescape"))
    return str(value.to_string(skip_new_lines=True))[1:-1]


class Output:
    """Makes the carrier's batches."""

    def __init__(self, schema: pa.Schema) -> None:
        """`schema` says which columns may be null. In the carrier, all may."""
        self._fields = list(schema)
        self._type = pa.struct([field.with_nullable(True) for field in schema])
        self._names = [*schema.names, KIND, TEXT]

    def results(self, results: list[Any]) -> pa.RecordBatch:
        """Raises `Failure` if any of them does not fit."""
        try:
            columns = self._columns(results, self._type, self._fields)
        except Exception as cause:
            raise self._misfit(results, cause) from None
        ours = [pa.nulls(len(results), kind) for kind in (pa.int8(), pa.string())]
        return pa.RecordBatch.from_arrays([*columns, *ours], self._names)

    def misfits(self, results: list[Any]) -> Iterator[tuple[int, Failure]]:
        search = BatchSearch(len(results))
        while (part := search.next_write()) is not None:
            try:
                self.results(results[part[0] : part[1]])
                search.succeeded()
            except Failure as failure:
                if (place := search.failed(None)) is not None:
                    search.skip(place)
                    yield place, failure

    def notes(self, kind: int, texts: list[str]) -> pa.RecordBatch:
        theirs = pa.array([None] * len(texts), self._type).flatten()
        ours = [pa.array([kind] * len(texts), pa.int8()), pa.array(texts, pa.string())]
        return pa.RecordBatch.from_arrays([*theirs, *ours], self._names)

    @staticmethod
    def _columns(results: list[Any], kind: pa.StructType, fields: list[pa.Field]) -> list[pa.Array]:
        if not set(map(type, results)) <= {dict} and not all(
            isinstance(it, dict) for it in results
        ):
            raise TypeError("expected a dict")
        columns: list[pa.Array] = pa.array(results, kind).flatten()
        for field, column in zip(fields, columns, strict=True):
            if column.null_count and not field.nullable:
                raise ValueError("it may not be null")
            refuse_changes(map(dict.get, results, repeat(field.name)), field.type)
        return columns

    def _misfit(self, results: list[Any], cause: Exception) -> Failure:
        result = results[0]
        if len(results) == 1 and not isinstance(result, dict):
            return Failure("spark.schema", f"the function returned {type(result)}, and no dict")
        for field in self._fields if len(results) == 1 else ():
            try:
                self._columns(results, pa.struct([field.with_nullable(True)]), [field])
            except Exception as its_cause:
                message = f"{field.name} does not fit {field.type}: {its_cause}"
                return Failure(
                    "spark.schema", message, columns={field.name: result.get(field.name)}
                )
        return Failure("spark.schema", str(cause))
