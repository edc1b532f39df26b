"""Runs evaluation games concurrently, so that their searches share batches."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

DEFAULT_THREAD_COUNT = 8


def map_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    thread_count: int = DEFAULT_THREAD_COUNT,
    quiet: bool = False,
) -> list[Result]:
    """Return the results in order. Unless `quiet`, a terminal shows a progress bar."""
    items = list(items)
    executor = ThreadPoolExecutor(thread_count)
    try:
        results = executor.map(function, items)
        return list(tqdm(results, total=len(items), leave=False, disable=quiet or None))
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
