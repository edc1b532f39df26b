"""GNU Go as a reference for the rules of Go."""

from contextlib import closing

import numpy as np

from engine.games.go import Go
from training.external.engine_process import GtpProgram


def compare_legal_moves(game_count, size):
    """Play random games. Return a description of each mismatch, and the position count."""
    go = Go(size)
    rng = np.random.default_rng(0)
    mismatches = []
    position_count = 0
    with closing(GtpProgram("gnugo --mode gtp --chinese-rules --positional-superko")) as gnugo:
        gnugo.send_command(f"boardsize {size}")
        for _ in range(game_count):
            gnugo.send_command("clear_board")
            position = go.read({})
            moves = []
            while position.outcome() is None and len(moves) < 3 * size * size:
                colour = "bw"[len(moves) % 2]
                legal_actions = position.legal_actions()
                expected = set(gnugo.send_command(f"all_legal {colour}").split())
                if difference := expected ^ set(map(position.spell, legal_actions[:-1])):
                    mismatches.append(f"{' '.join(sorted(difference))} after {' '.join(moves)}")
                action = int(rng.choice(legal_actions))
                moves.append(position.spell(action))
                gnugo.send_command(f"play {colour} {moves[-1]}")
                position = position.play(action)
                position_count += 1
    return mismatches, position_count
