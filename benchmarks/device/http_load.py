"""An HTTP load generator that takes little of the processor that it shares with the server."""

import asyncio
import json
import re
import time
from itertools import cycle
from typing import NamedTuple

import uvloop

HEAD = b"POST /act HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n"
LENGTH = re.compile(rb"content-length: (\d+)")
SIMULATIONS = re.compile(rb'"simulations":(\d+)')


class Response(NamedTuple):
    status: int
    simulations: int
    seconds: float


def encode_request(body):
    content = json.dumps(body).encode()
    return HEAD % len(content) + content


async def run_client(port, requests, is_finished, responses):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while not is_finished() and (request := next(requests, None)):
        start = time.perf_counter()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(LENGTH.search(head)[1]))
        status = int(head.split(maxsplit=2)[1])
        simulations = int(SIMULATIONS.search(body[-200:])[1]) if status == 200 else 0
        responses.append(Response(status, simulations, time.perf_counter() - start))
    writer.close()


def generate_load(port, bodies, client_count, is_finished=None):
    """Send `bodies` in a loop until `is_finished()`, or else once. Returns every Response."""
    encoded = list(map(encode_request, bodies))
    requests = cycle(encoded) if is_finished else iter(encoded)
    responses = []

    async def run_clients():
        arguments = port, requests, is_finished or (lambda: False), responses
        await asyncio.gather(*(run_client(*arguments) for _ in range(client_count)))

    uvloop.run(run_clients())
    return responses
