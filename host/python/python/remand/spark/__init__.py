"""A function over a Spark DataFrame, under a table's policy."""

from remand.spark._driver import map
from remand.spark._mapped import Mapped
from remand.spark._save import save

__all__ = ["Mapped", "map", "save"]
