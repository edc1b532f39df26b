import time


def wait_until(condition, seconds=60):
    """Polls less often as time passes, to leave the cores to the processes that it waits for."""
    start_time = time.monotonic()
    while not condition():
        elapsed_seconds = time.monotonic() - start_time
        assert elapsed_seconds < seconds, f"the condition was still false after {seconds} s"
        time.sleep(min(0.005 + elapsed_seconds / 20, 0.2))
