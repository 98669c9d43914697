"""What a policy is told of an exception."""

import errno
import json
import os
import socket
import urllib.request
from email.message import Message
from urllib.error import HTTPError

import psycopg
import psycopg2
import pydantic
import pytest

import remand
from support import free_port, rules

RECORD_ALL = rules('{ decide = "record" }')


@pytest.fixture
def row_of(table):
    orders = table(RECORD_ALL)

    def row_of(function, record="x"):
        try:
            assert list(orders.map(function, [record])) == []
        except remand.Escalated as escalated:
            assert escalated.kind == "fatal"
        return next(iter(remand.errors(newest_first=True)))

    return row_of


def raising(error, cause=None):
    def function(_):
        raise error from cause

    return function


def test_the_class_and_the_code(row_of):
    wrapper = RuntimeError()
    wrapper.__cause__ = ConnectionError()
    for error, cause, class_ in [
        (KeyError("a"), None, "data"),
        (FileNotFoundError(errno.ENOENT, "gone"), None, "data"),
        (TimeoutError(), None, "transient"),
        (BrokenPipeError(), None, "transient"),
        (socket.gaierror(), None, "transient"),
        (OSError(errno.EHOSTUNREACH, "no route"), None, "transient"),
        (RuntimeError("wrapped"), TimeoutError(), "transient"),
        (ExceptionGroup("tasks", [ValueError(), TimeoutError()]), None, "transient"),
        (ExceptionGroup("tasks", [wrapper]), None, "transient"),
        (OSError(errno.ENOSPC, "full"), None, "transient"),
        (HTTPError("", 503, "", Message(), None), None, "transient"),
        (HTTPError("", 422, "", Message(), None), None, "data"),
        (MemoryError(), None, "fatal"),
        (ModuleNotFoundError(), None, "fatal"),
        (RuntimeError("wrapped"), remand.StoreError(), "fatal"),
    ]:
        row = row_of(raising(error, cause))
        assert (row.class_, row.code) == (class_, f"python.{type(error).__name__}"), repr(error)


def test_an_outage_shows_through_a_librarys_own_exception(row_of):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    row = row_of(direct.open, f"http://127.0.0.1:{free_port()}")
    assert (row.code, row.class_) == ("python.URLError", "transient")


def test_an_exception_that_was_dealt_with_decides_nothing(row_of):
    def with_fallback(text):
        try:
            import no_such_module  # noqa: F401
        except ImportError:
            return int(text)

    assert row_of(with_fallback).class_ == "data"
    try:
        raise TimeoutError("of the caller")
    except TimeoutError:
        row = row_of(int)
    assert (row.class_, row.attributes["exception"]) == ("data", "ValueError")


def test_the_chain_and_the_place_are_kept(row_of):
    def inner(text):
        try:
            return json.loads(text)
        except ValueError as cause:
            raise LookupError("no order") from cause

    def outer(text):
        return inner(text)

    row = row_of(outer)
    assert row.message.startswith("no order; caused by JSONDecodeError: Expecting value")
    assert row.attributes["exception"].startswith("LookupError from json.decoder.JSONDecodeError")
    place = f"{__file__}:{inner.__code__.co_firstlineno + 4} in inner"
    assert row.attributes["raised_at"] == place
    assert [line.split()[-1] for line in row.attributes["stack"].split("\n")] == ["inner", "outer"]


def test_a_user_words_a_failure(table):
    def describe(error):
        if isinstance(error, KeyError):
            return remand.Failure("order.early", class_="transient", attributes={"try": 1})

    orders = table(RECORD_ALL, describe=describe)
    own = remand.Failure("cast.invalid", "no number", columns={"amount": "n/a"})
    for error in (KeyError("7"), ValueError("other"), own):
        list(orders.map(raising(error), ["x"]))
    rows = list(remand.errors())
    assert [(row.class_, row.code, row.message) for row in rows] == [
        ("transient", "order.early", "'7'"),
        ("data", "python.ValueError", "other"),
        ("data", "cast.invalid", "no number"),
    ]
    assert rows[0].attributes["try"] == "1"
    with pytest.raises(remand.Error, match="expected 'data'"):
        list(orders.map(lambda _: remand.Failure("a", class_="passing"), ["x"]))


class Line(pydantic.BaseModel):
    amount: int


class Order(pydantic.BaseModel):
    id: int
    lines: list[Line]


def test_pydantics_errors_have_their_columns(row_of):
    row = row_of(Order.model_validate, {"lines": [{"amount": "n/a"}]})
    assert row.columns == [{"name": "id", "value": ""}, {"name": "lines.0.amount", "value": "n/a"}]
    assert row.message.startswith("id: Field required; lines.0.amount: Input should be")
    assert (row.code, row.attributes["pydantic"]) == ("python.ValidationError", "missing")
    row = row_of(Order.model_validate_json, "{cut")
    assert (row.columns, row.attributes["pydantic"]) == ([], "json_invalid")


def test_a_rule_mends_what_pydantic_refuses(table):
    rule = (
        """{ column = "*.amount", decide = "retry", rewrite = [{ replace = '[$]', with = "" }] }"""
    )
    line = '{"id": 1, "lines": [{"amount": 1}, {"amount": "$12"}]}'
    [order] = table(rules(rule)).map(Order.model_validate_json, [line])
    assert [line.amount for line in order.lines] == [1, 12]


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
def test_a_drivers_errors_go_by_sqlstate(row_of, database, driver):
    database.execute("""
        CREATE TABLE customers (id int PRIMARY KEY);
        CREATE TABLE orders (id int NOT NULL, "Region, EU" text, amount int CHECK (amount > 0),
            customer int REFERENCES customers, UNIQUE ("Region, EU", id));
        INSERT INTO orders VALUES (1, 'north')""")

    def execute(statement):
        connection = driver.connect(os.environ["DATABASE_URL"])
        try:
            connection.cursor().execute(statement)
        finally:
            connection.close()

    insert = "INSERT INTO orders VALUES "
    for statement, class_, sqlstate, columns in [
        (insert + "(NULL)", "data", "23502", {"id": ""}),
        (insert + "(1, 'north')", "data", "23505", {"Region, EU": "north", "id": "1"}),
        (insert + "(2, '', 1, 9)", "data", "23503", {"customer": "9"}),
        (insert + "(2, '', -1)", "data", "23514", {}),
        (insert + "('x')", "data", "22P02", {}),
        ("SET statement_timeout = 10; SELECT pg_sleep(9)", "transient", "57014", {}),
        ("DO $$ BEGIN ASSERT false; END $$", "data", "P0004", {}),
        ("SELECT FROM missing", "fatal", "42P01", {}),
    ]:
        row = row_of(execute, statement)
        found = {column["name"]: column["value"] for column in row.columns}
        assert (row.class_, row.attributes["sqlstate"], found) == (class_, sqlstate, columns)
    [check] = remand.errors(code="python.CheckViolation")
    assert check.attributes["constraint"] == "orders_amount_check"

    assert row_of(execute, "SELECT pg_terminate_backend(pg_backend_pid())").class_ == "transient"
    row = row_of(driver.connect, f"postgres://127.0.0.1:{free_port()}")
    assert (row.class_, row.code) == ("transient", "python.OperationalError")


def test_a_server_that_hangs_is_an_outage(row_of):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgres://127.0.0.1:{silent.getsockname()[1]}?connect_timeout=2"
        row = row_of(psycopg.connect, url)
    assert (row.class_, row.code) == ("transient", "python.ConnectionTimeout")


def test_neither_library_is_a_dependency(project):
    loaded = project.script("""
        import sys, remand
        with remand.Engine() as engine:
            list(engine.table("orders").map(int, ["x"]))
        print(*sys.modules)""")
    assert not {"pydantic", "psycopg", "psycopg2", "pyarrow", "pyspark"} & set(loaded.split())
