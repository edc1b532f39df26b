"""The Go model as a GTP engine: standalone, or as a bridge to a server."""

import inspect
import re
import sys
import time
from argparse import ArgumentTypeError
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, get_args

from clients.protocols.background_search import BackgroundSearch, ReplyCallback, SearchEnd
from clients.protocols.command_loop import run_protocol
from clients.protocols.gtp_analysis import (
    AnalysisParams,
    Dialect,
    format_analysis,
    parse_analysis_params,
)
from clients.protocols.gtp_game import GtpGame
from clients.protocols.gtp_search import GtpSearcher
from clients.protocols.gtp_syntax import (
    GtpError,
    parse_colour,
    parse_integer,
    parse_number,
    parse_vertex,
)
from clients.protocols.player import Player
from clients.protocols.time_control import CanadianClocks, TimeLimits
from engine import InvalidRequest, Reply, SetupError
from engine.contract import MAX_MOVE_TEXT
from engine.games.formats import sgf
from engine.games.go import Go
from engine.games.go.handicap import MIN_HANDICAP, get_fixed_handicap, get_max_fixed_handicap
from engine.games.go.scoring import Rules, find_seki, parse_rules
from engine.games.go.state import check_rules, get_default_rules

MOVE_OVERHEAD_MS = 100
MAX_SGF_BYTES = 4 * MAX_MOVE_TEXT
RESIGN_MOVE_COUNT = 3  # consecutive moves of one colour below the threshold
MIN_RESIGN_FRACTION = 0.25  # moves per point; White starts a handicap game far behind
# Each is executed by the method `handle_<command>`, with `_` for `-`.
COMMANDS = (
    *("protocol_version", "name", "version", "known_command", "list_commands", "quit"),
    *("boardsize", "clear_board", "komi", "play", "genmove", "undo", "showboard", "loadsgf"),
    *("fixed_handicap", "place_free_handicap", "set_free_handicap", "time_settings", "time_left"),
    *("final_score", "final_status_list", "kgs-rules", "kata-set-rules", "kgs-genmove_cleanup"),
    *("lz-analyze", "lz-genmove_analyze", "kata-analyze", "kata-genmove_analyze"),
)
SCORE_COMMANDS = ("kata-analyze", "kata-genmove_analyze")  # need a model that predicts the score


class GtpHandler:
    """A command's method returns its response, or None if it has written the response itself."""

    GAME: ClassVar[str] = "go"

    def __init__(
        self,
        player: Player,
        model: str,
        write_line: Callable[[str], None],
        rules: Rules | None = None,
        resign_below: float = 0,
    ) -> None:
        """`resign_below` is a win probability."""
        self.player = player
        self.searcher = GtpSearcher(player, model)
        self.write_line = write_line
        self.resign_below = resign_below
        self.go = Go(**player.load_model(model, None).options)
        try:
            check_rules(self.go, rules, "--rules")
        except InvalidRequest as error:
            raise SetupError(error.cause) from None
        # A user interface chooses its analysis command from this list.
        self.commands = [
            name for name in COMMANDS if self.go.predicts_ownership or name not in SCORE_COMMANDS
        ]
        self.game = GtpGame(self.go, self.go.default_komi, rules or get_default_rules(self.go))
        self.analysis: BackgroundSearch | None = None
        self.clocks = CanadianClocks()
        self.win_rates: dict[int, float] = {}  # of the generated moves, by their index in the game
        self.response_prefix = "="  # with the id of the current command

    def handle_line(self, line: str) -> bool:
        tokens = re.sub(r"[\0-\x08\x0e-\x1f\x7f]", "", line.partition("#")[0]).split()
        self.stop_search()  # any input ends an analysis
        if not tokens:
            return True
        command_id = tokens.pop(0) if re.fullmatch("[0-9]+", tokens[0]) else ""
        command, *arguments = tokens or [""]
        self.response_prefix = f"={command_id}"
        try:
            if (response := self.execute_command(command.lower(), arguments)) is not None:
                self.write_line(f"{self.response_prefix} {response}\n")
        except GtpError as error:
            self.write_line(f"?{command_id} {error}\n")
        return command.lower() != "quit"

    def handle_eof(self) -> None:
        """Only an analysis can still be running, and it has no end to wait for."""

    def execute_command(self, command: str, arguments: list[str]) -> str | None:
        if command not in COMMANDS:
            raise GtpError("unknown command")
        if command not in self.commands:
            raise GtpError("this model predicts no score; use lz-analyze")
        if command != "loadsgf":  # a file's name keeps its case
            arguments = [argument.lower() for argument in arguments]
        method: Callable[..., str | None] = getattr(self, f"handle_{command.replace('-', '_')}")
        try:
            inspect.signature(method).bind(*arguments)
        except TypeError:
            raise GtpError("syntax error") from None
        return method(*arguments)

    def handle_protocol_version(self) -> str:
        return "2"

    def handle_name(self) -> str:
        return "muzero-server"

    def handle_version(self) -> str:
        return version("muzero-server")

    def handle_known_command(self, command: str) -> str:
        return str(command in self.commands).lower()

    def handle_list_commands(self) -> str:
        return "\n".join(self.commands)

    def handle_quit(self, *_: str) -> str:
        return ""

    def handle_boardsize(self, size: str) -> str:
        if parse_number(size) != self.go.grid.size:
            raise GtpError("unacceptable size")
        return self.handle_clear_board()

    def start_game(self, game: GtpGame) -> None:
        self.game = game
        self.win_rates.clear()

    def handle_clear_board(self) -> str:
        self.start_game(self.game.restart({}))
        self.clocks.time_left.clear()
        return ""

    def handle_loadsgf(self, filename: str, move_number: str | None = None) -> str:
        """Load the position before `move_number`, which counts from 1."""
        move_count = sys.maxsize if move_number is None else max(0, parse_integer(move_number) - 1)
        try:
            path = Path(filename)
            if not path.is_file() or path.stat().st_size > MAX_SGF_BYTES:
                raise ValueError(f"it is not a regular file of at most {MAX_SGF_BYTES} bytes")
            record = sgf.read_single_game(sgf.decode_file(path.read_bytes()))
            self.start_game(self.game.load_sgf(record, move_count))
        except (OSError, ValueError, InvalidRequest) as error:
            print_error(f"cannot load {filename}: {error}")
            raise GtpError("cannot load file") from None
        self.warn_about_komi()
        return ""

    def handle_komi(self, komi: str) -> str:
        """GTP requires an engine to accept any komi."""
        self.game.komi = parse_number(komi)
        self.warn_about_komi()
        return ""

    def warn_about_komi(self) -> None:
        komi = self.game.komi
        if (nearest := self.go.find_nearest_komi(komi)) != komi:
            message = f"The model does not support komi {komi}, and searches with {nearest}."
            print(message, file=sys.stderr)

    def handle_kgs_rules(self, name: str) -> str:
        if not (rules := parse_rules(name)):
            raise GtpError(f"unknown rules; use {', '.join(get_args(Rules))}")
        try:
            check_rules(self.go, rules, "rules")
        except InvalidRequest as error:
            raise GtpError(error.cause) from None
        self.game.rules = rules
        return ""

    handle_kata_set_rules = handle_kgs_rules

    def handle_play(self, colour: str, vertex: str) -> str:
        move = f"{'B' if parse_colour(colour) else 'W'} {parse_vertex(vertex)}"
        try:
            self.game.play(move)
        except ValueError:
            raise GtpError("illegal move") from None
        return ""

    def check_empty_board(self) -> None:
        if self.game.position.mover or self.game.position.opponent:
            raise GtpError("board not empty")

    def create_handicap_game(self, vertices: list[str]) -> GtpGame:
        size = self.go.grid.size
        cells = "".join("X" if name in vertices else "." for name in self.go.action_names[:-1])
        if cells.count("X") != len(vertices) or not MIN_HANDICAP <= len(vertices) < len(cells):
            raise GtpError("bad vertex list")
        board = [cells[start : start + size] for start in range(0, len(cells), size)]
        return self.game.restart({"board": board, "to_play": "W", "handicap": len(vertices)})

    def handle_set_free_handicap(self, *vertices: str) -> str:
        self.check_empty_board()
        self.start_game(self.create_handicap_game([vertex.upper() for vertex in vertices]))
        return ""

    def handle_fixed_handicap(self, count: str) -> str:
        if parse_integer(count) > get_max_fixed_handicap(self.go.grid.size):
            raise GtpError("invalid number of stones")
        return self.handle_place_free_handicap(count)

    def handle_place_free_handicap(self, count: str) -> str:
        """Use the fixed points, and then the policy's moves until it would pass."""
        stone_count = parse_integer(count)
        self.check_empty_board()
        if not MIN_HANDICAP <= stone_count < self.go.pass_action:
            raise GtpError("invalid number of stones")
        size = self.go.grid.size
        fixed_count = min(stone_count, get_max_fixed_handicap(size))
        actions = get_fixed_handicap(size, fixed_count) if fixed_count else []
        vertices = self.game.position.spell_actions(actions)
        while len(vertices) < stone_count:
            state = {"moves": [*(f"B {vertex}" for vertex in vertices), "B"]}
            reply = self.searcher.request_reply(state, root_check=False)
            moves = [candidate.move for candidate in reply.candidates]
            if moves[0] == "pass" and len(vertices) >= MIN_HANDICAP:
                break
            vertices.append(next(move for move in moves if move != "pass"))
        self.start_game(self.create_handicap_game(vertices))
        return " ".join(vertices)

    def handle_undo(self) -> str:
        if not self.game.moves:
            raise GtpError("cannot undo")
        self.game.undo()
        self.win_rates.pop(len(self.game.moves), None)
        return ""

    def handle_showboard(self) -> str:
        return "".join("\n" + " ".join(row) for row in self.game.position.state()["board"])

    def handle_final_score(self) -> str:
        try:
            dead = self.searcher.find_dead_stones(self.game)
        except GtpError as error:
            print_error(str(error))
            raise GtpError("cannot score") from None
        return sgf.format_score(self.game.position.with_turn(True).count_score(dead).margin)

    def handle_final_status_list(self, status: str) -> str:
        """Return one group on each line."""
        if status not in ("alive", "seki", "dead"):
            raise GtpError("syntax error")
        grid = self.go.grid
        position = self.game.position
        dead = self.searcher.find_dead_stones(self.game)
        seki = find_seki(grid, position.mover & ~dead, position.opponent & ~dead)
        if self.game.rules == "tromp-taylor":
            seki = 0  # uncaptured dead stones would resemble one
        points = {"alive": ~dead & ~seki, "seki": seki & ~dead, "dead": dead}[status]
        return "\n".join(
            " ".join(position.spell_points(group))
            for stones in (position.mover, position.opponent)
            for group in grid.split_groups(stones & points)
        )

    def handle_time_settings(self, main_time: str, period_time: str, period_stones: str) -> str:
        self.clocks = CanadianClocks(*map(parse_number, (main_time, period_time, period_stones)))
        return ""

    def handle_time_left(self, colour: str, seconds: str, stones: str) -> str:
        stone_count = max(0, int(parse_number(stones)))
        self.clocks.time_left[parse_colour(colour)] = (parse_number(seconds), stone_count)
        return ""

    def handle_genmove(self, colour: str) -> str:
        is_black = parse_colour(colour)
        return self.generate_move(is_black, self.game.create_state(is_black))

    def handle_kgs_genmove_cleanup(self, colour: str) -> str:
        """Resume a disputed game, and do not pass while the opponent has dead stones."""
        is_black = parse_colour(colour)
        position = self.game.position.with_turn(is_black)
        moves = position.spell_actions(position.legal_actions()[:-1])
        must_capture = moves and self.searcher.find_dead_stones(self.game) & position.opponent
        allow_moves = moves if must_capture else None
        state = self.game.create_resumed_state(is_black)
        if self.go.predicts_ownership:
            state |= {"rules": "tromp-taylor", "komi": position.get_area_komi()}
        return self.generate_move(is_black, state, allow_moves=allow_moves)

    def handle_lz_genmove_analyze(self, *arguments: str) -> None:
        self.generate_move_with_analysis("lz", arguments)

    def handle_kata_genmove_analyze(self, *arguments: str) -> None:
        self.generate_move_with_analysis("kata", arguments)

    def handle_lz_analyze(self, *arguments: str) -> None:
        self.start_analysis("lz", arguments)

    def handle_kata_analyze(self, *arguments: str) -> None:
        self.start_analysis("kata", arguments)

    def generate_move_with_analysis(self, dialect: Dialect, arguments: tuple[str, ...]) -> None:
        params, options = self.begin_analysis(dialect, arguments)
        state = self.game.create_state(params.is_black)
        write_analysis = self.create_analysis_writer(params)
        try:
            can_resign = params.is_allowed("resign")
            move = self.generate_move(params.is_black, state, write_analysis, can_resign, **options)
        except GtpError as error:  # the response has begun, so it cannot be a failure
            print_error(str(error))
            move = "resign"
        self.write_line(f"play {move}\n")

    def start_analysis(self, dialect: Dialect, arguments: tuple[str, ...]) -> None:
        def end_response(end: SearchEnd) -> None:
            print_error(end.error_message)
            self.write_line("")

        params, options = self.begin_analysis(dialect, arguments)
        state = self.game.create_state(params.is_black)
        if self.game.position.passes >= 2:
            state = self.game.create_resumed_state(params.is_black)
        write_analysis = self.create_analysis_writer(params)
        self.analysis = self.searcher.start_search(
            self.game, state, None, write_analysis, end_response, **options
        )

    def begin_analysis(
        self, dialect: Dialect, arguments: tuple[str, ...]
    ) -> tuple[AnalysisParams, dict[str, Any]]:
        """Start the response. Return the parsed `arguments`, and the request's options for them."""
        position = self.game.position
        params = parse_analysis_params(dialect, arguments, position.first_player)
        options: dict[str, Any] = {"allow_moves": params.list_allowed_moves(position)}
        if params.ownership:
            options["ownership"] = True
        self.write_line(self.response_prefix)
        return params, options

    def create_analysis_writer(self, params: AnalysisParams) -> ReplyCallback:
        """Return a callback that writes one line per interval."""
        next_write_time = 0.0

        def write_analysis(reply: Reply) -> None:
            nonlocal next_write_time
            is_counted = reply.move == "pass" and abs(reply.value) == 1  # and needs no search
            if (reply.simulations or is_counted) and time.monotonic() >= next_write_time:
                next_write_time = time.monotonic() + params.interval_seconds - 0.02  # for jitter
                self.write_line(format_analysis(reply, params))

        return write_analysis

    def should_resign(self, win_rate: float) -> bool:
        index = len(self.game.moves)
        earlier = [self.win_rates.get(index - 2 * age, 1) for age in range(1, RESIGN_MOVE_COUNT)]
        is_late = index >= MIN_RESIGN_FRACTION * self.go.pass_action
        return is_late and max(win_rate, *earlier) < self.resign_below

    def generate_move(
        self,
        is_black: bool,
        state: dict[str, Any],
        on_reply: ReplyCallback = lambda _: None,
        can_resign: bool = True,
        **options: Any,
    ) -> str:
        """Search `state` within the clock, then play and return the best move, or resign.

        Pass if the game is over or the server is unreachable. Raise GtpError if it refuses.
        """
        start_time = time.monotonic()
        clock = self.clocks.get_clock(is_black, MOVE_OVERHEAD_MS)
        limits = clock.compute_limits() if clock else TimeLimits()
        ends: list[SearchEnd] = []
        self.searcher.start_search(
            self.game, state, limits, on_reply, ends.append, **options
        ).join()
        reply, error_message, is_refused = ends[0]
        if is_refused:
            raise GtpError(" ".join(str(error_message).split()))
        print_error(error_message)
        self.clocks.record_move(is_black, time.monotonic() - start_time)
        move = (reply and reply.move) or "pass"
        if reply and reply.move:
            win_rate = (1 + reply.value) / 2
            if can_resign and self.should_resign(win_rate):
                return "resign"
            self.win_rates[len(self.game.moves)] = win_rate
        self.handle_play("b" if is_black else "w", move.lower())
        return move

    def stop_search(self) -> None:
        if self.analysis:
            self.analysis.stop()
            self.analysis = None


def print_error(error_message: str | None) -> None:
    if error_message:
        print("error:", *error_message.split(), file=sys.stderr)


def parse_probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"{text} is not from 0 to 1")
    return float(text)


def main() -> None:
    flags: dict[str, dict[str, Any]] = {
        "rules": {"choices": get_args(Rules), "help": "default: chinese"},
        "resign_below": {
            "type": parse_probability,
            "default": 0,
            "metavar": "PROBABILITY",
            "help": "of a win, such as 0.05; default: never resign",
        },
    }
    run_protocol(GtpHandler, "muzero-gtp", "go9", str(__doc__), flags)


if __name__ == "__main__":
    main()
