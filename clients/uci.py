"""The chess model as a UCI engine: standalone, or as a bridge to a server."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, ClassVar, cast

import numpy as np

from clients.protocols.background_search import STOP_TIMEOUT_SECONDS, BackgroundSearch, SearchEnd
from clients.protocols.command_loop import run_protocol
from clients.protocols.go_params import GoParams
from clients.protocols.mate_search import MateStream
from clients.protocols.options import Option
from clients.protocols.player import Player
from clients.protocols.time_control import MIN_WAIT_MS, Clock, TimeLimits
from engine import ActError, Candidate, Reply, SetupError
from engine.contract import MAX_LEVEL, MAX_SIMULATIONS, MAX_TIME_MS
from engine.errors import quote
from engine.games import make_game
from engine.games.game import BoardGame, BoardPosition
from engine.games.scores import compute_wdl, value_to_centipawns

# The bundled model's level for each rating, on the scale of Stockfish 15.1's UCI_Elo.
# The inner two are from matches, and the ends are extrapolated.
LEVEL_BY_ELO = {800: 1.0, 1400: 4.0, 1800: 6.5, 2100: 10.0}


class UciHandler:
    GAME: ClassVar[str] = "chess"
    PROTOCOL = "uci"
    POSITION_FORMAT = "fen"
    WHITE_MOVES_FIRST = True
    NULL_MOVE = "0000"
    OPTION_NAMES: dict[str, str] = {}  # this protocol's name for a UCI option, where it differs

    def __init__(self, player: Player, model: str, write_line: Callable[[str], None]) -> None:
        self.player = player
        self.write_line = write_line
        self.game = cast(BoardGame, make_game(self.GAME))
        self.options = {option.name.lower(): option for option in self.create_options(model)}
        self.search: BackgroundSearch | None = None
        self.ponderhit_limits = TimeLimits()  # counted from `ponderhit`
        self.is_pondering = False
        self.commands: dict[str, Callable[[str], None]] = {
            self.PROTOCOL: self.handle_handshake,
            f"{self.PROTOCOL}newgame": self.handle_new_game,
            "isready": self.handle_isready,
            "setoption": self.handle_setoption,
            "position": self.handle_position,
            "go": self.handle_go,
            "ponderhit": self.handle_ponderhit,
            "stop": self.handle_stop,
            "gameover": self.handle_stop,
        }
        self.handle_position("startpos")

    def create_options(self, model: str) -> list[Option]:
        options = [
            Option("Model", model),
            Option("Dynamics", "learned", ("learned", "rules")),
            Option("Max Simulations", MAX_SIMULATIONS, range(MAX_SIMULATIONS + 1)),
            Option("Temperature", 0, range(1001)),  # in hundredths
            Option("Level", self.player.level or 0, range(MAX_LEVEL + 1)),  # 0 is full strength
            Option("UCI_LimitStrength", False),
            Option("UCI_Elo", 1500, range(min(LEVEL_BY_ELO), max(LEVEL_BY_ELO) + 1)),
            Option("Hash", 768, range(1, 1 << 20)),
            Option("Threads", 2, range(1, 1025)),
            Option("Move Overhead", 30, range(60_001)),
            Option("MultiPV", 1, range(1, 257)),
            Option("Ponder", False),
            Option("UCI_ShowWDL", False),
            Option("SyzygyPath", "<empty>"),  # never read, but lichess-bot sets it by default
        ]
        return [
            replace(option, name=self.OPTION_NAMES.get(option.name, option.name))
            for option in options
        ]

    def get_option(self, uci_name: str) -> Any:
        """Return an option's value, or None if this protocol lacks the option."""
        option = self.options.get(self.OPTION_NAMES.get(uci_name, uci_name).lower())
        return option and option.value

    def get_level(self) -> float | None:
        """Return the level that the options select, or None for full strength."""
        if self.get_option("UCI_LimitStrength"):
            elo = self.get_option("UCI_Elo")
            return float(np.interp(elo, list(LEVEL_BY_ELO), list(LEVEL_BY_ELO.values())))
        return self.get_option("Level") or None

    def handle_line(self, line: str) -> bool:
        """As the protocol requires, tokens before the first known command are skipped."""
        for token in re.finditer(r"\S+", line):
            command = token[0].lower()
            if command == "quit":
                return False
            if command in self.commands:
                self.commands[command](line[token.end() :].strip())
                break
        return True

    def handle_eof(self) -> None:
        """Wait for a search that ends without further input."""
        if self.search and not self.search.is_held:
            self.search.join()

    def handle_handshake(self, _: str) -> None:
        self.write_line(f"id name muzero-server {version('muzero-server')}")
        self.write_line("id author the muzero-server contributors")
        for option in self.create_options(self.get_option("Model")):
            self.write_line(option.format_declaration())
        self.write_line(f"{self.PROTOCOL}ok")

    def handle_isready(self, _: str) -> None:
        if not self.search or self.search.has_ended:
            self.load_model()
        self.write_line("readyok")

    def handle_setoption(self, arguments: str) -> None:
        name_clause, *value = re.split(r"(?i)\svalue\s", arguments + " ", maxsplit=1)
        name = " ".join(name_clause.split()[1:])
        try:
            if name.lower() not in self.options:
                raise ValueError(f"there is no option {quote(name)}")
            self.options[name.lower()].set_value("".join(value).strip())
        except ValueError as error:
            self.write_error(error)

    def handle_new_game(self, _: str) -> None:
        self.stop_search()
        self.handle_position("startpos")

    def handle_position(self, arguments: str) -> None:
        start, *moves = re.split(r"(?i)\bmoves\b", arguments, maxsplit=1)
        self.state: dict[str, Any] = {"moves": "".join(moves)}
        # Stays None if `arguments` is invalid, so that `go` does not search the previous position.
        self.position: BoardPosition | None = None
        keyword, *fen_fields = start.split() or [""]
        if keyword.lower() == self.POSITION_FORMAT:
            self.state[self.POSITION_FORMAT] = " ".join(fen_fields)
        elif keyword.lower() != "startpos" or fen_fields:
            self.write_error(f"position: expected startpos or {self.POSITION_FORMAT}, then moves")
            return
        try:
            self.position = self.read_position(self.state)
        except ActError as error:
            self.write_error(error)

    def read_position(self, state: dict[str, Any]) -> BoardPosition:
        return self.game.read(state)

    def handle_go(self, arguments: str) -> None:
        self.stop_search()
        if not self.player.client:  # an unreachable server would block here, past the deadline
            self.load_model()
        self.start_search(GoParams.parse(arguments))

    def handle_ponderhit(self, _arguments: str) -> None:
        if self.search and self.search.is_held:
            now = time.monotonic()
            budget_ms, _, max_wait_ms = self.ponderhit_limits
            self.is_pondering = False
            self.search.release(now + budget_ms / 1000, now + max_wait_ms / 1000)

    def handle_stop(self, _: str) -> None:
        self.stop_search()

    def load_model(self) -> None:
        try:
            self.player.load_model(*map(self.get_option, ("Model", "Threads", "Hash")))
            self.game.warm_up()
        except (ActError, SetupError) as error:
            self.write_error(error)

    def start_search(self, params: GoParams) -> None:
        start_time = time.monotonic()
        root_moves = self.list_root_moves(params)
        limits = self.compute_time_limits(params, len(root_moves))
        has_limit = limits.budget_ms < math.inf or (params.nodes, params.depth) != (None, None)
        is_held = params.infinite or params.ponder
        self.ponderhit_limits = limits
        self.is_pondering = params.ponder
        if params.ponder and not has_limit:
            self.ponderhit_limits = TimeLimits(budget_ms=0)

        time_ms = None  # the model's default budget
        if is_held:
            time_ms = math.inf
        elif has_limit:
            time_ms = max(0.0, limits.budget_ms - 1000 * (time.monotonic() - start_time))
        simulations = params.compute_simulation_limit(self.get_option("Max Simulations"))
        if params.mate and simulations is None and self.player.model_info:
            simulations = self.player.model_info.simulations  # the rest of the time is the solver's
        level = self.get_level()
        replies = self.player.stream_replies(
            self.get_option("Model"),
            self.state,
            simulations,
            time_ms,
            tree_bytes=self.get_option("Hash") << 20,
            dynamics=self.get_option("Dynamics"),
            level=level,
            temperature=0 if level else self.get_option("Temperature") / 100,
            allow_moves=root_moves,
        )
        if params.mate and self.position:
            solver_ms = min(math.inf if is_held else limits.budget_ms, MAX_TIME_MS)
            replies = MateStream(replies, self.position, params.mate, start_time + solver_ms / 1000)
        if not root_moves:
            replies.cancel()
        self.search = BackgroundSearch(
            replies,
            on_reply=self.write_info,
            on_end=partial(self.write_best_move, self.position, root_moves),
            soft_deadline=math.inf if is_held else start_time + limits.timeout_ms / 1000,
            hard_deadline=math.inf if is_held else start_time + limits.max_wait_ms / 1000,
            is_held=is_held,
        )

    def stop_search(self) -> None:
        if self.search:
            # After a ponder miss the move is discarded, and the engine's own clock is running.
            self.search.stop(MIN_WAIT_MS / 1000 if self.is_pondering else STOP_TIMEOUT_SECONDS)

    def list_root_moves(self, params: GoParams) -> list[str]:
        """Return the legal moves in `params.searchmoves`, or all legal moves if it has none."""
        if self.position is None:
            return []
        actions = []
        for move in params.searchmoves:
            with suppress(ValueError):
                actions.append(self.position.parse(move))
        return [self.position.spell(action) for action in actions or self.position.legal_actions()]

    def get_clock(self, params: GoParams) -> Clock | None:
        is_first_player = self.position is not None and self.position.first_player
        is_white = is_first_player == self.WHITE_MOVES_FIRST
        return params.get_clock(is_white, self.get_option("Move Overhead"))

    def compute_time_limits(self, params: GoParams, move_count: int) -> TimeLimits:
        overhead_ms = self.get_option("Move Overhead")
        return params.compute_time_limits(self.get_clock(params), move_count, overhead_ms)

    def get_win_declaration(self, position: BoardPosition | None) -> str | None:
        """Return the token that replaces the best move if the side to move can declare a win."""
        return None

    def write_best_move(
        self, position: BoardPosition | None, root_moves: list[str], end: SearchEnd
    ) -> None:
        if end.error_message and root_moves:
            self.write_error(end.error_message)
        if declaration := self.get_win_declaration(position):
            line = [declaration]
        elif end.reply and end.reply.move:
            line = end.reply.candidates[0].pv
        elif end.is_refused or not root_moves:
            line = [self.NULL_MOVE]
        else:  # a draw by rule or an unreachable server still needs a legal move
            line = root_moves[:1]
        self.write_line("bestmove " + " ponder ".join(line[:2]))

    def write_info(self, reply: Reply) -> None:
        nodes = max(1, reply.simulations)
        time_ms = max(1, round(reply.time_ms))
        for rank, candidate in enumerate(reply.candidates[: self.get_option("MultiPV")], 1):
            score = self.format_score(candidate, reply)
            self.write_line(
                f"info depth {max(1, nodes.bit_length() - 1)} seldepth {len(candidate.pv)} "
                f"multipv {rank} score {score} nodes {nodes} "
                f"nps {nodes * 1000 // time_ms} time {time_ms} pv {' '.join(candidate.pv)}"
            )

    def convert_mate(self, moves: int) -> int:
        """Return a reply's `mate` in this protocol's unit."""
        return moves

    def format_score(self, candidate: Candidate, reply: Reply) -> str:
        centipawns = value_to_centipawns(candidate.q, self.game.centipawn_scale)
        score = (
            f"mate {self.convert_mate(candidate.mate)}" if candidate.mate else f"cp {centipawns}"
        )
        if not self.get_option("UCI_ShowWDL") or not reply.wdl:
            return score
        # If a side has no winning chances in the reply, it has none where it stands worse.
        is_one_sided = reply.wdl[2 if candidate.q >= 0 else 0] == 0
        probabilities = compute_wdl(candidate.q, 1.0 if is_one_sided else reply.wdl[1])
        win, _, loss = (int(1000 * probability) for probability in probabilities)
        return f"{score} wdl {win} {1000 - win - loss} {loss}"

    def write_error(self, message: object) -> None:
        self.write_line("info string error: " + " ".join(str(message).split()))


def main() -> None:
    run_protocol(UciHandler, "muzero-uci", "chess", str(__doc__))


if __name__ == "__main__":
    main()
