"""The contract that every board game implements."""

from itertools import pairwise

import chess
import cshogi
import numpy as np
import pytest

from engine import InvalidRequest
from engine.games import make_game
from engine.games.game import BoardPosition

MIRRORED_SHOGI = "lnsgkgsnl/1b5r1/ppppppppp/9/9/9/PPPPPPPPP/1R5B1/LNSGKGSNL b - 1"
DRAWN_GAME = "547125662261271266215743771576315353334444"


@pytest.fixture(params=["connect4", "chess", "go", "shogi"])
def game(request):
    return make_game(request.param)


def generate_positions(game, game_count):
    rng = np.random.default_rng(0)
    for _ in range(game_count):
        position = game.read({})
        moves = []
        while position.outcome() is None and len(moves) < 200:
            yield position, moves
            action = int(rng.choice(position.legal_actions()))
            moves = [*moves, position.spell(action)]
            position = position.play(action)


def test_every_legal_move_has_its_own_id_and_round_trips(game):
    for position, _ in generate_positions(game, 4):
        legal = position.legal_actions()
        assert len(set(legal)) == len(legal) <= game.max_legal_actions
        assert [position.parse(position.spell(action)) for action in legal] == legal


def list_reference_moves(name, moves):
    """Return the legal moves after `moves`, without the code under test."""
    if name == "connect4":
        return [column for column in "1234567" if moves.count(column) < 6]
    board = chess.Board() if name == "chess" else cshogi.Board()
    for move in moves:
        (board.push_uci if name == "chess" else board.push_usi)(move)
    return list(map(str if name == "chess" else cshogi.move_to_usi, board.legal_moves))


def test_is_legal_and_the_list_of_actions_match_the_rules(game):
    positions = list(generate_positions(game, 3))
    if game.name == "connect4":  # random games seldom fill a column
        positions += [(game.read({"moves": column * 6}), [column] * 6) for column in "1234567"]
    for position, moves in positions[:: 1 if game.name == "connect4" else 29]:
        legal = [action for action in range(len(game.action_names)) if position.is_legal(action)]
        assert legal == sorted(position.legal_actions())
        if game.name != "go":  # test_go.py compares it with GNU Go
            expected = list_reference_moves(game.name, moves)
            assert sorted(map(position.spell, legal)) == sorted(expected)


def test_a_move_list_gives_the_observation_of_single_moves(game):
    for position, moves in list(generate_positions(game, 2))[::5]:
        observation = game.read({"moves": moves}).observation()
        assert observation.dtype == game.observation_type
        assert observation.shape == game.observation_shape
        assert observation.max() < game.board.codes
        assert observation.tolist() == position.observation().tolist()


def test_a_move_changes_a_square_that_it_names(game):
    board = game.board
    for position, _ in generate_positions(game, 2):
        action = position.legal_actions()[0]
        changed = position.observation() != position.play(action).observation()[board.turn]
        assert changed[board.action_squares[action]].any()
    assert board.turn[board.turn].tolist() == list(range(len(board.turn)))


def test_endings_are_the_moves_that_end_the_game(game):
    for position, _ in list(generate_positions(game, 3))[::-9]:
        assert position.endings() == BoardPosition.endings(position)


@pytest.mark.parametrize(
    ("name", "state", "expected"),
    [
        ("connect4", {"moves": "334455"}, {"2": 1, "6": 1}),
        ("connect4", {"moves": "12121"}, {}),
        ("connect4", {"moves": DRAWN_GAME[:-1]}, {DRAWN_GAME[-1]: 0}),
        ("chess", {"fen": "7k/8/6K1/8/8/8/8/R7 w"}, {"a1a8": 1}),
        ("shogi", {"sfen": "4k4/9/4P4/9/9/9/9/9/4K4 b G"}, {"G*5b": 1}),
        ("shogi", {"moves": "2h3h 8b7b 3h2h 7b8b " * 2 + "2h3h 8b7b 3h2h"}, {"7b8b": 0}),
    ],
)
def test_endings_of_known_positions(name, state, expected):
    position = make_game(name).read(state)
    endings = position.endings()
    assert {position.spell(action): value for action, value in endings.items()} == expected


def test_state_round_trips(game):
    for position, moves in list(generate_positions(game, 1))[::11]:
        assert game.read(position.state()).state() == position.state()
        assert position.first_player == (len(moves) % 2 == 0)


@pytest.mark.parametrize(("name", "count"), [("connect4", 1), ("go", 7), ("shogi", 1)])
def test_symmetries_map_games_onto_games(name, count):
    game = make_game(name)
    assert len({symmetry.actions.tobytes() for symmetry in game.board.symmetries}) == count
    for symmetry in game.board.symmetries:
        image = game.read({"sfen": MIRRORED_SHOGI} if name == "shogi" else {})
        for (position, _), (_, moves) in pairwise(generate_positions(game, 1)):
            assert image.observation().tolist() == position.observation()[symmetry.squares].tolist()
            assert set(image.legal_actions()) == set(symmetry.actions[position.legal_actions()])
            image = image.play(int(symmetry.actions[position.parse(moves[-1])]))


def pad_lines(lines):
    length = max(map(len, lines))
    padded = np.array([line + [-1] * (length - len(line)) for line in lines], np.int32)
    padded.flags.writeable = False
    return padded


def spell_line_by_single_moves(position, line):
    moves = []
    for action in line:
        if moves and (action not in position.legal_actions() or position.outcome() is not None):
            break
        moves.append(position.spell(action))
        position = position.play(action)
    return moves


def sample_line(game, position, rng):
    """Return a line that may hold illegal actions, and may continue after the end of the game."""
    line = []
    for _ in range(rng.integers(1, 9)):
        legal = position.legal_actions()
        if line and (not legal or rng.random() < 0.2):
            line.append(int(rng.integers(len(game.action_names))))
        else:
            line.append(int(rng.choice(list(position.endings()) or legal)))
        if line[-1] in legal:
            position = position.play(line[-1])
    return line


def test_lines_stop_at_an_illegal_move_or_the_end_of_the_game(game):
    rng = np.random.default_rng(0)
    for position, _ in list(generate_positions(game, 4))[::-7]:
        lines = [sample_line(game, position, rng) for _ in range(6)]
        expected = [spell_line_by_single_moves(position, line) for line in lines]
        assert position.spell_lines(pad_lines(lines)) == expected
        legal = position.legal_actions()
        names = [position.spell(action) for action in legal]
        assert position.spell_actions(legal) == names
        assert position.spell_lines(pad_lines([[action] for action in legal])) == [
            [name] for name in names
        ]


@pytest.mark.parametrize(
    ("name", "state", "moves", "expected_length"),
    [
        ("chess", {"moves": "Nf3 Nf6 Ng1"}, "f6g8 g1f3 g8f6 f3g1 f6g8 e2e4", 5),
        ("chess", {"fen": "k7/8/8/8/8/8/8/1R2K3 w - - 98 90"}, "b1b2 a8a7 b2b3", 2),
        ("shogi", {"moves": "2h3h 8b7b 3h2h 7b8b"}, "2h3h 8b7b 3h2h 7b8b " * 3, 8),
        ("shogi", {}, "2h3h 8b7b 3h2h 7b8b " * 4, 12),
        ("shogi", {"sfen": "4k4/9/9/9/9/9/9/9/4K4 b - 511"}, "5i5h 5a5b 5h5g", 2),
        ("go", {"moves": "E5"}, "pass pass A1", 2),
    ],
)
def test_a_line_stops_where_a_rule_ends_the_game(name, state, moves, expected_length):
    root = make_game(name).read(state)
    position = root
    line = []
    for move in moves.split():
        line.append(position.parse(move))
        position = position.play(line[-1])
    assert root.spell_lines(pad_lines([line, line])) == [moves.split()[:expected_length]] * 2


def test_an_invalid_move_is_reported_with_its_index(game):
    *_, (_, moves) = generate_positions(game, 1)
    for index in (0, len(moves) // 2, len(moves)):
        with pytest.raises(InvalidRequest) as error:
            game.read({"moves": [*moves[:index], "z", *moves[index:]]})
        assert error.value.field == f"state.moves[{index}]"


def test_sample_observations_vary_and_depend_only_on_the_seed(game):
    observations = game.sample_observations(30, np.random.default_rng(0))
    assert observations.shape == (30, *game.observation_shape)
    assert observations.dtype == game.observation_type
    assert len(np.unique(observations, axis=0)) > 15
    assert (observations == game.sample_observations(30, np.random.default_rng(0))).all()


def test_the_vector_game_has_the_generic_interface():
    game = make_game("vector", {"env": "CartPole-v1", "actions": 2, "start": [1.0, 2.0]})
    assert not game.supports_float16
    assert game.read({}).spell_lines(pad_lines([[1, 0, 1], [0]])) == [["1", "0", "1"], ["0"]]
    observations = game.sample_observations(3, np.random.default_rng(0))
    assert (observations.shape, observations.dtype) == ((3, 2), np.float32)
