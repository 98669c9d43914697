"""Reading rows, and replaying them."""

import datetime
import json
import os
import pickle
import shutil
import urllib.request

import polars
import pyarrow
import pytest

import remand
from support import PROBE, REPOSITORY, fail, rules


def test_a_row_has_the_fields_of_its_json(project, table):
    list(table().map(fail, [{"a": 1}]))
    [row], [shown] = remand.errors(), project.rows()
    assert [name.rstrip("_") for name in remand.Row.__annotations__] == list(shown)
    assert row.as_dict() == {**shown, "time": datetime.datetime.fromisoformat(shown["time"])}
    assert pickle.loads(pickle.dumps(row)) == row
    assert not hasattr(row, "other")


def test_rows_are_chosen(project):
    with remand.Engine() as engine:
        list(engine.table("orders").map(int, ["a", None, "b"], source="one"))
        list(engine.table("other").map(int, ["c"]))
        first, *_, last = engine.errors()
    later = last.time + datetime.timedelta(seconds=1)
    for conditions, records in [
        ({"table": "orders", "status": "open", "column": None}, ["a", None, "b"]),
        ({"code": "*.Type*"}, [None]),
        ({"cause": first.fingerprint}, ["a", "b"]),
        ({"source": "one", "newest_first": True}, ["b", None, "a"]),
        ({"search": "'C'"}, ["c"]),
        ({"id": last.id}, ["c"]),
        ({"since": later}, []),
        ({"since": first.time, "until": later}, ["a", None, "b", "c"]),
    ]:
        assert [row.record() for row in engine.errors(**conditions)] == records, conditions
    with pytest.raises(TypeError, match="cannot be chosen by"):
        engine.errors(tabel="orders")
    with pytest.raises(ValueError, match="expected one of `open`"):
        engine.errors(status="closed")


def test_rows_are_an_arrow_stream_that_can_be_read_again(table):
    assert polars.DataFrame(remand.errors()).shape == (0, len(remand.Row.__annotations__))
    list(table().map(fail, [*map(str, range(3000)), b"\xff"]))
    rows = remand.errors(table="orders")
    frame, arrow = polars.DataFrame(rows), pyarrow.table(rows)
    assert frame["payload"].to_list() == [*map(str, range(3000)), None]
    assert frame["line"].sum() == 3001 * 3002 // 2
    assert arrow["payload_base64"][3000].as_py() == "/w=="
    assert arrow["time"][0].as_py() == next(iter(rows)).time


def test_a_replay_resolves_rows_and_makes_no_new_ones(project, table):
    orders = table()
    list(orders.map(int, ["1.5", "x", "2.5"]))
    seen = []
    mended = orders.guard(lambda text: seen.append(float(text)))
    assert orders.replay(mended, search="1.5") == remand.Replayed(1, 0, 0)
    assert orders.replay(lambda text: mended(text)) == remand.Replayed(1, 1, 0)
    assert orders.replay(fail) == remand.Replayed(0, 1, 0)
    assert seen == [1.5, 2.5]
    assert [(row["status"], row["replays"], row["line"]) for row in project.rows()] == [
        ("resolved", 1, 1),
        ("open", 2, 2),
        ("resolved", 1, 3),
    ]
    [row] = remand.errors(status="open")
    assert (row.message, row.record()) == ("refused", "x")


def test_a_replay_goes_through_todays_policy(project):
    with remand.Engine() as engine:
        orders = engine.table("orders")
        list(orders.map(lambda it: int(it["n"]), [{"n": "x"}]))
        project.configure(rules('{ decide = "retry", set.n = "7" }'))
        engine.reload()
        assert orders.replay(lambda it: int(it["n"])).resolved == 1
    assert project.rows()[0]["repair"]["policy"] == "builtin:rules"


@pytest.mark.parametrize("ending", [KeyboardInterrupt, remand.Escalated])
def test_a_replay_that_is_cut_short_keeps_what_it_did(table, ending):
    def send(text):
        if text == "b":
            raise KeyboardInterrupt if ending is KeyboardInterrupt else MemoryError

    orders = table()
    list(orders.map(fail, "abc"))
    with pytest.raises(ending) as _keeps_its_frames:
        orders.replay(send)
    assert [row.status for row in remand.errors()] == ["resolved", "open", "open"]
    assert orders.replay(len).resolved == 2


def test_a_replay_ends_and_is_alone(table):
    orders = table()
    list(orders.map(fail, "a"))
    assert orders.replay(lambda _: list(orders.map(fail, "b"))).resolved == 1
    with pytest.raises(remand.Error, match="is replaying it"):
        orders.replay(lambda _: orders.replay(len))


def test_the_commands_rows_can_be_replayed_here_and_then_there(project):
    shutil.copytree(REPOSITORY / "docs/quickstart", ".", dirs_exist_ok=True)
    project.command("load", "orders", "orders.csv")
    with remand.Engine() as engine:
        assert engine.table("orders").replay(fail).failed == 4
    [row] = remand.errors(search="n/a")
    assert "1 resolved" in project.command(
        "replay", "orders", "--id", row.id, "--set-null", "amount"
    )


def test_the_command_and_the_page_work_on_a_running_job(project, table):
    orders = table()
    list(orders.map(int, ["1", "<b>", "x"]))
    [writer] = json.loads(project.command("status", "--json"))["writers"]
    assert (writer["pid"], writer["tables"][0]["counts"]["records"]) == (os.getpid(), 3)
    first, second = project.rows()
    project.command("errors", "dismiss", first["id"], "--reason", "a test")

    page = project.start(os.environ["REMAND_BINARY"], "ui", "--listen", "127.0.0.1:0")
    origin, token = page.stdout.readline().strip().split("/?token=")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.addheaders = [("Authorization", f"Bearer {token}")]
    for route in ("causes?table=orders", f"causes/{second['fingerprint']}", f"rows/{second['id']}"):
        with direct.open(f"{origin}/api/v1/{route}") as answer:
            assert "python.ValueError" in answer.read().decode()

    project.configure(PROBE)
    project.command("reload")
    list(orders.map(int, ["!drop"]))
    assert [row.status for row in remand.errors()] == ["dismissed", "open"]
