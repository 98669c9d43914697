"""`remand.spark`, on a standalone cluster."""

import datetime
import os
import shutil
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest
from pyspark import StorageLevel, TaskContext, cloudpickle

import remand
import remand.spark
from cluster import get_json
from support import PROBE, REPOSITORY, free_port, rules, wait_until

# The executors cannot import this file.
cloudpickle.register_pickle_by_value(sys.modules[__name__])

SCHEMA = "id bigint, amount int"
FLEET = '[store.forward]\nurl_env = "DATABASE_URL"\n'


@pytest.fixture(scope="module")
def session(cluster):
    speculation = {"": "true", ".quantile": "0.5", ".minTaskRuntime": "20s"}
    settings = {f"spark.speculation{key}": value for key, value in speculation.items()}
    settings["spark.speculation.efficiency.enabled"] = "false"
    settings["spark.sql.execution.arrow.maxRecordsPerBatch"] = "100"
    with cluster.session(**settings) as session:
        yield session


@pytest.fixture
def spark(session, project):
    yield session
    session.catalog.clearCache()


def orders(spark, count=1000, bad_every=100):
    """Pairs of equal records, in different partitions."""
    amount = f"if(id % {bad_every} = 7, 'n/a', string(id % {count // 2})) amount"
    return spark.range(0, count, 1, 4).selectExpr(f"id % {count // 2} id", amount)


def parse(order):
    order["amount"] = int(order.pop("amount"))
    return order


def run(frame, function=parse, schema=SCHEMA, **options):
    return remand.spark.map(frame, function, schema, table="orders", **options)


def assert_is_a_clean_run(mapped):
    good, failed = mapped
    bad = list(range(7, 500, 100))
    assert Counter(map(tuple, good.collect())) == {(n, n): 2 for n in range(500) if n not in bad}
    assert mapped.counts() == remand.Counts(1000, 0, 10, 0, 0, 0)
    assert remand.spark.save(failed) == 10
    stored = Counter((row.record()["id"], row.record()["amount"]) for row in remand.errors())
    assert stored == {(n, "n/a"): 2 for n in bad}


def test_results_and_failures_come_back_and_no_action_doubles_a_row(spark):
    # With no cache, each action runs the function again.
    with run(orders(spark).repartition(3), storage=StorageLevel.NONE) as mapped:
        assert_is_a_clean_run(mapped)
        assert remand.spark.save(mapped.failed) == 0
        row = mapped.failed.first()
    assert list(row.asDict()) == list(next(iter(remand.errors())).as_dict())
    assert (row.code, row.operator, row.job, row.attempts) == (
        "python.ValueError",
        "parse",
        "tests",
        1,
    )
    assert abs(row.time - datetime.datetime.now()) < datetime.timedelta(minutes=5)
    with remand.Engine() as engine:
        assert engine.table("orders").replay(lambda order: order["amount"].upper()).resolved == 10


def test_a_named_run_is_stored_once_in_the_fleet_also_from_a_new_disk(spark, project, database):
    project.configure(FLEET + 'take_over_after = "1ms"')
    for new_rows, has_lost_its_disk in [(10, False), (0, True), (10, True)]:
        assert remand.spark.save(run(orders(spark), run="monday").failed) == new_rows
        if has_lost_its_disk:
            shutil.rmtree("errors")
    project.command("errors", "dismiss", "--fleet", "--table", "orders", "--reason", "a test")
    project.command("errors", "forward")
    statuses = database.execute("SELECT status, count(*) FROM remand_errors GROUP BY 1")
    assert statuses.fetchall() == [("dismissed", 10)]


def test_rows_stay_in_the_store_when_the_fleet_is_down(spark, project, monkeypatch):
    project.configure(FLEET)
    monkeypatch.setenv("DATABASE_URL", f"postgres://u@127.0.0.1:{free_port()}/d")
    with pytest.raises(remand.NotForwarded):
        remand.spark.save(run(orders(spark)).failed)
    assert len(project.rows()) == 10


def test_the_policy_reaches_the_executors_without_its_files(spark, project):
    shutil.copy(REPOSITORY / "tests/modules/probe.wasm", ".")
    project.configure('policy = "probe.wasm"\non_policy_fault = "record"\nretry.max_attempts = 2')
    words = ["1", "!drop", "!panic", "!retry", "!redact"]
    mapped = run(spark.createDataFrame(enumerate(words), "id bigint, amount string"), lazy=True)
    for name in ("probe.wasm", "remand.toml"):
        os.remove(name)
    assert mapped.counts() == remand.Counts(5, 1, 3, 1, 0, 0)
    rows = [(bool(it.fault), it.attempts, it.redacted) for it in mapped.failed.collect()]
    assert rows == [(True, 1, False), (False, 2, False), (False, 1, True)]
    assert not Path("errors").exists()


def test_an_edit_reaches_the_function(spark, project):
    project.configure(rules('{ decide = "retry", set.amount = "-1" }'))
    good, failed = run(orders(spark))
    assert good.where("amount = -1").count() == 10
    remand.spark.save(failed)
    assert {(row.status, row.record()["amount"]) for row in remand.errors()} == {
        ("repaired", "n/a")
    }


def test_a_value_that_does_not_fit_costs_one_record(spark):
    amounts = [1, "2", 2**40, 1.5, Decimal(5), None]

    def misfit(order):
        return {"id": order["id"], "amount": amounts[order["id"]]} if order["id"] < 6 else None

    good, failed = run(spark.range(0, 7, 1, 1), misfit, "id bigint, amount int not null")
    assert [tuple(row) for row in good.collect()] == [(0, 1), (4, 5)]
    remand.spark.save(failed)
    columns = [
        (row.record()["id"], *(it["value"] for it in row.columns)) for row in remand.errors()
    ]
    assert sorted(columns) == [(1, "2"), (2, str(2**40)), (3, "1.5"), (5, ""), (6,)]


def test_no_value_is_changed_to_fit(spark):
    results = [
        {"list": [1.5]},
        {"list": "12"},
        {"map": {"a": {"b": 1.5}}},
        {"at": 1700000000},
        {"day": datetime.datetime(2026, 2, 3, 4)},
        {"small": 1e300},
        {"list": [1.0], "map": {"a": {"b": 2}}, "day": datetime.datetime(2026, 2, 3)},
    ]
    schema = "list array<int>, map map<string, struct<b: int>>, at timestamp, day date, small float"
    mapped = run(spark.range(0, 7, 1, 1), lambda it: results[it["id"]], schema)
    assert (mapped.counts().recorded, mapped.good.first().list) == (6, [1])


def test_a_large_record_is_saved_whole(spark):
    frame = spark.range(0, 1, 1, 1).selectExpr("repeat('é\\n', 11000000) amount")
    assert remand.spark.save(run(frame, lambda _: 1 / 0).failed) == 1
    assert len(next(iter(remand.errors())).record()["amount"]) == 22_000_000


def test_failures_are_not_lost_in_silence_when_the_input_is_written_to(spark, project):
    done = str(project.path / "done")
    spark.createDataFrame([(-1, 0)], SCHEMA).write.parquet(done)
    last = spark.read.parquet(done).selectExpr("max(id) last")
    good, failed = run(orders(spark).crossJoin(last).where("id > last").drop("last"))
    good.write.mode("append").parquet(done)
    with pytest.raises(Exception, match="save the failures before"):
        remand.spark.save(failed)


def test_types_survive_and_a_value_that_python_cannot_hold_costs_one_record(spark):
    frame = spark.range(0, 4, 1, 1).selectExpr(
        "id",
        "if(id = 1, cast(x'ff' as string), 'Zoë') name",
        "date_add(date'2026-02-03', if(id = 2, 5000000, 0)) day",
        "timestamp'2026-02-03 04:05:06' at",
        "1.10 price",
        "map('a', array(named_struct('b', x'00'))) nested",
    )
    good, failed = run(frame, lambda it: it if it["id"] else 1 / 0, frame.schema)
    assert good.collect() == frame.where("id = 3").collect()
    remand.spark.save(failed)
    rows = {row.record()["id"]: row for row in remand.errors()}
    assert [rows[id].columns[0]["name"] for id in (1, 2)] == ["name", "day"]
    assert (rows[0].record()["price"], rows[1].record()["name"]) == (Decimal("1.10"), "\udcff")


@pytest.mark.parametrize(
    ("kind", "text"), [("csv", "1,5\nx,6\n3,7\n"), ("json", '{"id":1,"amount":5}\n{"id":\n')]
)
def test_sparks_corrupt_rows_go_to_the_policy(spark, project, kind, text):
    (project.path / "in").write_text(text)
    reader = spark.read.schema(f"{SCHEMA}, _corrupt_record string").format(kind)
    good, failed = run(reader.load(str(project.path / "in")), lambda it: dict(it, id=len(it)))
    assert tuple(good.first()) == (2, 5)
    assert [(it.code, it.payload) for it in failed.collect()] == [
        ("spark.corrupt", text.split()[1])
    ]


@pytest.mark.parametrize(
    ("budget", "passed"),
    [
        ("max_errors = 9", "more records failed than the 9 allowed"),
        ("max_errors = 10", None),
        # Some tasks are over this by themselves.
        ("max_ratio = 0.01", None),
        ("max_ratio = 0.009", "10 of 1000 records failed"),
    ],
)
def test_the_budget_is_the_jobs(spark, project, budget, passed):
    project.configure(f"budget.{budget}")
    if passed is None:
        assert run(orders(spark)).good.count() == 990
        return
    with pytest.raises(remand.Escalated, match=passed) as raised:
        run(orders(spark))
    assert (raised.value.kind, len(project.rows())) == ("over_budget", 10)


def with_an_escalation(spark):
    return spark.range(0, 1000, 1, 4).selectExpr("id", "if(id = 600, '!escalate', '1') amount")


def test_an_escalation_fails_the_job_and_its_row_is_kept(spark, project):
    project.configure(PROBE)
    with pytest.raises(remand.Escalated, match=r"escalated python.ValueError: told to") as raised:
        run(with_an_escalation(spark))
    [row] = remand.errors()
    assert (row.id, row.record()["id"], row.severity) == (raised.value.row, 600, "critical")
    assert "invalid literal for int()" in raised.value.__notes__[0]


def test_a_run_that_starts_again_takes_the_place_of_its_escalation(spark, project):
    for _ in range(2):
        project.configure(PROBE)
        with pytest.raises(remand.Escalated):
            run(with_an_escalation(spark), run="monday")
    project.configure()
    assert remand.spark.save(run(with_an_escalation(spark), run="monday").failed) == 1
    rows = [(row.status, row.decision) for row in remand.errors()]
    assert rows == [("dismissed", "escalate")] * 2 + [("open", "record")]


def test_no_filter_hides_a_lazy_jobs_escalation(spark, project):
    project.configure(PROBE)
    with pytest.raises(remand.Escalated), run(with_an_escalation(spark), lazy=True) as (good, _):
        good.where("id < 5").write.parquet(str(project.path / "out"))
    assert not (project.path / "out/_SUCCESS").exists()
    assert len(project.rows()) == 1


def test_an_empty_frame_and_mistakes(spark, project):
    with run(orders(spark).limit(0)) as (good, failed):
        assert (good.count(), remand.spark.save(failed)) == (0, 0)
        with pytest.raises(ValueError, match="not a frame of failures"):
            remand.spark.save(good)
    with pytest.raises(remand.Error, match="inside foreachBatch"):
        run(spark.readStream.format("rate").load())
    project.configure("budget.max_errors = 1")
    with pytest.raises(remand.Error, match="leave out lazy"):
        run(orders(spark), lazy=True)
    project.configure('policy = "missing.wasm"')
    with pytest.raises(remand.ConfigError, match=r"tables.orders.policy: cannot be read"):
        run(orders(spark))


def test_a_micro_batch_that_runs_again_doubles_no_row(spark, project):
    (project.path / "in").mkdir()
    batches = []

    def write(frame, batch):
        with run(frame) as (_, failed), run(frame) as (_, of_second_step):
            batches.append((batch, remand.spark.save(failed.union(of_second_step))))
        if len(batches) == 2:
            raise OSError("the sink is down")

    def start():
        stream = spark.readStream.schema("id bigint, amount string").csv(str(project.path / "in"))
        stream = stream.writeStream.option("checkpointLocation", str(project.path / "checkpoint"))
        stream.foreachBatch(write).trigger(availableNow=True).start().awaitTermination()

    (project.path / "in/a").write_text("1,x\n2,5\n")
    start()
    (project.path / "in/b").write_text("1,x\n1,x\n")
    with pytest.raises(Exception, match="the sink is down"):
        start()
    start()
    assert batches == [(0, 2), (1, 4), (1, 0)]
    assert len(project.rows()) == 6


def stalling(marker):
    """The first attempt at one task says so and stalls, after it has sent rows."""

    def parse_or_stall(order):
        task = TaskContext.get()
        if (task.partitionId(), order["id"]) == (2, 240) and not marker.exists():
            marker.write_text(str(os.getppid()))
            for _ in range(3000):
                if os.getppid() == int(marker.read_text()):
                    time.sleep(0.1)
        return parse(order)

    return parse_or_stall


def tasks_of(spark, group):
    api = f"{spark.sparkContext.uiWebUrl}/api/v1/applications/{spark.sparkContext.applicationId}"
    jobs = [job for job in get_json(f"{api}/jobs") if job.get("jobGroup") == group]
    stages = [stage for job in jobs for stage in job["stageIds"]]
    attempts = [
        attempt for stage in stages for attempt in get_json(f"{api}/stages/{stage}?details=true")
    ]
    return [task for attempt in attempts for task in attempt.get("tasks", {}).values()]


def test_a_speculative_copy_doubles_no_row(spark, project):
    spark.sparkContext.setJobGroup("speculation", "")
    assert_is_a_clean_run(run(orders(spark), stalling(project.path / "stalled")))
    tasks = tasks_of(spark, "speculation")
    assert any(task["speculative"] and task["status"] == "SUCCESS" for task in tasks)


def test_a_killed_executor_changes_no_result(spark, project, cluster):
    marker = project.path / "stalled"

    def kill_the_stalled_executor():
        daemon = wait_until("a task stalls", lambda: marker.exists() and marker.read_text())
        executor = int(Path(f"/proc/{daemon}/stat").read_text().split()[3])
        assert executor in cluster.executors()
        os.kill(executor, signal.SIGKILL)

    spark.sparkContext.setJobGroup("kill", "")
    with ThreadPoolExecutor(1) as thread:
        killed = thread.submit(kill_the_stalled_executor)
        mapped = run(orders(spark), stalling(marker))
        killed.result()
    assert_is_a_clean_run(mapped)
    assert any("ExecutorLost" in it.get("errorMessage", "") for it in tasks_of(spark, "kill"))
