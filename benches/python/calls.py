"""What a good record, a failure and a retry cost in Python."""

import logging
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import tenacity

import remand
from timing import brief, compare, medians, report

GOOD, BAD, RETRIED, WAITED = 1_000_000, 20_000, 5_000, 200


def parse(line: str) -> int:
    return int(line)


def good_records(engine: remand.Engine) -> None:
    lines, table = ["7"] * GOOD, engine.table("good")

    def bare() -> None:
        total = 0
        for line in lines:
            total += parse(line)
        assert total == 7 * GOOD

    def ours() -> None:
        total = 0
        for number in table.map(parse, lines):
            total += number
        assert total == 7 * GOOD

    times = medians({"bare": bare, "ours": ours}, 9)
    more = (times["ours"] - times["bare"]) / GOOD
    peer = f"the loop: {brief(times['bare'] / GOOD)}"
    work = "Python: a good record through `map`, more than in a bare loop"
    report(work, brief(more), peer, None)


def failures(engine: remand.Engine, directory: Path) -> None:
    lines, table = [f"{number},n/a" for number in range(BAD)], engine.table("bad")
    log, file = logging.getLogger("peer"), logging.FileHandler(directory / "log")
    log.addHandler(file)

    def logged() -> None:
        for line in lines:
            try:
                parse(line)
            except ValueError:
                log.exception("cannot parse %r", line)
        assert file.stream is not None
        os.fsync(file.stream)

    def ours() -> None:
        assert list(table.map(parse, lines)) == []
        engine.sync()

    times = medians({"logged": logged, "ours": ours}, 5)
    assert table.counts().recorded == (directory / "log").read_text().count("Traceback") == 6 * BAD
    work = "Python: a failure, settled and on disk"
    compare(work, times["ours"] / BAD, "`logging.exception`", times["logged"] / BAD)


def retries(engine: remand.Engine, name: str, count: int, work: str) -> None:
    """Each record fails once."""
    calls, table = 0, engine.table(name)
    records = [{"amount": "n/a"}] * count

    def flaky(record: dict[str, str]) -> int:
        nonlocal calls
        calls += 1
        if calls % 2:
            raise ValueError("not yet")
        return 1

    def check(results: Iterable[int]) -> None:
        assert sum(results) == count

    retrying = tenacity.retry(stop=tenacity.stop_after_attempt(12))(flaky)
    times = medians(
        {
            "theirs": lambda: check(map(retrying, records)),
            "ours": lambda: check(table.map(flaky, records)),
        },
        5,
    )
    compare(work, times["ours"] / count, "tenacity", times["theirs"] / count)


def retrying(**rule: object) -> dict[str, object]:
    return {"policy": "builtin:rules", "settings": {"rules": [{"decide": "retry", **rule}]}}


def main() -> None:
    logging.getLogger("remand").addHandler(logging.NullHandler())
    with tempfile.TemporaryDirectory() as directory:
        tables = {"edited": retrying(set={"amount": "0"}), "plain": retrying(backoff="0s")}
        with remand.Engine({"store": {"path": f"{directory}/errors"}, "tables": tables}) as engine:
            good_records(engine)
            failures(engine, Path(directory))
            retries(engine, "edited", RETRIED, "Python: a retry with an edit, and its row")
            retries(engine, "plain", WAITED, "Python: a retry without, which waits at least 1 ms")


if __name__ == "__main__":
    main()
