"""What training supports for each game. Generic code reads these entries, never a game's name.

Implementations are named as "module:attribute" and imported on demand, because some need an
optional library. A game without an entry, such as a plugin, is a board game with self-play only.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from engine.games import make_game


@dataclass(frozen=True)
class GameSupport:
    env_batch: str = "training.environments.board:BoardEnvBatch"
    record_reader: str | None = None  # a module that implements `RecordReader`
    teacher: str | None = None  # a subclass of `Teacher`
    example_sampler: str | None = None  # returns a trajectory whose score is known without play
    protocol: str | None = None  # of external engines: "uci", "usi" or "gtp"
    evaluations: tuple[str, ...] = ()  # the game-specific commands and flags of `training.evaluate`
    match_start: dict[str, str] = field(default_factory=dict)  # a `state` that needs no referee
    derive_settings: str | None = None  # a function, for `Preset.derives_settings`
    needs_env: bool = False  # it is a Gymnasium environment with rewards, named by `Preset.env`
    has_frames: bool = False  # observations are stacks of screens, configured by `Preset.atari`
    has_independent_slots: bool = True  # one episode of a batch can step without the others


GAME_SUPPORT = {
    "chess": GameSupport(
        record_reader="training.sources.records.chess",
        teacher="training.sources.chess_teacher:ChessTeacher",
        protocol="uci",
        evaluations=("puzzles", "epd", "endings", "--openings", "--pgn"),
    ),
    "connect4": GameSupport(evaluations=("solved",)),
    "go": GameSupport(
        record_reader="training.sources.records.go",
        teacher="training.sources.go_teacher:GoTeacher",
        example_sampler="training.sources.go_walls:sample_trajectory",
        protocol="gtp",
        evaluations=("--komi", "--handicap"),
        match_start={"rules": "tromp-taylor"},
    ),
    "open_spiel": GameSupport(evaluations=("mcts:ROLLOUTS",)),
    "shogi": GameSupport(
        record_reader="training.sources.records.shogi",
        teacher="training.sources.uci_teacher:UciTeacher",
        protocol="usi",
    ),
    "vector": GameSupport(
        env_batch="training.environments.gym:GymEnvBatch",
        derive_settings="training.environments.defaults:derive_settings",
        needs_env=True,
    ),
    "atari": GameSupport(
        env_batch="training.environments.atari:AtariEnvBatch",
        evaluations=("advantages",),
        needs_env=True,
        has_frames=True,
        has_independent_slots=False,
    ),
}
PROTOCOLS = {support.protocol for support in GAME_SUPPORT.values() if support.protocol}
ATARI_ENV_PREFIX = "ALE/"
DISCRETE_PRESET = "gymnasium"
SAMPLED_PRESET = "gymnasium-sampled"


def get_support(game_name: str) -> GameSupport:
    return GAME_SUPPORT.get(game_name, GameSupport())


def format_game_names(predicate: Callable[[GameSupport], object]) -> str:
    """Return the games that satisfy `predicate`, as in "chess, go and shogi"."""
    *others, last = (name for name, support in GAME_SUPPORT.items() if predicate(support))
    return f"{', '.join(others)} and {last}" if others else last


def get_game_preset_name(game_string: str) -> str:
    """Return the preset that `--game` implies. Raise SetupError if the game is not supported."""
    board = make_game("open_spiel", {"game_string": game_string}).board
    return "open-spiel-grid" if board and board.width > 1 else "open-spiel"


def get_env_preset_name(env_id: str) -> str:
    """Return the preset that `--env` implies."""
    return "atari" if env_id.startswith(ATARI_ENV_PREFIX) else DISCRETE_PRESET
