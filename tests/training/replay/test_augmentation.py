import numpy as np
import pytest

from engine.games import make_game
from tests.helpers.trajectories import CONNECT4, make_connect4_game, make_unrolls
from training.replay.trajectory import TRUNCATED, make_step


def test_a_mirrored_unroll_is_mirrored_throughout():
    unrolls = make_unrolls(CONNECT4, [make_connect4_game("1111112323232")], [6] * 16, 1)
    assert set(unrolls.action[0]) == {1, 5}
    for row, action in enumerate(unrolls.action[0]):
        moves = "1111112" if action == 1 else "7777776"
        before, after = (CONNECT4.read({"moves": text}) for text in (moves[:-1], moves))
        observations = [position.observation().tolist() for position in (before, after)]
        assert unrolls.observation[:, row].tolist() == observations
        assert (
            np.flatnonzero(np.unpackbits(unrolls.legal[0, row])).tolist() == before.legal_actions()
        )
        assert unrolls.policy_actions[0, row, 0] == action


@pytest.mark.parametrize(("rights", "variant_count"), [("-", 2), ("K", 1), ("q", 1)])
def test_chess_is_mirrored_only_without_castling_rights(rights, variant_count):
    game = make_game("chess")
    position = game.read({"fen": f"r3k3/1P6/8/5Pp1/8/8/8/4K2R w {rights} g6 0 1"})
    mirrored = game.read({"fen": "3k3r/6P1/8/1pP5/8/8/8/R2K4 w - b6 0 1"})
    steps = make_step(game, position, 0, end=TRUNCATED, policy=([position.parse("bxa8=N")], [1.0]))
    unrolls = make_unrolls(game, [steps], [0] * 32, 1)
    actual = set()
    for row in range(32):
        legal = np.flatnonzero(np.unpackbits(unrolls.legal[0, row]))
        actual.add(
            (unrolls.observation[0, row].tobytes(), unrolls.policy_actions[0, row, 0], *legal)
        )
    expected = [
        (variant.observation().tobytes(), variant.parse(move), *sorted(variant.legal_actions()))
        for variant, move in [(position, "bxa8=N"), (mirrored, "gxh8=N")]
    ]
    assert actual == set(expected[:variant_count])
