"""The package's types, as a user's checker sees them."""

import subprocess
import sys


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
