"""`map`, the decorator and `handle`."""

import asyncio
import functools
import gc
import inspect
import logging
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import remand
from support import PROBE, QUICK_RETRIES, fail, rules


def flaky(failures):
    calls = []

    def call(record):
        calls.append(record)
        if len(calls) <= failures:
            raise ConnectionResetError("gone")
        return record

    return call, calls


def test_map_gives_the_results_and_records_the_rest(project):
    (project.path / "numbers.txt").write_text("1\nn/a\n3\n")
    with remand.Engine(job="nightly") as engine, open("numbers.txt") as lines:
        orders = engine.table("orders")
        assert list(orders.map(int, lines)) == [1, 3]
        assert orders.counts() == remand.Counts(3, 0, 1, 0, 0, 0)
    [row] = project.rows()
    told = [row[name] for name in ("code", "class", "payload", "source", "line", "job", "operator")]
    assert told == ["python.ValueError", "data", "n/a\n", "numbers.txt", 2, "nightly", "int"]


def test_map_is_lazy_and_keeps_a_result_of_none(table):
    records = iter(range(1000))
    assert next(table().map(lambda _: None, records)) is None
    assert next(records) == 1


def test_an_error_of_the_source_or_the_consumer_is_no_records(table):
    def source():
        yield "1"
        raise OSError("the source broke")

    orders = table()
    with pytest.raises(OSError, match="the source broke"):
        list(orders.map(int, source()))
    results = orders.map(int, ["1", "2"])
    next(results)
    with pytest.raises(KeyError):
        results.throw(KeyError())
    assert list(remand.errors()) == []


def test_all_four_outcomes(table):
    orders = table(PROBE + "retry.max_attempts = 3")
    with pytest.raises(remand.Escalated, match="told to") as raised:
        list(orders.map(fail, ["!drop", "kept", "!retry", "!escalate", "never reached"]))
    rows = list(remand.errors())
    assert [(it.payload, it.attempts) for it in rows] == [
        ("kept", 1),
        ("!retry", 3),
        ("!escalate", 1),
    ]
    assert orders.counts() == remand.Counts(4, 1, 2, 2, 0, 1)
    assert isinstance(raised.value.__cause__, ValueError)
    sent = pickle.loads(pickle.dumps(raised.value))
    assert (sent.kind, sent.row, str(sent)) == ("decided", rows[-1].id, str(raised.value))


def test_an_outage_is_waited_out_and_never_recorded_as_bad_data(table):
    orders = table(QUICK_RETRIES + "retry.max_attempts = 4")
    assert list(orders.map(flaky(3)[0], ["a"])) == ["a"]
    assert list(remand.errors()) == []
    with pytest.raises(remand.Escalated) as raised:
        list(orders.map(flaky(4)[0], ["a"]))
    assert raised.value.kind == "retries_exhausted"
    # No earlier attempt is taken for a cause.
    assert [row.message for row in remand.errors()] == ["gone"]


@pytest.mark.parametrize(("good", "passes"), [(199, True), (150, False)])
def test_the_ratio_counts_every_good_record(table, good, passes):
    records = ["1"] * good + ["x"] * 2
    results = table("budget.max_ratio = 0.01").map(int, records)
    if passes:
        assert len(list(results)) == good
    else:
        with pytest.raises(remand.Escalated, match="2 of 152 records failed"):
            list(results)


def test_an_inner_escalation_is_not_put_to_the_outer_policy(project):
    with remand.Engine(project.configure('policy = "builtin:escalate"')) as engine:
        inner = engine.table("orders").guard(fail)
        with pytest.raises(remand.Escalated):
            list(engine.table("outer").map(lambda record: inner(record), ["a"]))
    assert [row["table"] for row in project.rows()] == ["orders"]


@pytest.mark.parametrize("ending", [KeyboardInterrupt, SystemExit, asyncio.CancelledError])
def test_what_ends_a_program_is_never_put_to_a_policy(table, ending):
    def end(_):
        raise ending

    orders = table()
    for call in (
        lambda: list(orders.map(end, [1])),
        lambda: orders.guard(end)(1),
        lambda: orders.write(end, [1]),
        lambda: orders.handle(ending(), remand.Attempts(1)),
    ):
        with pytest.raises(ending):
            call()
    assert list(remand.errors()) == []


def test_a_guard_finds_its_record_among_the_arguments(table):
    orders = table(rules('{ decide = "retry", max_attempt = 1, set.n = "7" }'))

    class Parser:
        @orders.guard
        def parse(self, record, factor=1):
            """Its doc stays."""
            return int(record["n"]) * factor

    @orders.guard(record="line")
    def second(_connection, *, line):
        return int(line["n"])

    assert Parser().parse({"n": "x"}, 2) == 14
    assert Parser().parse(record={"n": "y"}) == 7
    assert second(None, line={"n": "z"}) == 7
    assert Parser.parse.__doc__ == "Its doc stays."
    assert [row.record()["n"] for row in remand.errors(status="repaired")] == ["x", "y", "z"]


def test_a_guard_returns_none_for_a_record_left_out_and_map_sees_through_it(table):
    orders = table()
    parse = orders.guard(lambda text: int(text))
    assert [parse("1"), parse("x")] == [1, None]
    assert list(orders.map(parse, ["y", "2"])) == [2]
    assert orders.counts().records == 4


def test_a_mistake_in_the_call_is_no_records_failure(table):
    async def later(record): ...

    def generator(record):
        yield record

    orders = table()
    for call, says in [
        (lambda: orders.guard(fail)(1, 2), "too many positional"),
        (lambda: orders.map(["1"], int), "expected a function first"),
        (lambda: orders.map(later, []), "is async"),
        (lambda: orders.write(later, []), "write_async"),
        (lambda: orders.guard(generator), "is a generator"),
        (lambda: orders.guard(record="other")(fail), "no parameter other"),
    ]:
        with pytest.raises(TypeError, match=says):
            call()
    assert list(remand.errors()) == []


def test_a_coroutine_never_passes_for_work_done(table):
    async def insert(record):
        raise ValueError

    orders = table()
    hidden = orders.guard(functools.wraps(insert)(lambda record: insert(record)))
    assert asyncio.run(hidden("a")) is None
    for call in (lambda it: orders.write(it, [1]), orders.replay):
        with pytest.raises(remand.Error, match="returned a coroutine"):
            call(lambda record: insert(record))
    assert [row.status for row in remand.errors()] == ["open"]


def test_a_guard_works_over_a_decorator_that_adds_an_argument(table):
    def insert(connection, record):
        raise ValueError

    assert table().guard(functools.wraps(insert)(lambda it: insert(None, it)))("a") is None
    assert [row.record() for row in remand.errors()] == ["a"]


def test_a_failure_keeps_no_record_alive(table):
    class Record(dict): ...

    orders = table(PROBE + "retry.max_attempts = 2")
    gc.disable()
    try:
        for call in (
            orders.guard(fail),
            lambda it: orders.write(fail, [it]),
            lambda it: list(orders.map(fail, [it])),
        ):
            record = Record(a="!retry")
            alive = weakref.ref(record)
            call(record)
            del record
            assert alive() is None
    finally:
        gc.enable()


def test_an_async_backoff_holds_up_no_other_task_and_can_be_cancelled(table):
    orders = table(PROBE + "settings.delay_ms = 30000")

    @orders.guard
    async def parse(text):
        await asyncio.sleep(0)
        return int(text)

    async def main():
        waiting = asyncio.create_task(parse("!retry"))
        assert await asyncio.gather(parse("1"), parse("x")) == [1, None]
        assert orders.counts().retried == 1
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting

    assert inspect.iscoroutinefunction(parse)
    asyncio.run(main())
    assert [row.payload for row in remand.errors()] == ["x"]


def test_an_async_function_is_retried_with_the_edits(table):
    @table(rules('{ decide = "retry", set.n = "7" }')).guard
    async def parse(record):
        return int(record["n"])

    assert asyncio.run(parse({"n": "x"})) == 7
    assert [row.status for row in remand.errors()] == ["repaired"]


def test_handle_gives_each_step(table):
    orders = table(PROBE + "settings.delay_ms = 4000")
    assert orders.handle(ValueError(), remand.Attempts("!drop")) == remand.Dropped()
    assert 2 <= orders.handle(TimeoutError(), remand.Attempts("!retry")).after <= 4
    failure = remand.Failure("cast.invalid", "no number", columns={"amount": 1.5})
    recorded = orders.handle(failure, remand.Attempts(b"\xff", source="a.csv", line=7))
    attempts = remand.Attempts({"amount": "!edit"})
    assert orders.handle(ValueError(), attempts) == remand.Retry(0)
    assert attempts.record == {"amount": "still bad", "name": None}
    orders.succeeded(attempts)

    first, second = remand.errors()
    assert recorded == remand.Recorded(first.id)
    assert (first.code, first.message, first.line) == ("cast.invalid", "no number", 7)
    assert (first.record(), first.columns) == (b"\xff", [{"name": "amount", "value": "1.5"}])
    assert (second.status, second.record()) == ("repaired", {"amount": "!edit"})


def test_threads_share_a_table(table):
    orders = table()
    with ThreadPoolExecutor(8) as threads:
        totals = threads.map(lambda _: sum(orders.map(int, ["1", "x"] * 500)), range(8))
        assert list(totals) == [500] * 8
    assert orders.counts().records == 8000
    assert len({row.id for row in remand.errors()}) == 4000


def test_other_threads_run_during_a_backoff_and_closing_ends_it(project):
    engine = remand.Engine(project.configure(PROBE + "settings.delay_ms = 30000"))
    orders, failed = engine.table("orders"), threading.Event()
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(orders.guard(lambda it: failed.set() or fail(it)), "!retry")
        failed.wait()
        while not orders.counts().retried:
            pass
        engine.close()
        assert "was not settled" in str(waiting.exception(10))


def test_the_log_reaches_logging_without_the_record(table, caplog):
    caplog.set_level(logging.INFO, "remand")
    with pytest.raises(remand.Escalated):
        list(table(PROBE).map(fail, ["secret", "secret !escalate"]))
    said = [(it.levelname, it.getMessage().split()[0]) for it in caplog.records]
    assert said == [("INFO", "recorded"), ("WARNING", "escalated")]
    assert "secret" not in caplog.text
