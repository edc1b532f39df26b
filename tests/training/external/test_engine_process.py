import pytest

from engine import SetupError
from training.external.engine_process import UciProgram


def test_a_missing_program_and_an_unknown_option_are_rejected(stockfish):
    with pytest.raises(SetupError, match="no program"):
        UciProgram("no-such-engine", {})
    with pytest.raises(SetupError, match="has no option 'Elo'"):
        UciProgram(stockfish, {"Elo": 1})
