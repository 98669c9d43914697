"""What a row keeps of each kind of record, and how edits reach it."""

import collections
import datetime
import enum
import json
import uuid
from dataclasses import dataclass
from decimal import Decimal

import pydantic
import pytest

import remand
from support import fail, rules


@dataclass(frozen=True, slots=True)
class Order:
    id: int
    amount: object


class Model(pydantic.BaseModel, frozen=True):
    id: int
    amount: object


Pair = collections.namedtuple("Pair", "id amount")
Colour = enum.Enum("Colour", {"RED": "red"})
TYPED = {
    "price": Decimal("1.10"),
    "day": datetime.date(2026, 2, 3),
    "at": datetime.datetime(2026, 2, 3, 4, 5, tzinfo=datetime.UTC),
    "time": datetime.time(4, 5),
    "id": uuid.UUID(int=7),
    "blob": b"\x00\xff",
    "big": 10**30,
    "name": "Zoë\n\x00",
}


@pytest.mark.parametrize(
    ("record", "back"),
    [
        (b"\x00\xff", b"\x00\xff"),
        (bytearray(b"ab"), b"ab"),
        ("", ""),
        ("Zoë \udcff", "Zoë \udcff"),
        (TYPED, TYPED),
        (Order(1, Decimal(2)), {"id": 1, "amount": Decimal(2)}),
        (
            Model(id=1, amount=[Order(2, Colour.RED)]),
            {"id": 1, "amount": [{"id": 2, "amount": "red"}]},
        ),
        (Pair(1, {3, 2}), {"id": 1, "amount": [2, 3]}),
        (["a", 1], ["a", 1]),
        ((1, Decimal("1.5"), bytearray(b"ab")), (1, Decimal("1.5"), b"ab")),
        (None, None),
        pytest.param("x" * 3_000_000, "x" * 3_000_000, id="large"),
    ],
)
def test_a_record_comes_back_from_its_row(table, record, back):
    assert list(table().map(fail, [record])) == []
    [row] = remand.errors()
    assert row.record() == back


def test_a_record_that_would_come_back_changed_is_not_replayed(table):
    orders = table()
    list(orders.map(fail, [{"id": 1, "key": pydantic.SecretStr("a")}, (datetime.timedelta(1),)]))
    assert next(iter(remand.errors())).payload == '{"id":1,"key":"**********"}'
    assert orders.replay(len) == remand.Replayed(0, 0, 2)


def test_a_record_or_an_error_that_cannot_be_written_down_still_has_a_row(table):
    class Broken(Exception):
        def __repr__(self):
            raise RuntimeError

        __str__ = __repr__

    def refuse(_):
        raise Broken

    circle = {}
    circle["self"] = circle
    orders = table()
    assert list(orders.map(refuse, [Broken(), circle, {(1, 2): 3}, "\ud800"])) == []
    rows = list(remand.errors())
    assert [row.payload for row in rows[:3]] == [
        "<unprintable Broken>",
        "{'self': {...}}",
        "{(1, 2): 3}",
    ]
    assert {row.message for row in rows} == {"<unprintable Broken>"}
    assert orders.replay(lambda _: None) == remand.Replayed(resolved=1, failed=0, skipped=3)


@pytest.mark.parametrize(
    ("record", "edit", "edited"),
    [
        ({"amount": "n/a"}, 'set.amount = "0"', {"amount": "0"}),
        ({"amount": -5}, 'set.amount = "0"', {"amount": 0}),
        ({"amount": Decimal(1)}, 'set.amount = "0.10"', {"amount": Decimal("0.10")}),
        ({"amount": True}, 'set.amount = "false"', {"amount": False}),
        ({"amount": 5}, 'set.amount = "five"', {"amount": "five"}),
        ({}, 'set_null = ["amount"]', {"amount": None}),
        ({"a": [{"b": 1}, {"b": 2}]}, 'set."a.1.b" = "3"', {"a": [{"b": 1}, {"b": 3}]}),
        ({"a.b": 1, "a": {"b": 1}}, 'set."a.b" = "3"', {"a.b": 3, "a": {"b": 1}}),
        (Order(1, "n/a"), 'set_null = ["amount"]', Order(1, None)),
        (Model(id=1, amount=2), 'set.amount = "3"', Model(id=1, amount=3)),
        (Pair(1, 2.5), 'set.amount = "3"', Pair(1, 3.0)),
        ('{"p": 1.10, "amount": 5}\n', 'set.amount = "0"', '{"p": 1.10, "amount": 0}\n'),
        (b'{"amount": "x"}', 'set.amount = "0"', b'{"amount": "0"}'),
        ('{"a": [{"b": 1}]}', 'set."a.0.b" = \'"\'', '{"a": [{"b": "\\""}]}'),
        ('{"a": { }}', 'set_null = ["a.b"]', '{"a": {"b":null}}'),
        ('{"a": 1}', 'set.b = "2"', '{"a": 1,"b":"2"}'),
    ],
)
def test_an_edit_reaches_the_function_and_leaves_the_original(table, record, edit, edited):
    before = repr(record)
    orders = table(rules(f'{{ decide = "retry", {edit} }}'))
    [result] = orders.map(lambda it: fail(it) if it is record else it, [record])
    assert (repr(result), repr(record)) == (repr(edited), before)
    assert [row.status for row in remand.errors()] == ["repaired"]


@pytest.mark.parametrize("record", ["1,n/a", '{"cut', b"\xff", [1]])
def test_a_record_without_fields_is_recorded_instead_of_edited(table, record):
    assert list(table(rules('{ decide = "retry", set.a = "0" }')).map(fail, [record])) == []
    [row] = remand.errors(status="open")
    assert "cannot apply the retry's edits" in row.reason


def test_a_private_table_stores_nothing_of_a_record(project, table):
    class Card(pydantic.BaseModel, extra="forbid"):
        number: int | float
        owners: dict[str, int]

    orders = table("store_values = false")
    records = [{"number": "secret", "owners": {"a@secret.example": "x"}, "secret": Decimal(1)}]
    assert list(orders.map(Card.model_validate, records)) == []
    assert list(orders.map(lambda it: {}[it], ["secret"])) == []
    rows = project.rows()
    assert [it["name"] for it in rows[0]["columns"]] == ["number", "owners.*", "*"]
    assert "secret" not in json.dumps(rows)
    assert orders.replay(fail).skipped == 2
