import gzip

import chess.pgn
import pytest

from engine import SetupError
from training.evaluation.matches import GameResult
from training.evaluation.pgn_export import append_pgn, format_pgn, prepare_pgn_file


def test_games_are_appended_after_an_unterminated_line(tmp_path):
    path = tmp_path / "games.pgn"
    path.write_text("1. d4 *")
    prepare_pgn_file(path)
    append_pgn(path, format_pgn([GameResult({"moves": ["e2e4"]}, 1, 1)], ["A", "B"]))
    with path.open() as file:
        games = list(iter(lambda: chess.pgn.read_game(file), None))
    assert [(game.headers["White"], game.end().san()) for game in games] == [
        ("?", "d4"),
        ("A", "e4"),
    ]


def test_a_compressed_file_is_refused(tmp_path):
    path = tmp_path / "games.pgn.gz"
    path.write_bytes(gzip.compress(b'[Event "A"]\n\n1. d4 *\n\n' * 100))
    with pytest.raises(SetupError, match="is not uncompressed PGN"):
        prepare_pgn_file(path)
