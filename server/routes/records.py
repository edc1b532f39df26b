"""`/records/read` and `/records/write`: a board game's records, from and to their file formats."""

import base64
from functools import partial
from itertools import islice
from typing import Self

from fastapi import APIRouter
from fastapi import Request as HttpRequest
from pydantic import BaseModel, Field, model_validator

from engine import InvalidRequest
from engine.contract import Schema
from engine.errors import quote
from engine.front_end import FrontEnd
from server.boards import create_presenter
from server.boards.presenter import Presenter
from server.boards.replay import replay_tree
from server.body_reader import BodyReader
from server.openapi.operations import ERROR_RESPONSES, describe_json_body
from server.records.record import MAX_TEXT_LENGTH, GameResult, Index, ListedGame, MoveTree, Record
from server.routes.request_runner import RequestRunner

MAX_GAMES = 2000
MAX_WARNINGS = 5
SOURCE_FIELDS = ("text", "file", "record")


class ReadRequest(Schema):
    model: str = Field(max_length=200)
    text: str | None = Field(None, description="PGN, FEN, SGF, KIF, SFEN or a list of moves.")
    file: str | None = Field(None, description="The same, as a file's bytes in base64.")
    record: Record | None = Field(None, description="A record to check against the rules.")
    index: Index | None = Field(None, description="Which of several games to read.")

    @model_validator(mode="after")
    def check_source(self) -> Self:
        if sum(getattr(self, name) is not None for name in SOURCE_FIELDS) != 1:
            raise ValueError("give one of text, file and record")
        return self


class GameSummary(BaseModel):
    players: list[str]
    result: GameResult | None
    event: str


class ReadReply(BaseModel):
    games: list[GameSummary]
    record: Record | None = Field(None, description="Null if there are several games, no `index`.")
    warnings: list[str] = Field([], description="What was left out of `record`, and why.")


class WriteRequest(Schema):
    model: str = Field(max_length=200)
    record: Record
    format: str = Field(max_length=20, description="A name from the `formats` of `/position`.")
    node: Index = Field(0, description="The node whose position or line some formats hold.")


class WriteReply(BaseModel):
    text: str


def list_games(presenter: Presenter, request: ReadRequest) -> list[ListedGame]:
    if record := request.record:
        read_moves = partial(MoveTree, record.start, record.nodes)
        return [ListedGame(read_moves, record.players, record.result, record.headers)]
    content = request.text or base64.b64decode(request.file or "", validate=True)
    if len(content) > MAX_TEXT_LENGTH:
        raise ValueError(f"it is too long: the limit is {MAX_TEXT_LENGTH >> 20} MiB")
    text = content if isinstance(content, str) else presenter.decode_file(content)
    # JSON can hold a lone surrogate, which no reply could.
    text = text.encode(errors="replace").decode().replace("\ufeff", "").strip()
    games = list(islice(presenter.list_games(text), MAX_GAMES + 1)) if text else []
    if not games:
        raise ValueError("there is no position or game in it")
    if len(games) > MAX_GAMES:
        raise ValueError(f"it holds more than {MAX_GAMES} games")
    return games


def read_game(engine: FrontEnd, presenter: Presenter, game: ListedGame) -> tuple[Record, list[str]]:
    """Return the legal part of `game`, and warnings about the rest."""
    tree = game.read_moves()
    start, nodes, _, errors = replay_tree(presenter, tree, engine.limits)
    if errors and len(nodes) == 1:
        raise ValueError(errors[0])
    warnings = [*(f"{error}. The line stops before it." for error in errors), *tree.warnings]
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"{len(warnings) - MAX_WARNINGS} more lines stop early."]
    record = Record(
        start=start, nodes=nodes, players=game.players, result=game.result, headers=game.headers
    )
    return record, warnings


def read_record(engine: FrontEnd, fields: object) -> ReadReply:
    request = ReadRequest.read(fields)
    presenter = create_presenter(engine, request.model)
    try:
        games = list_games(presenter, request)
        summaries = [GameSummary.model_validate(game, from_attributes=True) for game in games]
        if request.index is None and len(games) > 1:
            return ReadReply(games=summaries)
        if (index := request.index or 0) >= len(games):
            raise InvalidRequest("index", f"the last game's index is {len(games) - 1}")
        record, warnings = read_game(engine, presenter, games[index])
    except ValueError as error:
        field = next(name for name in SOURCE_FIELDS if getattr(request, name) is not None)
        raise InvalidRequest(field, str(error)) from None
    return ReadReply(games=summaries, record=record, warnings=warnings)


def write_record(engine: FrontEnd, fields: object) -> WriteReply:
    request = WriteRequest.read(fields)
    presenter = create_presenter(engine, request.model)
    formats = {item.name: item for item in presenter.formats}
    if request.format not in formats:
        raise InvalidRequest("format", f"{quote(request.format)} is none of {', '.join(formats)}")
    try:
        tree = MoveTree(request.record.start, request.record.nodes)
        _, nodes, positions, errors = replay_tree(presenter, tree, engine.limits)
        if errors:
            raise ValueError(errors[0])
        if request.node >= len(nodes):
            raise InvalidRequest("node", f"the last node's index is {len(nodes) - 1}")
        record = request.record.model_copy(update={"nodes": nodes})
        return WriteReply(text=formats[request.format].write(record, positions, request.node))
    except ValueError as error:
        raise InvalidRequest("record", str(error)) from None


def create_router(engine: FrontEnd, body_reader: BodyReader) -> APIRouter:
    router = APIRouter(prefix="/records", responses=ERROR_RESPONSES)

    @router.post("/read", openapi_extra=describe_json_body(ReadRequest))
    async def read_game_record(http_request: HttpRequest) -> ReadReply:
        """Read a position or a game, with its headers, comments and side lines."""
        process = partial(read_record, engine)
        return await RequestRunner(http_request).process_body(body_reader, process)

    @router.post("/write", openapi_extra=describe_json_body(WriteRequest))
    async def write_game_record(http_request: HttpRequest) -> WriteReply:
        """Write a record in one of its game's formats."""
        process = partial(write_record, engine)
        return await RequestRunner(http_request).process_body(body_reader, process)

    return router
