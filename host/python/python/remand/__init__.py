"""Hands each record that fails to a policy, which drops, retries, records or escalates it."""

from remand._attempts import Attempts, Dropped, Outcome, Recorded, Retry
from remand._batch import Written
from remand._engine import Engine, errors
from remand._exceptions import ConfigError, Error, Escalated, Failure, NotForwarded, StoreError
from remand._native import VERSION as __version__
from remand._replay import Replayed
from remand._rows import Row, Rows
from remand._table import Counts, Table

__all__ = [
    "Attempts",
    "ConfigError",
    "Counts",
    "Dropped",
    "Engine",
    "Error",
    "Escalated",
    "Failure",
    "NotForwarded",
    "Outcome",
    "Recorded",
    "Replayed",
    "Retry",
    "Row",
    "Rows",
    "StoreError",
    "Table",
    "Written",
    "__version__",
    "errors",
]
