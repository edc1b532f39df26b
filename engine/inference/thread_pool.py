"""Threads that evaluate the parts of one batch on the CPU. They sleep when there is none."""

import math
import os
import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

Completions = queue.SimpleQueue[Exception | None]

tasks: queue.SimpleQueue[tuple[Callable[[], None], Completions]] = queue.SimpleQueue()
workers: list[threading.Thread] = []


def count_usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the cores that this process may use, which in a container is fewer than the host's."""
    limits = [os.process_cpu_count() or 1]
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such control group, or its quota is "max"
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
            if int(quota) > 0:
                limits.append(math.ceil(int(quota) / int(period)))
    return min(limits)


def run_task(task: Callable[[], None], completions: Completions) -> None:
    try:
        task()
    except Exception as error:
        completions.put(error)
    else:
        completions.put(None)


def run_worker() -> None:
    while True:
        run_task(*tasks.get())


def run_parallel(parts: Sequence[Callable[[], None]]) -> None:
    """Run every part. The caller takes any that no worker has begun, as on a busy machine."""
    while len(workers) < len(parts) - 1:
        worker = threading.Thread(target=run_worker, name="inference", daemon=True)
        workers.append(worker)
        worker.start()
    completions = Completions()
    for part in parts[1:]:
        tasks.put((part, completions))
    run_task(parts[0], completions)
    with suppress(queue.Empty):
        while completions.qsize() < len(parts):
            run_task(*tasks.get_nowait())
    for error in [completions.get() for _ in parts]:
        if error:
            raise error
