"""`/watch`: streams an Atari episode that the server plays."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from functools import partial
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Response
from fastapi import Request as HttpRequest
from fastapi.sse import format_sse_event
from pydantic import Field

from engine import ActError, InvalidRequest, Reply, SetupError, Unavailable
from engine.contract import INTEGRAL_FLOAT, MAX_SIMULATIONS, ModelVersion, Schema
from engine.front_end import FrontEnd
from engine.games.formats.images import to_png
from engine.games.gym_env import MAX_EPISODE_STEPS, EpisodeStep, make_env, play_episode
from server.body_reader import BodyReader
from server.openapi.operations import SEARCH_ERROR_RESPONSES, STREAM_RESPONSES, describe_json_body
from server.responses import serialize_error
from server.routes.request_runner import RequestRunner
from server.routes.streaming import call_at_request_end, create_event_response

MAX_CONCURRENT_EPISODES = 4
SEND_TIMEOUT_SECONDS = 30  # so that a client that has stopped reading frees its episode
STEP_SECONDS = 4 / 60  # real time: 4 frames per step at 60 Hz


class WatchRequest(Schema):
    model: str = Field(max_length=200)
    model_version: ModelVersion | None = None
    simulations: Annotated[int, Field(ge=0, le=MAX_SIMULATIONS), INTEGRAL_FLOAT] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31), INTEGRAL_FLOAT] = 0
    max_steps: Annotated[int, Field(ge=1, le=MAX_EPISODE_STEPS), INTEGRAL_FLOAT] | None = None


def format_step_event(step: EpisodeStep) -> bytes:
    data = {
        "frame": to_png(step.observation),
        "score": step.score,
        "reply": step.reply.model_dump(),
    }
    return format_sse_event(event="step", data_str=json.dumps(data))


async def generate_events(
    runner: RequestRunner, steps: Iterator[EpisodeStep]
) -> AsyncIterator[bytes]:
    """Advance `steps` in a worker thread, at most once per STEP_SECONDS."""
    step_events = map(format_step_event, steps)
    try:
        next_step_time = time.perf_counter()
        while event := await runner.run_for_stream(lambda: next(step_events, b"")):
            yield event
            next_step_time = max(next_step_time + STEP_SECONDS, time.perf_counter())
            await asyncio.sleep(next_step_time - time.perf_counter())
        yield format_sse_event(event="final", data_str="null")
    except ActError as error:
        runner.access_entry.record_answer(error)
        yield format_sse_event(event="error", data_str=serialize_error(error))


def create_router(engine: FrontEnd, body_reader: BodyReader) -> APIRouter:
    router = APIRouter(responses=SEARCH_ERROR_RESPONSES)
    episode_count = 0

    def release_episode() -> None:
        nonlocal episode_count
        episode_count -= 1

    @router.post(
        "/watch",
        name="watch",
        responses=STREAM_RESPONSES,
        response_class=Response,
        openapi_extra=describe_json_body(WatchRequest),
    )
    async def stream_episode(http_request: HttpRequest) -> Response:
        """Play an Atari episode in real time, as `step` events and then `final` or `error`."""
        nonlocal episode_count
        runner = RequestRunner(http_request)
        request = await runner.process_body(body_reader, WatchRequest.read)
        model = engine.load_version(request.model, request.model_version).info
        if not model.frames:
            raise InvalidRequest("model", "not an Atari model")
        if episode_count >= MAX_CONCURRENT_EPISODES:
            raise Unavailable(None, f"the limit is {MAX_CONCURRENT_EPISODES} concurrent episodes")
        episode_count += 1
        call_at_request_end(release_episode)
        try:
            env = await runner.run(partial(make_env, str(model.env)))
        except SetupError as error:
            raise InvalidRequest("model", str(error)) from None
        options = request.model_dump(include={"model_version", "simulations"})

        def search_state(state: dict[str, Any]) -> Reply:
            reply = engine.act(model.name, state, explain=True, **options)
            runner.access_entry.record_answer(reply)
            return reply

        steps = islice(play_episode(env, model, search_state, request.seed), request.max_steps)
        return create_event_response(generate_events(runner, steps), SEND_TIMEOUT_SECONDS)

    return router
