"""What is asked of a user's function before it is called."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from remand._exceptions import Error

# The attribute in which a guard keeps the function that it guards.
GUARDED = "__remand_guarded__"


def name_of(function: object) -> str:
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__qualname__", type(function).__qualname__))


def is_async(function: object) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def require_function(function: object) -> None:
    """Otherwise each record would be recorded as bad, or fail out of the policy's sight."""
    if not callable(function):
        raise TypeError(f"expected a function first, and not a {type(function).__name__}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{name_of(function)} is a generator, which fails too late; return a list")


def plain(function: Callable[..., Any], instead: str) -> Callable[..., Any]:
    """The function without its guard, which would hide its failures."""
    require_function(function)
    if is_async(function):
        raise TypeError(f"{name_of(function)} is async; {instead}")
    return unguarded(function)


def require_done(result: object) -> None:
    """A lambda may hide an async function, whose work would pass for done."""
    if inspect.iscoroutine(result):
        result.close()
        raise Error("the function returned a coroutine; use `write_async`, or await it yourself")


def unguarded(function: Callable[..., Any]) -> Callable[..., Any]:
    inner: Callable[..., Any] = getattr(function, GUARDED, function)
    # Another decorator may have copied the attribute, and must still run.
    wrapped: object = getattr(function, "__wrapped__", None)
    if wrapped is not inner:
        return function
    return partial(inner, function.__self__) if inspect.ismethod(function) else inner
