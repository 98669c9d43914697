"""From a frame of failures to the error table."""

from collections.abc import Iterable
from itertools import islice

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from remand import _config, _native
from remand.spark._carrier import FIELDS

# The driver holds about this much of the rows at once.
_PART_BYTES = 32 << 20
_PAGE_ROWS = 1024


def save(failed: DataFrame, config: _config.Config = "remand.toml") -> int:
    """Writes failures to the config's error table on the driver, and returns how many were new.

    With `[store.forward]` they go on to the fleet's table, or else it raises `NotForwarded`.
    """
    if missing := [name for name in FIELDS if name not in failed.columns]:
        raise ValueError(f"this is not a frame of failures, as it lacks the column {missing[0]!r}")
    return save_frame(failed, _config.load(config))


def save_frame(failed: DataFrame, config: _native.Config) -> int:
    rows = failed.select(sql.to_json(sql.struct(*FIELDS)).alias("row"))
    size = rows.select(sql.sum(sql.octet_length("row"))).collect()[0][0]
    if size is None:
        return 0
    found = (row[0] for row in rows.coalesce(size // _PART_BYTES + 1).toLocalIterator())
    return save_rows(iter(lambda: list(islice(found, _PAGE_ROWS)), []), config)[0]


def save_rows(pages: Iterable[list[str]], config: _native.Config) -> tuple[int, str | None]:
    """Returns how many rows were new, and the id that the last one has in the store."""
    engine = _native.Engine(config, stores_only=True)
    try:
        return _native.save_rows(engine, pages)
    finally:
        engine.close()
