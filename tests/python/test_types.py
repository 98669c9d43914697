"""The package's types, as a user's checker sees them."""

import inspect
import os
import subprocess
import sys

import remand
import remand.spark
from support import REPOSITORY


def test_the_stub_matches_the_native_module(project):
    checked = subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", "remand._native"], capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stdout


def test_results_keep_their_types(project):
    (project.path / "job.py").write_text("""
from collections.abc import Iterator
from typing import assert_type
import remand

orders = remand.Engine().table("orders")

@orders.guard
def parse(line: str) -> int: return int(line)

@orders.guard(record="line")
async def fetch(pool: object, line: str) -> bytes: return b""

async def main() -> None:
    assert_type(parse("1"), int | None)
    assert_type(await fetch(None, "1"), bytes | None)
    assert_type(orders.map(float, ["1"]), Iterator[float])
    assert_type(next(iter(remand.errors(table="orders"))).line, int | None)
    parse(1)  # type: ignore[arg-type]
    remand.errors(tabel="orders")  # type: ignore[call-arg]
""")
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "job.py"], capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stdout


def test_every_name_and_parameter_of_each_release_stays():
    def facts(name, item):
        yield name
        if inspect.isclass(item):
            members = {**getattr(item, "__annotations__", {}), **vars(item)}
            for member, value in members.items():
                if not member.startswith("_") or member == "__init__":
                    yield from facts(f"{name}.{member}", inspect.isfunction(value) and value)
        elif inspect.isfunction(item):
            yield from (f"{name}({it})" for it in inspect.signature(item).parameters)

    now = {
        fact
        for module in (remand, remand.spark)
        for name in module.__all__
        for fact in facts(f"{module.__name__}.{name}", getattr(module, name))
    }
    if release := os.environ.get("REMAND_SNAPSHOT"):
        with open(REPOSITORY / "tests/fixtures" / release / "python.txt", "x") as snapshot:
            snapshot.writelines(f"{fact}\n" for fact in sorted(now))
    snapshots = REPOSITORY.glob("tests/fixtures/*/python.txt")
    promised = {fact for snapshot in snapshots for fact in snapshot.read_text().split()}
    assert promised
    assert promised - now == set()
