import numpy as np
import pytest

from engine import InvalidRequest, SetupError
from engine.games import make_game
from tests.helpers.gnugo import compare_legal_moves
from training.external.engine_process import find_program

GO = make_game("go")
SMALL = make_game("go", {"size": 5})
KO = "B1 C1 A2 D2 B3 C3 J9 B2 C2"


def get_legal_moves(position):
    return set(map(position.spell, position.legal_actions()))


def read_small_board(board, to_play="B", moves=()):
    return SMALL.read({"board": board.split(), "to_play": to_play, "moves": list(moves)})


def test_suicide_and_ko_are_rejected_with_their_index():
    for moves, index, cause in [("A2 J9 B1 A1", 3, "suicide"), (f"{KO} B2", 9, "ko")]:
        with pytest.raises(InvalidRequest, match=cause) as error:
            GO.read({"moves": moves})
        assert error.value.field == f"state.moves[{index}]"
    position = GO.read({"moves": KO})
    assert "B2" not in get_legal_moves(position)
    assert position.observation()[GO.actions["B2"]] == 7
    assert "B2" in get_legal_moves(GO.read({"moves": f"{KO} J8 H9"}))
    assert "B2" not in get_legal_moves(GO.read({"moves": f"{KO} pass pass"}))
    assert "B2" in get_legal_moves(GO.read(position.state())), "a board alone has no history"


def test_no_move_recreates_an_earlier_board():
    rng = np.random.default_rng(0)
    superko_count = 0
    for _ in range(30):
        position = SMALL.read({})
        boards = []
        for _ in range(200):
            boards.append(tuple(position.state()["board"]))
            without_history = SMALL.read(position.state())
            for action in without_history.legal_actions()[:-1]:
                board = tuple(without_history.play(action).state()["board"])
                assert position.is_legal(action) == (board not in boards)
                superko_count += board in boards[:-2] and board not in boards[-2:]
            position = position.play(int(rng.choice(position.legal_actions())))
        if superko_count:
            return
    pytest.fail("no game reached a superko")


def test_the_legal_moves_match_gnu_go():
    if not find_program("gnugo"):
        pytest.skip("GNU Go is not installed")
    mismatches, _ = compare_legal_moves(game_count=3, size=9)
    assert mismatches == []


def test_an_observation_counts_liberties_and_holds_passes_and_komi():
    position = read_small_board("XO... ..... ..X.. ..... ....O", "W", ["pass"])
    expected = [1, 5, *[0] * 10, 3, *[0] * 11, 5, 9, 11 + 2 * 4]
    assert position.observation().tolist() == expected


def test_two_passes_end_the_game_by_area_and_play_may_continue():
    board = [".XO.."] * 5
    for komi, outcome in [(-5.5, 1), (-5, 0), (-4.5, -1)]:
        game = make_game("go", {"size": 5, "lowest_komi": -5.5})
        state = {"board": board, "to_play": "b", "komi": komi}
        assert game.read(state | {"moves": "pass pass"}).outcome() == outcome
        assert game.read(state | {"moves": "pass"}).endings() == {game.pass_action: -outcome}
        assert game.read(state | {"moves": "pass pass A1"}).outcome() is None


def test_self_play_passes_when_the_game_is_settled_and_not_before():
    def get_taught_moves(board):
        position = read_small_board(board)
        return set(map(position.spell, position.taught_actions()))

    assert get_taught_moves(".XO.O XXOOO .XO.O XXOOO .XO..") == {"pass"}
    assert "pass" not in get_taught_moves(".XO.O XXOOO .X..O XXOOO .XO..")  # a neutral point
    assert "pass" not in get_taught_moves("..XO. O.XOO ..XO. XXXOO ..XO.")  # a dead stone
    assert len(get_taught_moves("...XO XXXXO OOOOO ..O.. ..O..")) > 1  # Black has one eye


@pytest.mark.parametrize(
    "state",
    [
        {"moves": ["E5", "c3", " PASS ", "g7"]},
        {"moves": "\ufeff1. E5 2.C3,3. pass;\r\n4. G7"},
        {"moves": ["B E5", "white c3", "b pass", "W G7"]},
        {"moves": "B E5 W C3 W G7"},
        {"sgf": "\ufeff(;GM[1]SZ[9]CA[Shift_JIS]PB[é\\]]KM[7,5];B[ee](;W[cg];B[];W[gc])(;W[aa]))"},
        {"sgf": "(;SZ[9]AB[ee]AW[cg][gc]KM[0.5])", "komi": 7.5},
        {"moves": "E5, C3, pass, G7."},
        {"sgf": "(;SZ[9]AP[foxwq]KM[375];B[ee];W[cg];B[];W[gc])"},
        {"sgf": "(;SZ[9:9];KM[3.75];B[e\ne];W[cg];B[tt];W[gc]C[see B[1\\]])"},
    ],
)
def test_every_game_notation_gives_the_same_position(state):
    assert GO.read(state).state() == GO.read({"moves": "E5 C3 pass G7"}).state()


@pytest.mark.parametrize(
    ("state", "field", "cause"),
    [
        ({"komi": 0.5}, "state.komi", "trained for 5.5 to 7.5"),
        ({"komi": 6.75}, "state.komi", "in halves"),
        ({"sgf": "(;SZ[9]KM[0.5])"}, "state.komi", "not 0.5"),
        ({"sgf": "(;B[pd])"}, "state.sgf", "plays size 9, not '19'"),
        ({"size": 13}, "state.size", "plays size 9"),
        ({"board": ["."] * 5, "to_play": "b"}, "state.board", "plays size 9"),
        ({"board": ["." * 9] * 9}, "state.to_play", "whose turn"),
        (
            {"board": ["XO.......", "O........", *["." * 9] * 7], "to_play": "b"},
            "state.board",
            "lib",
        ),
        ({"moves": ["I5"]}, "state.moves[0]", "without I"),
        ({"moves": ["E5", "e5"]}, "state.moves[1]", "occupied"),
        ({"moves": [""]}, "state.moves[0]", "neither pass"),
        ({"sgf": "E5"}, "state.sgf", "not SGF"),
        ({"sgf": "(;SZ[9])(;SZ[9])"}, "state.sgf", "more than one"),
        ({"sgf": "(;SZ[9];B[zz])"}, "state.sgf", "off the board"),
        ({"sgf": "(;SZ[9];B[aa];AW[bb])"}, "state.sgf", "set up after"),
        ({"sgf": "(;SZ[9]" + ";B[];W[]" * 10_000 + ";B[])"}, "state.sgf", "more than 4000 moves"),
        ({"sgf": "(;SZ[9]AB" + "[aa:ii]" * 3 + ")"}, "state.sgf", "set up repeatedly"),
        ({"sgf": "(;SZ[9];B[aa]W[bb])"}, "state.sgf", "move 1: two moves"),
        ({"sgf": "(;SZ[9];B[aa];w[bb])"}, "state.sgf", "move 2: .* lower case"),
        ({"sgf": "(;SZ[9];B[aa]C[a\\];W[bb])"}, "state.sgf", "C is never closed"),
        ({"sgf": "(;SZ[9]HA[2];W[bb])"}, "state.sgf", "no AB"),
    ],
)
def test_invalid_states_are_rejected_with_their_cause(state, field, cause):
    with pytest.raises(InvalidRequest, match=cause) as error:
        GO.read(state)
    assert error.value.field == field


def test_the_sizes_are_bounded():
    assert len(make_game("go", {"size": 19}).action_names) == 362
    with pytest.raises(SetupError, match="size must be"):
        make_game("go", {"size": 99})
