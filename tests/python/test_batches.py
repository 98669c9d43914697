"""The batch writer."""

import asyncio
import os
import random

import psycopg
import pytest

import remand
from support import QUICK_RETRIES, rules


def test_exactly_the_bad_records_are_left_out_through_outages_and_wrong_hints(table):
    orders, chance = table(QUICK_RETRIES), random.Random(1)
    sink, refused = [], []

    def write(records):
        if chance.random() < 0.1:
            raise TimeoutError
        if any(record < 0 for record in records):
            raise remand.Failure("sink.check", index=chance.choice([None, -1, 0, 2, 10**30]))
        sink.extend(records)

    for size in range(60):
        batch = [chance.choice([1, 1, 1, -1]) * (place + 1) for place in range(size)]
        sink.clear()
        report = orders.write(write, iter(batch))
        assert sink == [record for record in batch if record > 0]
        assert report == remand.Written(len(sink), [-it - 1 for it in batch if it < 0])
        refused += [record for record in batch if record < 0]
    assert [row.record() for row in remand.errors()] == refused


def test_a_failure_of_the_whole_sink_is_no_records(table):
    def write(_):
        raise ConnectionError

    with pytest.raises(remand.Escalated, match="without a payload") as raised:
        table(rules('{ decide = "drop" }')).write(write, [1, 2])
    assert raised.value.__notes__ == ["The first 0 records of the batch are written or settled."]
    assert [(row.payload, row.stage) for row in remand.errors()] == [(None, "sink")]


def test_postgres_names_the_record_and_an_edit_gets_it_through(table, database):
    database.execute("CREATE TABLE orders (id int PRIMARY KEY, amount int)")
    writes = []

    def copy(records):
        writes.append(len(records))
        with database.cursor().copy("COPY orders FROM STDIN") as stream:
            for record in records:
                stream.write_row([record["id"], record["amount"]])

    batch = [{"id": number, "amount": "1"} for number in range(1000)]
    batch[300]["amount"], batch[700]["id"] = "n/a", 5
    orders = table(
        rules('{ column = "amount", value = "n/a", decide = "retry", set_null = ["*"] }')
    )
    assert orders.write(copy, batch) == remand.Written(999, [700])
    assert database.execute("SELECT count(*), count(amount) FROM orders").fetchone() == (999, 998)
    assert [(row.status, row.record(), row.columns) for row in remand.errors()] == [
        ("repaired", {"id": 300, "amount": "n/a"}, [{"name": "amount", "value": "n/a"}]),
        ("open", {"id": 5, "amount": "1"}, [{"name": "id", "value": "5"}]),
    ]
    assert len(writes) <= 10, "it has searched, though COPY gave the lines"


def test_an_async_writer(table, database):
    database.execute("CREATE TABLE orders (id int CHECK (id > 0))")
    orders = table()

    async def main():
        async with await psycopg.AsyncConnection.connect(os.environ["DATABASE_URL"]) as connection:

            async def insert(records):
                async with connection.transaction():
                    await connection.cursor().executemany("INSERT INTO orders VALUES (%s)", records)

            return await orders.write_async(insert, [(1,), (-2,), (3,)])

    assert asyncio.run(main()) == remand.Written(2, [1])
    assert database.execute("SELECT id FROM orders").fetchall() == [(1,), (3,)]
    with pytest.raises(remand.Error, match="is not async"):
        asyncio.run(orders.write_async(len, [1]))
