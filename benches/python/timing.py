"""Contenders take turns, and each one's median is its figure."""

import statistics
import time
from collections.abc import Callable, Mapping


def medians(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """In seconds. A first round warms up, and does not count."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def report(work: str, ours: str, peer: str, ratio: float | None) -> None:
    """One row of the table in docs/performance.md."""
    rate = "" if ratio is None else f"{ratio:.2f}\N{MULTIPLICATION SIGN}"
    print(f"| {work} | {ours} | {peer} | {rate} |", flush=True)


def compare(work: str, ours: float, peer: str, theirs: float) -> None:
    report(work, brief(ours), f"{peer}: {brief(theirs)}", theirs / ours)


def brief(seconds: float) -> str:
    units = [(1, "s"), (1e-3, "ms"), (1e-6, "µs")]
    size, unit = next((it for it in units if seconds >= it[0]), (1e-9, "ns"))
    return f"{seconds / size:.2f}{unit}"
