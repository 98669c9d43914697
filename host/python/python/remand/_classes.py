"""Whose fault an exception is. Other packages' types are known by name, as none is imported."""

import errno
from functools import lru_cache

from remand._exceptions import Error, Failure
from remand._native import sqlstate_class

_OUTAGES = {
    *("TimeoutError", "ConnectionError", "gaierror", "herror"),
    # A peer that hung up in mid-answer.
    *("IncompleteRead", "IncompleteReadError", "SSLEOFError", "RemoteProtocolError"),
    # requests, httpx and aiohttp.
    *("Timeout", "TimeoutException", "NetworkError", "ClientConnectionError"),
    # Any database driver, by PEP 249.
    *("OperationalError", "InterfaceError"),
}
_UNREACHABLE = {
    *(errno.ENETDOWN, errno.ENETUNREACH, errno.ENETRESET, errno.ENOTCONN),
    *(errno.EHOSTDOWN, errno.EHOSTUNREACH),
}


def class_of(chain: list[BaseException]) -> str:
    """That of the first exception that has one. A wrapper must not hide an outage."""
    is_cause = True
    for place, error in enumerate(chain):
        is_cause = is_cause and (place == 0 or chain[place - 1].__cause__ is error)
        found = _own_class(error)
        # An ImportError that was caught, and worked around, has not caused what came after.
        if found == "transient" or (found is not None and is_cause):
            return found
        if found is not None and sqlstate_of(error):
            return found
    return "data"


def sqlstate_of(error: BaseException) -> str | None:
    sqlstate = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    return sqlstate if isinstance(sqlstate, str) else None


def _own_class(error: BaseException) -> str | None:
    if isinstance(error, Failure):
        return error.class_
    if isinstance(error, BaseExceptionGroup):
        classes = {_own_class(inner) for inner in error.exceptions}
        return next((worst for worst in ("fatal", "transient") if worst in classes), None)
    if sqlstate := sqlstate_of(error):
        return sqlstate_class(sqlstate)
    if isinstance(error, OSError) and error.errno in _UNREACHABLE:
        return "transient"
    # SQLAlchemy's has the name of the driver's error, which knows more.
    wrapped = getattr(error, "orig", None)
    kind: type = type(error)
    return None if isinstance(wrapped, Exception) else _class_of_type(kind)


@lru_cache(maxsize=1024)
def _class_of_type(kind: type) -> str | None:
    if issubclass(kind, MemoryError | ImportError | Error):
        return "fatal"
    return "transient" if any(base.__name__ in _OUTAGES for base in kind.__mro__) else None
