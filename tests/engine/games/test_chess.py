import io

import chess.pgn
import pytest

from engine import InvalidRequest
from engine.games.chess import Chess

read = Chess().read
KIWIPETE = "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1"
PROMOTIONS = "n1n5/PPPk4/8/8/8/8/4Kppp/5N1N b - - 0 1"
CHESS960 = "bqnbrkrn/pppppppp/8/8/8/8/PPPPPPPP/BQNBRKRN w {} - 0 1"
SHUFFLE = ["b1c3", "b8c6", "c3b1", "c6b8"]


def perft(position, depth):
    actions = position.legal_actions()
    return len(actions) if depth == 1 else sum(perft(position.play(a), depth - 1) for a in actions)


@pytest.mark.parametrize(
    ("fen", "count"), [(chess.STARTING_FEN, 8902), (KIWIPETE, 97862), (PROMOTIONS, 9483)]
)
def test_playing_by_action_ids_gives_the_published_move_counts(fen, count):
    assert perft(read({"fen": fen}), 3) == count


def test_the_observation_marks_castling_and_en_passant_from_the_movers_side():
    observation = (
        read({"fen": "r3k2r/8/8/8/3pP3/8/8/R3K2R b Kq e3 0 1"}).observation().reshape(8, 8)
    )
    assert observation[0].tolist() == [13, 0, 0, 0, 6, 0, 0, 4]
    assert observation[4:6].tolist() == [[0, 0, 0, 1, 7, 0, 0, 0], [0, 0, 0, 0, 15, 0, 0, 0]]
    assert observation[7].tolist() == [10, 0, 0, 0, 12, 0, 0, 14]


def test_a_position_looks_the_same_as_fen_as_moves_and_with_colours_swapped():
    played = read({"moves": "e4 c5 e5 d5"})
    for board in (played.board, played.board.mirror()):
        assert read({"fen": board.fen()}).observation().tolist() == played.observation().tolist()


@pytest.mark.parametrize(
    "text", ["e1g1", "e1h1", "O-O", "0-0", "o-o", "E1G1", "E1H1", " 12. O-O+! "]
)
def test_castling_has_many_spellings_and_one_answer(text):
    position = read({"fen": "4k3/8/8/8/8/8/8/4K2R w K - 0 1"})
    assert position.spell(position.parse(text)) == "e1g1"


@pytest.mark.parametrize(
    "state",
    [
        {"moves": ["e4", "e7e5", "Nf3", "Nb8-c6", "Bc4"]},
        {"moves": ["1.", "E4", "e5", "2.nf3", "2... NC6", "bc4!?"]},
        {"moves": "\ufeff1. e4 e5\r\n2. ♘f3 ♞c6 3 Bc4 *"},
        {
            "fen": " rnbqkbnr/pppp1ppp/8/4p3/4P3/8/PPPP1PPP/RNBQKBNR  W KQkq E6\n",
            "moves": "Nf3 Nc6 Bc4",
        },
        {
            "pgn": '\ufeff[Event "x"]\r\n\r\n1.e4 {a\r\n[b "c"] 1-0} e5 $1 '
            "(1...c5 (1...d5) 2.d4)\r\n\r\n2.nf3 Nc6 +- 3.Bc4 ; d4\r\n1-0"
        },
        {"pgn": '[Event "x"] [Site "y"] 1. e4 e5 2. Nf3 2... Nc6 3. Bc4 1/2-1/2'},
        {"moves": "e4; e5; Nf3 {a comment} Nc6 (d6) Bc4."},
        {"pgn": "1. e4 N e5 2. Nf3!N Nc6 N 3. Bc4 TN +-{unclear} *"},
        {"pgn": f'[Annotator "{"long " * 99}"]\n\n1. e4 e5 2. Nf3 Nc6 3. Bc4'},
        {"pgn": r"1. e4 {a \} d5} e5 {C:\games\} 2. Nf3 {b} Nc6 3. Bc4"},
        {"pgn": '[Site "C:\\"]\r[A "\\"b\\"] c"]\r[Round 1]\r1. e4 e5 ; c\r2. Nf3 Nc6 3. Bc4'},
    ],
)
def test_moves_as_people_write_them(state):
    expected = "r1bqkbnr/pppp1ppp/2n5/4p3/2B1P3/5N2/PPPP1PPP/RNBQK2R b KQkq -"
    assert read(state).board.epd() == expected


@pytest.mark.parametrize(
    ("state", "field", "cause"),
    [
        ({"fen": "8/8/8/8/8/8/8/K7 w - - 0 1"}, "state.fen", "king is missing"),
        ({"fen": "k7/8/8/8/8/8/8/R3K3 w - - 0 1"}, "state.fen", "not to move is in check"),
        ({"fen": "k6P/8/8/8/8/8/8/4K3 w - - 0 1"}, "state.fen", "first or last rank"),
        ({"fen": CHESS960.format("KQkq")}, "state.fen", "Chess960"),
        ({"fen": CHESS960.format("GEge")}, "state.fen", "Chess960"),
        ({"fen": "1k6/8/8/8/8/8/8/1K3R2 w F -"}, "state.fen", "Chess960"),
        ({"fen": "k7/8/8/8/8/8/8/4K3"}, "state.fen", "side to move"),
        ({"fen": "hello w"}, "state.fen", "not a FEN"),
        ({"moves": "e4" + " " * 300_000 + "e5"}, "state.moves", "the limit is"),
        ({"moves": ["e2e5"]}, "state.moves[0]", "not a legal move for white"),
        ({"moves": ["e4", "f5", "Qh5+", "0000"]}, "state.moves[3]", "not a legal move for black"),
        ({"moves": "1. e4 e5 1. d4 d5"}, "state.moves", "more than one game"),
        ({"moves": "e4 e5 1-0 d4"}, "state.moves", "more than one game"),
        ({"moves": '[FEN "k7/8/8/8/8/8/4P3/K7 w"] e4'}, "state.moves", "belongs in pgn"),
        ({"moves": "d4 d5 Bd2 e6 b3 e5 b2c3"}, "state.moves[6]", "not a legal move"),
        ({"moves": "d4 d5 Nf3 e6 Nd2"}, "state.moves[4]", "ambiguous: it could be Nbd2 or Nfd2"),
        ({"fen": "k7/8/8/8/8/2p5/1P1B4/K7 w", "moves": ["BXC3"]}, "state.moves[0]", "ambiguous"),
        ({"fen": "k7/4P3/8/8/8/8/8/K7 w", "moves": ["e7e8"]}, "state.moves[0]", "not a legal"),
        ({"pgn": "1. e4 e5 2. Sf3"}, "state.pgn[2]", "not a legal move"),
        ({"pgn": "1. e4 e5 2. N f3"}, "state.pgn[2]", "ambiguous: it could be Nf3 or f3"),
        ({"pgn": "1. e4 e5\n\n1. d4 d5"}, "state.pgn", "more than one game"),
        ({"pgn": '[Event "x 1. e4'}, "state.pgn", "tag is never closed"),
        ({"pgn": "1. e4 (1. d4 e5"}, "state.pgn", "never closed"),
        ({"pgn": "1. e4 1-0 1. d4 0-1"}, "state.pgn", "more than one game"),
        ({"pgn": '[Variant "Atomic"] 1. e4'}, "state.pgn", "not standard chess"),
        ({"pgn": "1. e4", "moves": ["e5"]}, "state", "pgn alone"),
    ],
)
def test_bad_states_are_refused_with_their_cause(state, field, cause):
    with pytest.raises(InvalidRequest, match=cause) as error:
        read(state)
    assert error.value.field == field


@pytest.mark.parametrize("field", ["moves", "pgn"])
@pytest.mark.parametrize("capture", ["exd6 e.p.", "exd6e.p.", "exd6 ep", "exd6 e.p.!"])
def test_an_en_passant_mark_is_ignored(field, capture):
    position = read({field: f"e4 a6 e5 d5 {capture} a5"})
    assert position.state() == read({"moves": "e4 a6 e5 d5 e5d6 a5"}).state()


@pytest.mark.parametrize("null_move", ["--", "Z0", "0000"])
def test_a_null_move_passes_the_turn(null_move):
    text = f"1. e4 e5 2. d4 {null_move} 3. dxe5 Nc6 *"
    expected = chess.pgn.read_game(io.StringIO(text)).end().board().fen()
    assert read({"pgn": text}).state() == read({"moves": text}).state() == {"fen": expected}


@pytest.mark.parametrize(
    ("placement", "rights", "expected"),
    [
        ("k7/8/8/8/8/8/8/4K3", "K", "-"),
        ("6k1/8/8/8/8/8/8/R3K3", "KQ", "Q"),
        ("r4rk1/8/8/8/8/8/8/R4RK1", "KQkq", "-"),
        ("r3k2r/8/8/8/8/8/8/R3K1R1", "KQkq", "Qkq"),
        ("r3k2r/8/8/8/8/8/8/R3K2R", "HAha", "KQkq"),
    ],
)
def test_a_castling_right_without_its_king_or_rook_is_dropped(placement, rights, expected):
    position = read({"fen": f"{placement} w {rights} - 0 1"})
    assert position.state() == {"fen": f"{placement} w {expected} - 0 1"}


@pytest.mark.parametrize("template", ['"{}"', "FEN: {}", '[FEN "{}"]\n', "fen {}", "\ufeff{}"])
def test_a_fen_may_be_quoted_or_labelled(template):
    assert read({"fen": template.format(KIWIPETE)}).state() == {"fen": KIWIPETE}


def test_repetition_and_fifty_moves_can_be_claimed_before_they_end_the_game():
    def get_outcomes(state):
        return read(state).outcome(), read(state).outcome(claim_draw=False)

    assert get_outcomes({"moves": SHUFFLE}) == (None, None)
    assert get_outcomes({"moves": SHUFFLE * 2}) == (0, None)
    assert get_outcomes({"moves": SHUFFLE * 4}) == (0, 0)
    for clock, expected in [(99, (None, None)), (100, (0, None)), (150, (0, 0))]:
        assert get_outcomes({"fen": f"k7/8/8/8/8/8/8/1R2K3 w - - {clock} 90"}) == expected


def test_a_concession_lets_the_opponent_repeat_a_third_time():
    position = read({"moves": (SHUFFLE * 2)[:6]})
    assert [position.spell(action) for action in position.concessions()] == ["c3b1"]
    assert read({"moves": SHUFFLE[:2]}).concessions() == []
