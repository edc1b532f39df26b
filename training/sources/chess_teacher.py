"""The chess teacher, which also labels random endgames."""

import math
from itertools import starmap

import chess
import numpy as np

from engine.games.chess import ChessPosition
from engine.games.chess.encoding import EMPTY, format_epd
from engine.games.game import BoardPosition
from training.external.engine_process import ScoredMove
from training.external.scores import estimate_draw, score_to_targets
from training.sources import tablebase
from training.sources.uci_teacher import UciTeacher

# The pieces besides the kings, White's in upper case. Strong games seldom reach these endgames,
# but the model must be able to convert them.
ENDGAMES = ["Q", "Q", "R", "R", "RR", "QR", "QQ", "BB", "P", "PP", "QP", "RP", "BP", "NP", "Qp"]
ENDGAMES += ["Rp", "Qn", "Qb", "RPr", "PPp", "RPp", "QPp", "BPp", "NPp", "RBn", "PPPpp"]
ENDGAMES += ["NN", "Rr", "Rb", "Rn", "Qq", "Bp", "Np", "Pb", "Pn", "RBr", "RNr"]  # mostly drawn
# These get exact labels, and games that are long enough to reach the mate.
SOLVED_ENDGAMES = ["BN", "Qr"]
SOLVED_ENDGAME_PLIES = 80
VALUE_PER_MOVE = 0.008  # until mate in a solved endgame: a slope that exceeds the network's error
MAX_ENDGAME_PIECES = 5
ENDGAME_NODE_FACTOR = 6  # with few pieces, only a deep search finds the mate


def sample_endgame(pieces: str, rng: np.random.Generator) -> ChessPosition:
    """Return an unfinished position of the kings and `pieces`, such as "Qr". White is to move."""
    while True:
        board = chess.Board.empty()
        for symbol, square in zip("Kk" + pieces, rng.permutation(64).tolist(), strict=False):
            board.set_piece_at(square, chess.Piece.from_symbol(symbol))
        if board.is_valid() and not board.is_game_over():
            return ChessPosition(board)


def find_solved_endgame(board: chess.Board) -> tuple[str, chess.Color] | None:
    """Return the entry of SOLVED_ENDGAMES that `board` has, and the colour of its stronger side."""
    if board.occupied.bit_count() > MAX_ENDGAME_PIECES or board.castling_rights:
        return None
    symbols = "".join(piece.symbol() for piece in board.piece_map(mask=~board.kings).values())
    for color, relative_symbols in (chess.WHITE, symbols), (chess.BLACK, symbols.swapcase()):
        if (pieces := "".join(sorted(relative_symbols))) in SOLVED_ENDGAMES:
            return pieces, color
    return None


def score_table_entry(move: chess.Move, plies: int) -> ScoredMove:
    """`plies` is the table's entry for the position after `move`."""
    if plies == tablebase.DRAW:
        return ScoredMove(move.uci(), 0, None)
    return ScoredMove(move.uci(), None, (plies // 2 + 1) * (-1 if plies % 2 else 1))


class ChessTeacher(UciTeacher):
    def sample_start(self, start_positions: list[BoardPosition]) -> tuple[BoardPosition, int]:
        if self.rng.random() < self.settings.endings:
            is_solved = self.rng.random() < self.settings.solved_endings
            endgames = SOLVED_ENDGAMES if is_solved else ENDGAMES
            pieces = endgames[self.rng.integers(len(endgames))]
            max_plies = SOLVED_ENDGAME_PLIES if is_solved else self.settings.plies
            return sample_endgame(pieces, self.rng), max_plies
        return super().sample_start(start_positions)

    def score_moves(self, position: BoardPosition) -> list[ScoredMove]:
        assert isinstance(position, ChessPosition)
        piece_count = 64 - position.squares.count(EMPTY)
        node_count = self.settings.nodes
        if piece_count <= MAX_ENDGAME_PIECES:
            node_count *= ENDGAME_NODE_FACTOR
            if endgame := find_solved_endgame(position.board):
                entries = tablebase.probe_moves(position.board, *endgame)
                return list(starmap(score_table_entry, entries.items()))
        # The observation has no halfmove clock, so the label must not depend on it.
        fen = f"{format_epd(position.squares, position.first_player)} 0 1"
        return self.program.score_moves({"fen": fen}, f"nodes {node_count}")

    def compute_targets(self, position: BoardPosition, best: ScoredMove) -> tuple[float, float]:
        assert isinstance(position, ChessPosition)
        value, draw = score_to_targets(best.centipawns, best.mate, self.game.centipawn_scale)
        if best.mate and find_solved_endgame(position.board):
            value = math.copysign(1 - VALUE_PER_MOVE * abs(best.mate), best.mate)
            draw = estimate_draw(value)
        min_value, max_value = position.get_value_bounds()
        if min_value and max_value:
            return value, draw
        value = max(min_value, min(value, max_value))
        return value, 1 - abs(value)  # a side that cannot mate has no chance to win
