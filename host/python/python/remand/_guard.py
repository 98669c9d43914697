"""The decorator."""

import inspect
import sys
from collections.abc import Awaitable, Callable
from functools import wraps
from traceback import walk_tb
from types import CoroutineType
from typing import Any

from remand._attempts import Attempts
from remand._functions import GUARDED, is_async, name_of, require_function
from remand._step import LEFT_OUT, REPLAYING, Step


def guard(
    function: Callable[..., Any], step: Step, count: Callable[[int], None], parameter: str | None
) -> Callable[..., Any]:
    require_function(function)
    signature = inspect.signature(function)
    place, name = _record_parameter(function, signature, parameter)

    def again(
        error: Exception, args: Any, kwargs: Any
    ) -> tuple[Callable[[Any], Any], Attempts[Any]]:
        if REPLAYING.get() is step.desk:
            raise error
        if isinstance(error, TypeError) and not _has_entered(error):
            # A call with the wrong arguments is no record's failure, and this raises for it.
            signature.bind(*args, **kwargs)
        if name in kwargs:
            return lambda it: function(*args, **{**kwargs, name: it}), Attempts(kwargs[name])
        if place < len(args):
            return lambda it: function(*args[:place], it, *args[place + 1 :], **kwargs), Attempts(
                args[place]
            )
        raise TypeError(f"{name_of(function)} was given no record as `{name}`") from error

    def guarded(*args: Any, **kwargs: Any) -> Any:
        count(1)
        try:
            result = function(*args, **kwargs)
        except Exception as caught:
            error = caught
        else:
            # A plain decorator may hide an async function.
            return finish(lambda: result, args, kwargs) if type(result) is CoroutineType else result
        try:
            result = step.recover(*again(error, args, kwargs), error)
        finally:
            del error
        return None if result is LEFT_OUT else result

    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        count(1)
        return await finish(lambda: function(*args, **kwargs), args, kwargs)

    async def finish(first: Callable[[], Awaitable[Any]], args: Any, kwargs: Any) -> Any:
        try:
            return await first()
        except Exception as caught:
            error = caught
        try:
            result = await step.recover_async(*again(error, args, kwargs), error)
        finally:
            del error
        return None if result is LEFT_OUT else result

    wrapper = wraps(function)(guarded_async if is_async(function) else guarded)
    setattr(wrapper, GUARDED, function)
    return wrapper


def _record_parameter(
    function: object, signature: inspect.Signature, named: str | None
) -> tuple[int, str]:
    """Its place among the arguments, and its name."""
    for place, (name, parameter) in enumerate(signature.parameters.items()):
        is_one_value = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if is_one_value and (name == named if named else name not in ("self", "cls")):
            return (sys.maxsize if parameter.kind == parameter.KEYWORD_ONLY else place), name
    raise TypeError(f"{name_of(function)} has no parameter {named or 'for the record'}")


def _has_entered(error: Exception) -> bool:
    return any(frame.f_code.co_filename != __file__ for frame, _ in walk_tb(error.__traceback__))
