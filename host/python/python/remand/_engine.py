"""Remand within one process."""

import logging
import threading
import weakref
from types import TracebackType
from typing import NoReturn, Self, Unpack

from remand import _config, _native
from remand._exceptions import NotForwarded
from remand._rows import Filter, Rows
from remand._step import Describe
from remand._table import Table


class Engine:
    """Compiles the config's policies, and opens its error table. Use it in a `with` block.

    `config` is a TOML file, or a dict with the same keys. `job` is written in each row. Processes
    that share a store need a `writer` name each, and by default take the first that is free.
    """

    def __init__(
        self, config: _config.Config = "remand.toml", *, job: str = "", writer: str | None = None
    ) -> None:
        loaded = _config.load(config)
        self._store = loaded.store_path()
        self._job = job
        self._native = _native.Engine(loaded, writer)
        self._closed = threading.Event()
        # This also runs when the engine is collected, and when the interpreter exits.
        self._close = weakref.finalize(self, _close, self._native)

    def table(self, name: str, *, describe: Describe | None = None) -> Table:
        """A table, which need not be in the config.

        `describe` sees each exception first, and may return a `Failure` to stand for it.
        """
        return Table(self, name, describe)

    def errors(self, **filter: Unpack[Filter]) -> Rows:
        """The rows of every writer of the store that meet all of these conditions."""
        return Rows(self._store, filter)

    def sync(self) -> None:
        """Waits until every row so far is durable. Call it before you commit a source's offset."""
        self._native.sync()

    def reload(self) -> None:
        """Reads the config's file and its policies again. After an error the old ones stand."""
        self._native.reload()

    def close(self) -> None:
        """Makes every row durable, ends other threads' backoffs, and lets go of the store."""
        try:
            self._close()
        finally:
            self._closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "an Engine cannot go to another process; send its config, and open one there"
        )


def errors(config: _config.Config = "remand.toml", **filter: Unpack[Filter]) -> Rows:
    """`Engine.errors` for a process that only reads. It loads no policy, and writes no row."""
    return Rows(_config.load(config).store_path(), filter)


def _close(engine: _native.Engine) -> None:
    try:
        engine.close()
    except NotForwarded as unsent:
        logging.getLogger("remand").warning("%s", unsent)
