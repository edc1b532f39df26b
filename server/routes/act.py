"""The search routes."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from functools import partial

from fastapi import APIRouter, Response
from fastapi import Request as HttpRequest
from fastapi.sse import format_sse_event

from engine import ActError, Reply, Request
from engine.front_end import FrontEnd
from engine.scheduling.pending_reply import PendingReply
from server.body_reader import BodyReader
from server.metrics import Metrics
from server.openapi.operations import ACT_BODY, BATCH_BODY, SEARCH_ERROR_RESPONSES, STREAM_RESPONSES
from server.responses import JSON_MEDIA_TYPE, ErrorReply, serialize_error
from server.routes.request_runner import RequestRunner
from server.routes.streaming import create_event_response


def create_router(engine: FrontEnd, body_reader: BodyReader, metrics: Metrics) -> APIRouter:
    router = APIRouter(responses=SEARCH_ERROR_RESPONSES)

    async def start_search(
        runner: RequestRunner, on_progress: Callable[[], object] | None = None
    ) -> PendingReply:
        arrived = time.perf_counter()
        return await runner.process_body(
            body_reader, lambda fields: engine.start(Request.read(fields), on_progress, arrived)
        )

    def serialize_answer(answer: Reply | ActError) -> str:
        metrics.record_answer(answer)
        return answer.model_dump_json() if isinstance(answer, Reply) else serialize_error(answer)

    @router.post("/act", response_model=Reply, openapi_extra=ACT_BODY)
    async def act(http_request: HttpRequest) -> Response:
        """Search a position, and return the search policy, the value and the move."""
        runner = RequestRunner(http_request)
        pending = await start_search(runner)
        await runner.wait_while_connected(pending.future)
        reply = await runner.run(pending.get_reply, try_inline=not pending.state.request.explain)
        runner.access_entry.record_answer(reply)
        return Response(serialize_answer(reply), media_type=JSON_MEDIA_TYPE)

    @router.post("/act/batch", response_model=list[Reply | ErrorReply], openapi_extra=BATCH_BODY)
    async def act_batch(http_request: HttpRequest) -> Response:
        """Search a list of requests concurrently. Return each one's reply or error, in order."""
        runner = RequestRunner(http_request)

        def serialize_item(answer: Reply | ActError) -> str:
            runner.access_entry.record_answer(answer)
            return serialize_answer(answer)

        run_batch = partial(engine.map_batch, convert=serialize_item, arrived=time.perf_counter())
        answers = await runner.process_body(body_reader, run_batch, is_batch=True)
        return Response(f"[{','.join(answers)}]", media_type=JSON_MEDIA_TYPE)

    @router.post(
        "/act/stream", responses=STREAM_RESPONSES, openapi_extra=ACT_BODY, response_class=Response
    )
    async def act_stream(http_request: HttpRequest) -> Response:
        """`/act` as server-sent events: `progress` during the search, then `final` or `error`.

        Closing the stream cancels the search.
        """
        runner = RequestRunner(http_request)
        changed = asyncio.Event()
        notify = partial(asyncio.get_running_loop().call_soon_threadsafe, changed.set)

        def format_progress_event() -> bytes | None:
            if (reply := pending.take_progress()) is None:
                return None
            runner.access_entry.record_stream_event(reply)
            return format_sse_event(event="progress", data_str=reply.model_dump_json())

        async def generate_events() -> AsyncIterator[bytes]:
            answer: Reply | ActError
            try:
                while await changed.wait() and not pending.future.done():
                    changed.clear()
                    if event := await runner.run_for_stream(format_progress_event):
                        yield event
                answer = await runner.run_for_stream(pending.get_reply)
            except ActError as error:
                answer = error
            runner.access_entry.record_stream_event(answer)
            event_name = "final" if isinstance(answer, Reply) else "error"
            yield format_sse_event(event=event_name, data_str=serialize_answer(answer))

        pending = await start_search(runner, notify)
        pending.future.add_done_callback(lambda _: notify())
        return create_event_response(generate_events())

    return router
