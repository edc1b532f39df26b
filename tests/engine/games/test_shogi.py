import pytest

from engine import InvalidRequest
from engine.games import make_game

SHOGI = make_game("shogi")


def get_legal_moves(state):
    position = SHOGI.read(state)
    return set(map(position.spell, position.legal_actions()))


def perft(position, depth):
    actions = position.legal_actions()
    return len(actions) if depth == 1 else sum(perft(position.play(a), depth - 1) for a in actions)


def test_the_published_move_counts():
    assert perft(SHOGI.read({}), 3) == 25_470
    most = SHOGI.read({"sfen": "R8/2K1S1SSk/4B4/9/9/9/9/9/1L1L1L3 b RBGSNLP3g3n17p 1"})
    assert len(set(most.legal_actions())) == 593


def test_drops():
    moves = get_legal_moves({"sfen": "4k4/9/2p6/9/9/9/4P4/9/4K4 b P 1"})
    assert ("P*7e" in moves, "P*5e" in moves, "P*1a" in moves) == (True, False, False)
    mate = "7nk/9/7G1/9/9/9/9/9/4K4 b {} 1"
    assert "P*1b" not in get_legal_moves({"sfen": mate.format("P")}), "a dropped pawn may not mate"
    position = SHOGI.read({"sfen": mate.format("L")})
    assert position.endings()[position.parse("l*1b")] == 1


def test_promotion_is_a_choice_unless_the_piece_could_never_move_again():
    moves = get_legal_moves({"sfen": "4k4/P8/9/8P/9/9/9/9/4K4 b - 1"})
    assert {"9b9a+", "1d1c", "1d1c+"} <= moves
    assert "9b9a" not in moves


def test_both_sides_see_the_same_board_and_the_same_action_ids():
    black = SHOGI.read({"sfen": "4k4/9/2+p6/9/9/9/4P4/7R1/4K4 b 2Pg 1"})
    white = SHOGI.read({"sfen": "4k4/1r7/4p4/9/9/9/6+P2/9/4K4 w G2p 1"})
    assert black.observation().tolist() == white.observation().tolist()
    assert black.observation()[[20, 70, 76, 81, 94]].tolist() == [23, 6, 8, 31, 30]
    assert sorted(black.legal_actions()) == sorted(white.legal_actions())
    assert black.parse("2h2c+") == white.parse("8b8g+")


def test_a_lone_bishop_in_hand_is_not_taken_for_the_side_to_move():
    assert {"5a5b", "B*5e"} <= get_legal_moves({"sfen": "4k4/9/9/9/9/9/9/9/4K4 w b 1"})


def test_the_fourth_repetition_is_a_draw_and_perpetual_check_loses():
    shuffle = ["2h3h", "8b7b", "3h2h", "7b8b"]
    assert SHOGI.read({"moves": shuffle * 2}).outcome() is None
    assert SHOGI.read({"moves": shuffle * 3}).outcome(claim_draw=False) == 0
    assert SHOGI.read({"moves": ["7g7f", "3c3d", *shuffle * 3]}).outcome() == 0
    assert list(SHOGI.read({"moves": (shuffle * 3)[:-1]}).endings().values()) == [0]

    checks = ["2e1e", "1a2a", "1e2e", "2a1a"] * 3
    assert SHOGI.read({"sfen": "8k/9/9/9/7R1/9/9/9/K8 b -", "moves": checks}).outcome() == -1
    checked = {"sfen": "8k/9/9/9/8R/9/9/9/K8 w -", "moves": [*checks[1:], checks[0]]}
    assert SHOGI.read(checked).outcome() == 1


@pytest.mark.parametrize("move_number", [512, 513, 600])
def test_the_move_limit_leaves_every_move_to_be_searched(move_number):
    position = SHOGI.read({"sfen": f"4k4/9/9/9/9/9/9/9/4K4 b R {move_number}"})
    assert position.endings() == {}
    assert position.outcome() == (0 if move_number == 513 else None)


def test_two_numbered_games_are_not_merged():
    with pytest.raises(InvalidRequest, match="more than one game"):
        SHOGI.read({"moves": "1. 7g7f 3c3d 1. 2g2f 8c8d"})


def test_moves_as_people_type_them():
    typed = SHOGI.read({"sfen": " StartPos\r\n", "moves": "1. 7G7F, 2.3c-3d 8hx2b+ 3a2b b*4E."})
    assert typed.state() == SHOGI.read({"moves": "7g7f 3c3d 8h2b+ 3a2b B*4e"}).state()
    assert SHOGI.read(typed.state()).observation().tolist() == typed.observation().tolist()


@pytest.mark.parametrize(
    ("sfen", "cause"),
    [
        ("4k4/9/9/9/9/9/9/9/9 b -", "one king"),
        ("4k4/9/9/9/9/9/9/9/4K4 b 19P", "more pieces"),
        ("P3k4/9/9/9/9/9/9/9/4K4 b -", "never move"),
        ("4k4/9/P8/P8/9/9/9/9/4K4 b -", "two pawns"),
        ("4k4/4R4/9/9/9/9/9/9/4K4 b -", "in check"),
        ("4k5/9/9/9/9/9/9/9/4K4 b -", "nine squares"),
        ("4k4/9/9/9/9/9/9/9/3+GK4 b -", "not an SFEN"),
        ("4k4/9/9/9/9/9/9/9/4K4 b K", "not an SFEN"),
        ("", "not an SFEN"),
    ],
)
def test_impossible_positions_are_refused_with_their_cause(sfen, cause):
    with pytest.raises(InvalidRequest, match=cause):
        SHOGI.read({"sfen": sfen})
