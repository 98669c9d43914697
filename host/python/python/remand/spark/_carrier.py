"""The one frame in which a task's results, rows and counts all come back.

It has the columns of the user's schema, and two more. A result has null in both.
"""

from pyspark.sql import Column
from pyspark.sql import functions as sql

from remand import _native

KIND = "__remand_kind"
TEXT = "__remand_text"

# A row's text is a line of JSON, and then `t` and its payload, or `b` and that in base64. Spark's
# JSON parser would give up at a payload of 20 million characters.
ROW = 1
# The same, and the JSON also has `escalation` and `escalation_kind`.
ESCALATION = 2
# The last of each task. Its text is a JSON array in the order of `Counts`.
COUNTS = 3

FIELDS = [name for name, _ in _native.fields()]
_SCHEMA = ", ".join(f"`{name}` {kind}" for name, kind in _native.fields())


def json_line() -> Column:
    return sql.substring_index(TEXT, "\n", 1)


def row() -> Column:
    """A struct of a row's fields."""
    start = sql.length(json_line()) + 2
    form, payload = sql.substr(TEXT, start, sql.lit(1)), sql.substr(TEXT, start + 1)
    fields = sql.from_json(json_line(), _SCHEMA).withField(
        "payload", sql.when(form == "t", payload)
    )
    return fields.withField("payload_base64", sql.when(form == "b", payload))
