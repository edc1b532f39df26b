import pytest

from engine.games.formats.pgn import read_games


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1. e4 e5\n\n1. d4 d5", ["e4 e5", "d4 d5"]),
        ("1. e4 e5\n1. d4 d5", ["e4 e5", "d4 d5"]),
        ("1. e4\n\n1. d4", ["e4", "d4"]),
        ("e4 e5\n\nd4 d5", ["e4 e5", "d4 d5"]),
        ("1. e4 e5 * 1. d4 *\x1a", ["e4 e5", "d4"]),
        ('1. e4 *\n\ufeff[Event "concatenated"]\n\n1. d4 *', ["e4", "d4"]),
        ("1. e4\n\n1... e5 (1. d4)\n\n2. Nf3\n\nNc6", ["e4 e5 Nf3 Nc6"]),
        ("1. e4 {a}\n\n1. ... e5", ["e4 e5"]),
    ],
)
def test_game_boundaries(text, expected):
    assert [" ".join(game.moves) for game in read_games(text.splitlines())] == expected


@pytest.mark.parametrize("bracket", "{(")
def test_an_unclosed_bracket_affects_only_its_own_game(bracket):
    text = f'1. e4 {bracket} e5\n\n[Event "b"]\n\n1. d4 {{a}} d5 *'
    first, second = read_games(text.splitlines())
    assert first.error == f"a {bracket} is never closed"
    assert (second.moves, second.error) == (["d4", "d5"], None)
