"""The shogi model as a USI engine: standalone, or as a bridge to a server."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from clients.protocols.command_loop import run_protocol
from clients.protocols.go_params import GoParams
from clients.protocols.mate_search import TsumeSearch
from clients.protocols.options import Option
from clients.protocols.time_control import Clock
from clients.uci import UciHandler
from engine import ActError
from engine.games.game import BoardPosition

UCI_ONLY_OPTIONS = ("UCI_LimitStrength", "UCI_Elo", "UCI_ShowWDL", "SyzygyPath")


class UsiHandler(UciHandler):
    """USI is UCI with different keywords and option names."""

    GAME = "shogi"
    PROTOCOL = "usi"
    POSITION_FORMAT = "sfen"
    WHITE_MOVES_FIRST = False
    NULL_MOVE = "resign"
    OPTION_NAMES = {
        "Hash": "USI_Hash",
        "Ponder": "USI_Ponder",
        "Max Simulations": "MaxSimulations",
        "Move Overhead": "MoveOverhead",
    }

    tsume_search: TsumeSearch | None = None

    def create_options(self, model: str) -> list[Option]:
        options = super().create_options(model)
        return [option for option in options if option.name not in UCI_ONLY_OPTIONS]

    def read_position(self, state: dict[str, Any]) -> BoardPosition:
        """Also accept, for `go mate`, a problem in which the side to move has no king."""
        from engine.games.shogi import read_sfen

        try:
            return super().read_position(state)
        except ActError:
            moves = state["moves"].split()
            if "sfen" in state and len(moves) % 2 == 0:
                with suppress(ValueError):
                    return read_sfen(state["sfen"], is_tsume=True).play_moves(moves)
            raise

    def handle_eof(self) -> None:
        if self.tsume_search and self.tsume_search.deadline < math.inf:
            self.tsume_search.join()
        super().handle_eof()

    def handle_go(self, arguments: str) -> None:
        """`go mate` takes milliseconds or `infinite`, and is answered by `checkmate`."""
        if "mate" not in arguments.lower().split():
            super().handle_go(arguments)
            return
        self.stop_search()
        if self.position is None:
            self.write_checkmate("timeout")
            return
        time_ms = GoParams.parse(arguments).mate
        seconds = math.inf if time_ms is None else time_ms / 1000
        self.tsume_search = TsumeSearch(self.position, seconds, self.write_checkmate)

    def stop_search(self) -> None:
        if self.tsume_search:
            self.tsume_search.stop()
        super().stop_search()

    def write_checkmate(self, result: str) -> None:
        self.write_line(f"checkmate {result}")

    def convert_mate(self, moves: int) -> int:
        """USI counts plies."""
        return 2 * moves - (moves > 0)

    def get_clock(self, params: GoParams) -> Clock | None:
        """USI adds the increment before the move, so it can be spent now, as byoyomi can."""
        clock = super().get_clock(params)
        return clock and replace(
            clock, increment_ms=0, byoyomi_ms=clock.byoyomi_ms + clock.increment_ms
        )

    def get_win_declaration(self, position: BoardPosition | None) -> str | None:
        """Return "win" if the entering-king rule (nyugyoku) applies."""
        import cshogi

        return "win" if position and cshogi.Board(position.state()["sfen"]).is_nyugyoku() else None


def main() -> None:
    run_protocol(UsiHandler, "muzero-usi", "shogi", str(__doc__))


if __name__ == "__main__":
    main()
