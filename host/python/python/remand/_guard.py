"""The decorator."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from remand._attempts import Attempts
from remand._functions import GUARDED, is_async, name_of, require_function
from remand._step import LEFT_OUT, Step


def guard(
    function: Callable[..., Any], step: Step, count: Callable[[int], None], parameter: str | None
) -> Callable[..., Any]:
    require_function(function)
    signature = inspect.signature(function)
    name = _record_parameter(function, signature, parameter)

    def second_try(args: Any, kwargs: Any) -> tuple[Callable[[Any], Any], Attempts[Any]]:
        # A call with the wrong arguments is no record's failure, and raises TypeError here.
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()

        def with_record(record: object) -> Any:
            call.arguments[name] = record
            return function(*call.args, **call.kwargs)

        return with_record, Attempts(call.arguments[name])

    def guarded(*args: Any, **kwargs: Any) -> Any:
        count(1)
        try:
            return function(*args, **kwargs)
        except Exception as caught:
            error = caught
        result = step.recover(*second_try(args, kwargs), error)
        return None if result is LEFT_OUT else result

    async def guarded_async(*args: Any, **kwargs: Any) -> Any:
        count(1)
        try:
            return await function(*args, **kwargs)
        except Exception as caught:
            error = caught
        result = await step.recover_async(*second_try(args, kwargs), error)
        return None if result is LEFT_OUT else result

    wrapper = wraps(function)(guarded_async if is_async(function) else guarded)
    setattr(wrapper, GUARDED, function)
    return wrapper


def _record_parameter(function: object, signature: inspect.Signature, named: str | None) -> str:
    for name, parameter in signature.parameters.items():
        is_one_value = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if is_one_value and (name == named if named else name not in ("self", "cls")):
            return name
    raise TypeError(f"{name_of(function)} has no parameter {named or 'for the record'}")
