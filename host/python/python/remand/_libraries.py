"""What the errors of pydantic and of PostgreSQL's drivers say beyond their text."""

import re
from dataclasses import dataclass, field
from typing import Any

from remand._classes import sqlstate_of
from remand._text import fields_of, raw

# As in `Key (region, id)=(eu, 7) already exists.`, in any language.
_KEY = re.compile(r"\((?P<names>.+?)\)=\((?P<values>.*)\)", re.DOTALL)
_NAME = re.compile(r'"((?:[^"]|"")+)"|([^\s,"]+)')
_COPY = re.compile(
    r'^COPY .+?, line (?P<line>\d+)(?:, column (?P<name>.+?): "(?P<value>.*)"$)?', re.MULTILINE
)
# A union adds one of these to the path, as in `amount.int`.
_BRANCHES = ("int", "float", "str", "bool", "bytes", "decimal")


@dataclass(slots=True)
class Details:
    message: str | None = None
    columns: list[tuple[str, str]] = field(default_factory=list)
    attributes: list[tuple[str, str]] = field(default_factory=list)
    index: int | None = None


def details_of(error: BaseException, record: object) -> Details | None:
    if type(error).__name__ == "ValidationError" and type(error).__module__.startswith("pydantic"):
        return _of_pydantic(error)
    sqlstate = sqlstate_of(error)
    return _of_database(error, sqlstate, record) if sqlstate else None


def _of_pydantic(error: Any) -> Details:
    columns, messages, problems = dict[str, str](), [], error.errors()
    for problem in problems:
        path = _path(problem)
        place = ".".join(map(str, problem["loc"]))
        messages.append(f"{place}: {problem['msg']}" if place else problem["msg"])
        if path:
            # The input of a missing field is the whole record.
            columns[path] = "" if problem["type"] == "missing" else raw(problem.get("input"))
    first = [("pydantic", problem["type"]) for problem in problems[:1]]
    return Details("; ".join(messages), list(columns.items()), first)


def _path(problem: Any) -> str:
    """A column's name is kept on a private table, so a key that may be data is left out of it."""
    steps = list(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        steps[-1] = "*"
    elif len(steps) > 1 and steps[-1] in _BRANCHES and problem["type"].startswith(steps[-1]):
        steps.pop()
    inner = [
        step if step.isidentifier() or isinstance(given, int) else "*"
        for step, given in zip(steps[1:], problem["loc"][1:], strict=False)
    ]
    return ".".join(steps[:1] + inner)


def _of_database(error: BaseException, sqlstate: str, record: object) -> Details:
    def reported(name: str, asyncpgs_name: str | None = None) -> str:
        text = getattr(getattr(error, "diag", None), name, None)
        return str(text or getattr(error, asyncpgs_name or name, None) or "")

    details, members = Details(attributes=[("sqlstate", sqlstate)]), fields_of(record) or {}
    detail = reported("message_detail", "detail")
    details.message = ": ".join(filter(None, [reported("message_primary"), detail])) or None
    if constraint := reported("constraint_name"):
        details.attributes.append(("constraint", constraint))
    copy = _COPY.search(reported("context"))
    details.index = int(copy["line"]) - 1 if copy else None
    if name := reported("column_name"):
        details.columns = [(name, raw(members.get(name)))]
    elif copy and copy["name"]:
        details.columns = [(copy["name"], copy["value"])]
    elif sqlstate in ("23503", "23505", "23P01") and (key := _KEY.search(detail)):
        names = [bare or quoted.replace('""', '"') for quoted, bare in _NAME.findall(key["names"])]
        # A value may hold a comma, so the record's own are taken where it has them.
        values = key["values"].split(", ", len(names) - 1)
        pairs = zip(names, values, strict=False)
        details.columns = [(name, raw(members.get(name, value))) for name, value in pairs]
    return details
