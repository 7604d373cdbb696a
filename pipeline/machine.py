"""What this process may use, container limits included, and a way to use it."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
CGROUP, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _own_cgroups(controller: str) -> list[Path]:
    """The folders of this process's control group and of those above it, since each may set a limit."""
    folders = []
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            own = Path(group.lstrip("/"))
            folders += [CGROUP / controllers / part for part in (own, *own.parents)]
    return folders


def _numbers(*paths: Path) -> list[int]:
    """The numbers in these files; none if a file is absent or says that there is no limit."""
    try:
        numbers = [int(word) for path in paths for word in path.read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if min(numbers, default=0) > 0 else []


def cpu_count() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _own_cgroups("cpu"):
        if quota := _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            cpus = min(cpus, math.ceil(quota[0] / quota[1]))
    return cpus


def free_memory() -> int:
    """Bytes that this process can still take."""
    import psutil

    free = psutil.virtual_memory().available
    for group in _own_cgroups("memory"):
        if limit := _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes"):
            free = min(free, limit[0] - max(_held_by(group), psutil.Process().memory_info().rss))
    return free


def _held_by(group: Path) -> int:
    """What a group's processes hold, without the file cache, which gives way."""
    statistics = group / "memory.stat"
    rows = dict(line.split() for line in statistics.read_text().splitlines()) if statistics.exists() else {}
    return int(rows.get("anon") or rows.get("total_rss") or 0)


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result, None, None]:
    """`map` on threads. Results keep their order, and only a few items are held at a time."""
    threads = threads or cpu_count()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while pending and (len(pending) > 2 * threads or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
