"""A forked child's copies of a store's files.

A lock lasts until every copy of its file is closed. So a child that only does sums, as in a
`multiprocessing.Pool`, would keep its parent's store locked after the parent had closed it.
"""

import os
from contextlib import suppress
from pathlib import Path

_stores: set[str] = set()


def watch(store: Path) -> None:
    _stores.add(os.path.join(os.path.realpath(store), ""))


def _let_go() -> None:
    if not _stores:
        return
    with suppress(OSError), open(os.devnull, "rb") as nothing:
        for number in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                if os.readlink(f"/proc/self/fd/{number}").startswith(tuple(_stores)):
                    # The number stays taken, as what was inherited still names it.
                    os.dup2(nothing.fileno(), int(number), inheritable=False)


os.register_at_fork(after_in_child=_let_go)
