"""Opening and closing, signals, forks, and the fleet."""

import signal
import socket

import pytest

import remand
from support import PROBE, fail, wait_until

FLEET = '[store.forward]\nurl_env = "DATABASE_URL"\n'
RECORD_TWO = """
import os, sys, time, remand
def work(engine):
    list(engine.table("orders").map(int, "ab"))
"""


@pytest.mark.parametrize(
    "ending", ["pass", "raise ValueError", "raise KeyboardInterrupt", "sys.exit(1)"]
)
def test_rows_are_durable_however_the_block_ends(project, ending):
    code = f"""
try:
    with remand.Engine() as engine:
        work(engine)
        {ending}
finally:
    os.kill(os.getpid(), 9)"""
    project.script(RECORD_TWO + code, exits=-9)
    assert len(project.rows()) == 2


@pytest.mark.parametrize(
    "code", ["engine = remand.Engine(); work(engine)", "work(remand.Engine()); os._exit(0)"]
)
def test_an_engine_that_is_never_closed_keeps_its_rows(project, code):
    project.script(RECORD_TWO + code)
    assert len(project.rows()) == 2


def test_a_table_or_a_guard_keeps_its_engine_open(project):
    assert remand.Engine().table("orders").guard(fail)("a") is None
    assert list(remand.Engine().table("orders").map(fail, "b")) == []
    assert len(project.rows()) == 2


def test_closing_lets_go_of_the_store_whatever_is_still_held(project):
    with remand.Engine(writer="one") as engine:
        orders = engine.table("orders")
        results, rows = orders.map(int, "a1b"), iter(engine.errors())
        assert (next(results), next(rows).payload) == (1, "a")
        with pytest.raises(remand.StoreError, match="writer `one`"):
            remand.Engine(writer="one")
    remand.Engine(writer="one").close()
    engine.close()
    for call in (engine.sync, lambda: next(results), lambda: orders.guard(fail)("c")):
        with pytest.raises(remand.Error, match="the engine is closed"):
            call()


def test_a_config_is_a_file_or_a_dict(project, monkeypatch):
    keys = {"store": {"path": project.path / "kept"}, "defaults": {"policy": "builtin:drop"}}
    with remand.Engine(keys) as engine:
        assert engine.table("any").handle(ValueError(), remand.Attempts("")) == remand.Dropped()
    with remand.Engine() as engine:
        monkeypatch.chdir("/")
        list(engine.table("orders").map(fail, "a"))
        assert len(list(engine.errors())) == 1
    for config, says in [
        (project.path / "missing.toml", "missing.toml: cannot be read"),
        (project.configure("polcy = 1"), "remand.toml:2: tables.orders.polcy"),
        ({"defaults": {"retry": {"max_attempts": "x"}}}, "defaults.retry.max_attempts"),
        ({"defaults": {"policy": len}}, "TOML could not"),
    ]:
        with pytest.raises(remand.ConfigError, match=says):
            remand.Engine(config)


def test_a_full_store_stops_the_job(table):
    with pytest.raises(remand.StoreError, match="the error table is full"):
        list(table('[store]\nmax_size = "64 KiB"').map(fail, ["x" * 1000] * 100))


def test_ctrl_c_ends_a_backoff_and_is_not_put_to_the_policy(project):
    project.configure(PROBE + "settings.delay_ms = 30000")
    job = project.start_script("""
        import remand
        with remand.Engine() as engine:
            list(engine.table("orders").map(int, ["kept", "!retry"]))""")
    wait_until("it backs off", lambda: '"retried":1' in project.command("status", "--json"))
    job.send_signal(signal.SIGINT)
    assert job.wait(10) == -signal.SIGINT
    assert [row["payload"] for row in project.rows()] == ["kept"]


@pytest.mark.parametrize("switch", ["enable", "disable"])
def test_a_policys_panic_is_a_fault_whatever_faulthandler_does(project, switch):
    project.configure(PROBE + 'on_policy_fault = "record"')
    project.script(f"""
        import faulthandler, remand
        faulthandler.{"disable" if switch == "enable" else "enable"}()
        with remand.Engine() as engine:
            faulthandler.{switch}()
            list(engine.table("orders").map(int, ["!panic", "!loop", "!allocate"]))""")
    assert [bool(row["fault"]) for row in project.rows()] == [True] * 3


def test_a_forked_child_gets_a_clear_error_and_harms_nothing(project):
    code = """
with remand.Engine() as engine:
    work(engine)
    orders, rows = engine.table("orders"), engine.errors()
    if (child := os.fork()) == 0:
        results = orders.map(int, "1")
        for call in (remand.Engine, engine.sync, lambda: list(rows), lambda: next(results)):
            try:
                call()
            except remand.Error as error:
                print(error)
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    work(engine)
    assert os.system(f"{os.environ['REMAND_BINARY']} status >/dev/null") == 0"""
    assert project.script(RECORD_TWO + code).count('get_context("spawn")') == 4
    assert len(project.rows()) == 4


def test_a_child_that_lives_on_does_not_keep_the_store_locked(project):
    code = """
import multiprocessing
with remand.Engine(writer="one") as engine:
    pool = multiprocessing.get_context("fork").Pool(2)
    work(engine)
with remand.Engine(writer="one") as engine:
    print(len(list(engine.errors())), pool.map(abs, [-1]))
pool.terminate()"""
    assert project.script(RECORD_TWO + code) == "2 [1]\n"


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_workers_each_open_an_engine(project, method):
    code = f"""
import multiprocessing
def task(together):
    with remand.Engine() as engine:
        together.wait()
        work(engine)
if __name__ == "__main__":
    context = multiprocessing.get_context("{method}")
    together = context.Barrier(3)
    workers = [context.Process(target=task, args=[together]) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()"""
    project.script(RECORD_TWO + code)
    assert len(project.rows()) == 6
    assert "default-3" in project.command("status")


def test_rows_reach_the_fleet_and_its_actions_reach_the_job(project, table, database):
    list(table(FLEET).map(fail, "a"))
    wait_until("it is forwarded", lambda: "python.ValueError" in fleets_rows(project))
    project.command("errors", "dismiss", "--fleet", "--table", "orders", "--reason", "a test")
    wait_until("the job has dismissed it", lambda: list(remand.errors(status="dismissed")))


def fleets_rows(project):
    return project.command("errors", "list", "--fleet")


def test_a_fleet_that_hangs_loses_no_row_and_ctrl_c_ends_the_wait(project, monkeypatch):
    project.configure(FLEET)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("DATABASE_URL", f"postgres://u@127.0.0.1:{silent.getsockname()[1]}/d")
        job = project.start_script(RECORD_TWO + "with remand.Engine() as it: work(it); print()")
        job.stdout.readline()
        wait_until("it is closing", lambda: len(project.rows()) == 2)
        job.send_signal(signal.SIGINT)
        assert job.wait(10) == -signal.SIGINT
    assert len(project.rows()) == 2
