"""Whose fault an exception is. Other packages' types are known by name, as none is imported."""

import errno
import sys
from functools import lru_cache

from remand._exceptions import Error, Failure
from remand._native import sqlstate_class

_MAX_CHAIN = 16
_OUTAGES = {
    *("TimeoutError", "ConnectionError", "gaierror", "herror"),
    # A peer that hung up in mid-answer.
    *("IncompleteRead", "IncompleteReadError", "SSLEOFError", "RemoteProtocolError"),
    *("ChunkedEncodingError", "ClientPayloadError"),
    # requests, httpx and aiohttp.
    *("Timeout", "MaxRetryError", "TimeoutException", "NetworkError", "ClientConnectionError"),
    # Any database driver, by PEP 249, and SQLAlchemy.
    *("OperationalError", "InterfaceError", "DisconnectionError"),
}
# SQLAlchemy raises this for every record after a failure that was not rolled back.
_BROKEN = {"PendingRollbackError"}
_ERRNOS = {
    *(errno.ENETDOWN, errno.ENETUNREACH, errno.ENETRESET, errno.ENOTCONN),
    *(errno.EHOSTDOWN, errno.EHOSTUNREACH),
    *(errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE),
}
_HTTP_STATUSES = (408, 429, 502, 503, 504)
# PostgreSQL's row-level security and a trigger's ASSERT refuse one row, whatever their SQLSTATE.
_ROW_ROUTINES = ("ExecWithCheckOptions", "exec_stmt_assert")


def chain_of(error: BaseException) -> list[BaseException]:
    """The exception and its causes, without one that our own caller was already handling."""
    chain, outer = [error], sys.exception()
    while len(chain) < _MAX_CHAIN:
        context = None if chain[-1].__context__ is outer else chain[-1].__context__
        earlier = chain[-1].__cause__ or context
        if earlier is None or any(earlier is link for link in chain):
            break
        chain.append(earlier)
    return chain


def class_of(chain: list[BaseException]) -> str:
    """That of the first exception that has one. A wrapper must not hide an outage."""
    is_cause = True
    for place, error in enumerate(chain):
        is_cause = is_cause and (place == 0 or chain[place - 1].__cause__ is error)
        found = _own_class(error)
        # An ImportError that was caught, and worked around, has not caused what came after.
        if found is not None and (found == "transient" or is_cause or sqlstate_of(error)):
            return found
    return "data"


def sqlstate_of(error: BaseException) -> str | None:
    sqlstate = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    return sqlstate if isinstance(sqlstate, str) else None


def _own_class(error: BaseException) -> str | None:
    if isinstance(error, Failure):
        return error.class_
    if isinstance(error, BaseExceptionGroup):
        # A member may have been raised while the group was handled.
        chains = ([it for it in chain_of(inner) if it is not error] for inner in error.exceptions)
        classes = set(map(class_of, chains))
        return next((worst for worst in ("fatal", "transient") if worst in classes), None)
    if sqlstate := sqlstate_of(error):
        routine = getattr(getattr(error, "diag", None), "source_function", None)
        return "data" if routine in _ROW_ROUTINES else sqlstate_class(sqlstate)
    if (isinstance(error, OSError) and error.errno in _ERRNOS) or _status(error) in _HTTP_STATUSES:
        return "transient"
    # SQLAlchemy's has the name of the driver's error, which knows more.
    wrapped = getattr(error, "orig", None)
    kind: type = type(error)
    return None if isinstance(wrapped, Exception) else _class_of_type(kind)


def _status(error: BaseException) -> int | None:
    status = getattr(getattr(error, "response", None), "status_code", None)
    status = status or getattr(error, "status", None)
    return status if isinstance(status, int) else None


@lru_cache(maxsize=1024)
def _class_of_type(kind: type) -> str | None:
    names = {base.__name__ for base in kind.__mro__}
    if issubclass(kind, MemoryError | ImportError | Error) or names & _BROKEN:
        return "fatal"
    return "transient" if names & _OUTAGES else None
