"""Real servers on free loopback ports."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import httpx
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from server.app import DEFAULT_SETTINGS, make_app
from tests.helpers.waiting import wait_until

LONG_REQUEST = {"model": "connect4", "time_ms": 600_000}  # runs until it is cancelled


@contextmanager
def serve_in_thread(engine, settings=DEFAULT_SETTINGS):
    """A real server on a free loopback port. Yields its URL."""
    config = uvicorn.Config(
        make_app(engine, settings), log_level="error", timeout_graceful_shutdown=0
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def run_server_command(*flags, stderr=None):
    """`muzero-serve` in a process group of its own. Yields the process and its URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def is_ready():
        assert process.poll() is None
        with suppress(httpx.TransportError):  # loading certificates would take 20 ms a poll
            return httpx.get(f"{url}/readyz", verify=False).status_code == 200

    command = [sys.executable, "-m", "server", "--port", str(port), *flags]
    process = subprocess.Popen(command, stderr=stderr, start_new_session=True)
    try:
        wait_until(is_ready, 120)
        yield process, url
    finally:
        process.terminate()
        process.wait(60)


def open_request(url, route, fields):
    """Send a POST request, and return its socket without reading the response."""
    body = json.dumps(fields)
    head = f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port))
    connection.sendall((head + body).encode())
    return connection


def read_metric(url, name, **labels):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
