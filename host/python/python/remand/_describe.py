"""An exception as the failure that a policy sees."""

from contextlib import suppress
from os.path import dirname
from typing import NamedTuple

from remand._classes import chain_of, class_of
from remand._exceptions import Failure
from remand._libraries import Details, details_of
from remand._text import raw, shown

_PACKAGE = dirname(__file__) + "/"

# The attributes that tell of one failure, rather than of the record.
OF_FAILURE = {"exception", "raised_at", "stack", "sqlstate", "constraint", "pydantic"}


class Described(NamedTuple):
    class_: str
    code: str
    message: str
    columns: list[tuple[str, str]]
    attributes: list[tuple[str, str]]
    # The place in a batch that the sink has named.
    place: int | None


def describe(error: Exception, record: object, worded: Failure | None) -> Described:
    """`worded` is what the user has to say of it."""
    chain, attributes = chain_of(error), _places(error)
    worded = worded or (error if isinstance(error, Failure) else None)
    details, messages, is_shown = None, list[str](), True
    for link in chain:
        own = None
        if worded is None and details is None:
            # It may only look like a library's error.
            with suppress(Exception):
                details = own = details_of(link, record)
        if is_shown:
            text = own.message if own and own.message else shown(link)
            if isinstance(link, BaseExceptionGroup):
                text += ": " + ", ".join(shown(inner, repr) for inner in link.exceptions[:3])
            name = type(link).__name__
            messages.append(f"{name}: {text}" if messages and text else text or name)
        is_shown = is_shown and (link.__cause__ is not None or not link.__suppress_context__)
    attributes.append(("exception", " from ".join([_name(type(link)) for link in chain])))
    if worded is not None:
        details = Details(None, _pairs(worded.columns), _pairs(worded.attributes), worded.index)
        messages[0] = shown(worded.message) or messages[0]
    return Described(
        worded.class_ if worded else class_of(chain),
        shown(worded.code) if worded else "python." + type(error).__name__,
        "; caused by ".join(messages),
        details.columns if details else [],
        attributes + details.attributes if details else attributes,
        details.index if details else None,
    )


def _pairs(values: dict[str, object]) -> list[tuple[str, str]]:
    return [(shown(name), raw(value)) for name, value in values.items()]


def _name(kind: type) -> str:
    module = kind.__module__
    return kind.__qualname__ if module == "builtins" else f"{module}.{kind.__qualname__}"


def _places(error: BaseException) -> list[tuple[str, str]]:
    """No source text, which may quote data. The innermost comes first, as a long stack is cut."""
    places, frame = [], error.__traceback__
    while frame is not None:
        code = frame.tb_frame.f_code
        if not code.co_filename.startswith(_PACKAGE):
            places.append(f"{code.co_filename}:{frame.tb_lineno} in {code.co_name}")
        frame = frame.tb_next
    if len(places) > 1:
        return [("raised_at", places[-1]), ("stack", "\n".join(reversed(places)))]
    return [("raised_at", place) for place in places]
