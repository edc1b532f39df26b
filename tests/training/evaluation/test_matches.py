from examples.tic_tac_toe.tic_tac_toe import TicTacToe
from training.evaluation.matches import sample_openings


def test_a_game_with_too_few_openings_gives_the_distinct_ones_and_a_warning(caplog):
    game = TicTacToe()
    openings = sample_openings(game, 100_000, seed=0)
    positions = {game.read(opening).observation().tobytes() for opening in openings}
    # Tic-tac-toe has 756, 1372 and 222 unfinished positions after 4, 6 and 8 plies.
    assert 2300 < len(openings) == len(positions) <= 756 + 1372 + 222
    assert f"only {len(openings)} distinct openings" in caplog.text
