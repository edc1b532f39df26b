"""The settings of a training run. A preset is a TOML file of them."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, ValidationError, model_validator

from engine.cli import parse_assignment
from engine.contract import MAX_FRAMES, Algorithm, Dynamics, Schema
from engine.errors import SetupError, describe_first_error, quote
from engine.games import discover_games
from engine.games.vector.actions import MAX_BINS, MAX_SAMPLES
from engine.games.vector.env_flags import redact_env_kwargs
from engine.search.settings import LOOKAHEAD_NEEDS_REWARDS, MAX_LEAVES, SearchSettings
from training.games import format_game_names, get_support

PRESET_DIRECTORY = Path(__file__).parent / "presets"
OBSERVATION_KEYS = ("frames", "shrink")  # the fields of AtariSettings that a model fixes


class BaseShape(Schema):
    top_k: int = Field(24, ge=1)  # priors that an inner node keeps


class LatentShape(BaseShape):
    latent: int = Field(32, ge=2)
    width: int = Field(64, ge=1)
    bins: int = Field(41, ge=3)
    value_limit: float = Field(1000.0, gt=0)  # the largest return that the support represents
    action_samples: int = Field(16, ge=2, le=MAX_SAMPLES)  # per node, unless actions are Discrete
    action_bins: int = Field(9, ge=2, le=MAX_BINS)  # of the policy, per continuous dimension


class VectorShape(LatentShape):
    kind: Literal["vector"] = "vector"


class SpaceShape(LatentShape):
    kind: Literal["spaces"] = "spaces"
    channels: int = Field(32, ge=4)  # of the widest convolution, if the observation has an image


class ScreenShape(BaseShape):
    motion_bands: int = Field(0, ge=0, le=16)  # of the motion head, per axis; 0 disables it


class FrameShape(LatentShape, ScreenShape):
    kind: Literal["frames"] = "frames"
    channels: int = Field(32, ge=4)  # of the third convolution; the others are in proportion
    latent: int = Field(128, ge=2)
    width: int = Field(192, ge=1)
    bins: int = Field(81, ge=3)
    value_limit: float = Field(150.0, gt=0)  # in units of the game's typical reward


class ResidualShape(ScreenShape):
    kind: Literal["residual"] = "residual"
    channels: int = Field(256, ge=2)
    blocks: int = Field(16, ge=1)  # in representation, after downsampling, and in dynamics
    bins: int = Field(601, ge=3)
    value_limit: float = Field(50_000.0, gt=0)


class MixingShape(BaseShape):
    latent: int = Field(16, ge=2)  # latent channels per square
    width: int = Field(32, ge=1)  # channels of the prediction trunk
    blocks: int = Field(6, ge=1)
    patterns: int = Field(8, ge=1, le=16)  # square-mixing matrices; each gets a group of channels
    reach: Literal["lines", "neighbours"] = "lines"  # the initialization of the patterns
    # Mixing blocks in the dynamics, for games in which a move changes distant squares.
    dynamics_blocks: int = Field(0, ge=0)

    @model_validator(mode="after")
    def check_width(self) -> Self:
        if self.width % self.patterns:
            raise ValueError("width must be a multiple of patterns")
        return self


class BoardShape(MixingShape):
    kind: Literal["board"] = "board"


class GridShape(MixingShape):
    kind: Literal["grid"] = "grid"
    latent: int = Field(8, ge=2)
    blocks: int = Field(3, ge=1)
    patterns: int = Field(16, ge=1, le=16)
    dynamics_blocks: int = Field(2, ge=1)


class DenseShape(BaseShape):
    kind: Literal["dense"] = "dense"
    width: int = Field(128, ge=2)  # of the latent, and of every hidden layer
    representation_blocks: int = Field(1, ge=1)
    dynamics_blocks: int = Field(2, ge=1)
    blocks: int = Field(2, ge=1)  # of the prediction trunk


Shape = BoardShape | DenseShape | GridShape | VectorShape | SpaceShape | FrameShape | ResidualShape


class AtariSettings(Schema):
    frames: int = Field(4, ge=1, le=MAX_FRAMES)  # in an observation
    shrink: int = Field(4, ge=1, le=8)  # downsampling factor from frame to screen, per axis
    lives_end_returns: bool = True  # if true, the value is the return until the next lost life


class SelfPlaySettings(Schema):
    games: int = Field(64, ge=1)  # concurrent episodes per worker
    simulations: int = Field(16, ge=1, le=10_000)
    leaves: int = Field(1, ge=1, le=MAX_LEAVES)  # in flight per search, to fill a batch
    gpu: bool = False  # searches run their network on PyTorch's CUDA GPU, if there is one
    algorithm: Algorithm = "gumbel"
    dynamics: Dynamics = "learned"
    value_scale: float = Field(0.1, ge=0)  # Gumbel's c_scale: higher gives sharper policy targets
    dirichlet_alpha: float = Field(0.3, gt=0)  # PUCT's root noise
    root_temperature: float = Field(1.0, ge=1)  # above 1 flattens the root's prior
    random_moves: float = Field(0.0, ge=0, le=1)  # the fraction of moves replaced by random ones
    # If set, `random_moves` is halved by this many positions, and sooner in most episodes.
    random_decay_positions: int | None = Field(None, ge=1)
    random_repeats: float = Field(0.0, ge=0, lt=1)  # the probability that a random move recurs
    takes_wins: bool = False  # board games: always play a move that wins immediately
    random_opening: int = Field(0, ge=0)  # a game starts after up to this many random moves
    # Go with scores: positions of finished, labelled examples that are added per position played.
    examples: float = Field(0.15, ge=0)
    segment: int = Field(512, ge=1)  # longer episodes are split into this many steps


class TeacherSettings(Schema):
    engine: str = "stockfish"  # the name or path of a UCI or USI program, or of KataGo
    options: dict[str, str | int | bool] = {}  # its UCI options, or KataGo's
    nodes: int = Field(1000, ge=1)  # of its search, for each label
    lines: int = Field(4, ge=1, le=24)  # moves that it scores
    softness: float = Field(40.0, gt=0)  # centipawns that make a move e times less likely
    random_moves: float = Field(0.1, ge=0, le=1)  # the mean fraction of random moves
    model_moves: float = Field(
        0.4, ge=0, le=1
    )  # the mean fraction of the rest that the model plays
    endings: float = Field(0.1, ge=0, le=1)  # the fraction of random endgames, or in Go walls
    solved_endings: float = Field(0.2, ge=0, le=1)  # the fraction of those from KBN-K and KQ-KR
    plies: int = Field(16, ge=1)  # the length of a game from a record or an endgame


class RecordSettings(Schema):
    files: list[str] = []  # each contributes equally many positions
    # The fraction of a round's positions that records supply. Default: 0.5 with a teacher, else 1.
    share: float | None = Field(None, ge=0, le=1)
    keep: float = Field(1.0, gt=0, le=1)  # the fraction of games imported per pass over a file
    credit: str = ""  # the data's source and licence, for the model's manifest


class ReplaySettings(Schema):
    capacity: int = Field(1_000_000, ge=1)  # positions
    minimum: int = Field(2000, ge=1)  # learning starts at this many
    window: float = Field(1.0, gt=0, le=1)  # sample from this newest fraction of all positions
    td_steps: int | Literal["outcome"] = "outcome"  # the n of the n-step value target
    td_lambda: float = Field(1.0, ge=0, le=1)
    fresh_values: bool = False  # bootstrap from the newest model, not from the one that played
    reanalyse: float = Field(0.0, ge=0)  # stored steps reanalysed per new step
    one_step_interval: int = Field(0, ge=0)  # learner steps per one-step Reanalyse; 0 disables it
    # One-step Reanalyse: the exponent of the prior in a policy target. Closer to 1 averages more
    # estimates of Q, and makes the policy more deterministic.
    prior_weight: float = Field(0.5, gt=0, lt=1)
    # One-step Reanalyse: 1 gives tree-backup returns; less follows unlikely actions further.
    trace_exponent: float = Field(1.0, gt=0, le=1)
    # One-step Reanalyse uses the averaged weights, whose Qs lag but have less noise.
    averaged_targets: bool = False
    priority: float = Field(0.0, ge=0)  # the exponent of the value error in sampling
    importance: float = Field(1.0, ge=0, le=1)  # importance-sampling exponent; 1 is unbiased
    # Go with scores: the fraction of unrolls with a counted score that get another komi.
    komi_shifts: float = Field(0.35, ge=0, le=1)
    memory_gb: float = Field(8.0, gt=0)  # a capacity that needs more is refused

    @model_validator(mode="after")
    def check_ranges(self) -> Self:
        if self.minimum > self.capacity:
            raise ValueError("minimum must not exceed capacity")
        if isinstance(self.td_steps, int) and self.td_steps < 1:
            raise ValueError("td_steps must be at least 1")
        return self


class LossWeights(Schema):
    policy: float = Field(1.0, ge=0)
    value: float = Field(1.0, ge=0)
    reward: float = Field(1.0, ge=0)
    consistency: float = Field(5.0, ge=0)
    motion: float = Field(0.05, ge=0)
    game_over: float = Field(2.0, ge=0)
    extra_turn: float = Field(2.0, ge=0)
    legal: float = Field(0.15, ge=0)
    lead: float = Field(0.1, ge=0)
    ownership: float = Field(4.0, ge=0)


class LearnerSettings(Schema):
    batch: int = Field(128, ge=1)  # unrolls per step
    pieces: int = Field(1, ge=1)  # chunks per batch on a CPU, to fit its cache
    unroll: int = Field(5, ge=1)  # K
    predictions: int = Field(5, ge=1)  # prediction runs on the root and this many later steps
    comparisons: int | None = Field(None, ge=1)  # steps with a consistency loss; default all
    learning_rate: float = Field(0.003, gt=0)  # AdamW's
    trunk_learning_rate: float = Field(0.01, gt=0)  # Muon's, for the hidden matrices
    weight_decay: float = Field(0.01, ge=0)
    decay_steps: int = Field(2000, ge=1)  # rates fall as 1 / sqrt(1 + step / decay_steps)
    average_steps: int = Field(1000, ge=1)  # the model is a moving average of at most this many
    cooling: float = Field(0.0, ge=0, le=1)  # rates anneal to zero over this last fraction of a run
    bfloat16: bool = False  # on a CPU that has the instructions for it; a GPU always uses it
    compiled: bool = False  # on a GPU: faster steps, after a minute or two of compiling
    weights: LossWeights = LossWeights()


class Preset(Schema):
    game: str
    env: str | None = None  # the Gymnasium id, for the games `vector` and `atari`
    env_kwargs: dict[str, JsonValue] = {}  # arguments of `gymnasium.make`, except in Atari
    derives_settings: bool = False  # omitted settings follow the environment: see defaults.py
    options: dict[str, Any] = {}  # a board game's own, such as the size of a Go board
    rounds: int = Field(ge=1)  # a run's length, when no time is given
    positions: int = Field(ge=1)  # generated per round
    steps: int = Field(ge=1)  # learner steps per round
    extra_steps: int = Field(0, ge=0)  # the most additional steps while the actors finish a round
    # Actor processes; the learner has the other cores. "all" leaves it one.
    workers: Annotated[int, Field(ge=1)] | Literal["all"] = 1
    opponent: Literal["random", "cautious"] = "cautious"  # the progress bar's baseline
    network: Shape = Field(discriminator="kind")
    search: SearchSettings  # stored in the model, as its defaults when serving
    atari: AtariSettings = AtariSettings()
    self_play: SelfPlaySettings = SelfPlaySettings()
    teacher: TeacherSettings | None = None  # replaces self-play, in chess, Go and shogi
    records: RecordSettings = RecordSettings()
    replay: ReplaySettings = ReplaySettings()
    learner: LearnerSettings = LearnerSettings()

    @model_validator(mode="after")
    def check_game_support(self) -> Self:
        if self.game not in discover_games():
            raise ValueError(
                f"game: {quote(self.game)} is not one of {', '.join(discover_games())}"
            )
        support = get_support(self.game)
        if support.needs_env != (self.env is not None):
            games = format_game_names(lambda entry: entry.needs_env)
            raise ValueError(f"env is required for the games {games}, and invalid for others")
        if self.env_kwargs and (support.has_frames or not support.needs_env):
            raise ValueError(f"env_kwargs: the game {self.game} takes none")
        if self.self_play.random_opening and not support.has_independent_slots:
            raise ValueError(f"self_play.random_opening: {self.game} has sticky actions instead")
        if support.has_frames and self.replay.fresh_values:
            raise ValueError(f"replay.fresh_values: {self.game} has replay.reanalyse instead")
        if self.derives_settings and not support.derive_settings:
            raise ValueError(f"derives_settings: the game {self.game} has none to derive")
        if self.replay.one_step_interval and not support.needs_env:
            raise ValueError(f"replay.one_step_interval: {self.game} has replay.reanalyse instead")
        if self.replay.one_step_interval and self.replay.priority:
            raise ValueError("replay.priority must be 0 with replay.one_step_interval")
        if support.has_frames and self.replay.minimum <= 2 * self.atari.frames:
            raise ValueError("replay.minimum must be more than twice atari.frames")
        for name in ("reanalyse", "fresh_values"):
            if not self.is_self_play_only and getattr(self.replay, name):
                raise ValueError(f"replay.{name} would replace the labels of a teacher or records")
        if not (self.search.discount > 0 if support.needs_env else self.search.discount == -1):
            raise ValueError("search.discount must be -1 in board games and positive in others")
        if support.needs_env and self.self_play.dynamics == "rules":
            raise ValueError("self_play.dynamics: only board games have rules")
        if not self.search.supports_algorithm(self.self_play.algorithm):
            raise ValueError(f"self_play.algorithm: {LOOKAHEAD_NEEDS_REWARDS}")
        if self.teacher and not support.teacher:
            games = format_game_names(lambda entry: entry.teacher)
            raise ValueError(f"only {games} can learn from a teacher")
        if self.records.files and not support.record_reader:
            games = format_game_names(lambda entry: entry.record_reader)
            raise ValueError(f"only {games} can learn from records")
        return self

    @property
    def record_fraction(self) -> float:
        """The fraction of a round's positions that come from records."""
        if not self.records.files:
            return 0.0
        if self.records.share is None:
            return 0.5 if self.teacher else 1.0
        return self.records.share

    @property
    def source_names(self) -> list[str]:
        names = []
        if self.teacher:
            names.append("teacher")
        elif self.record_fraction < 1:
            names.append("self-play")
        if self.records.files:
            names.append("records")
        return names

    @property
    def is_self_play_only(self) -> bool:
        return self.source_names == ["self-play"]

    @property
    def observation_settings(self) -> dict[str, Any]:
        """The settings that determine the format of an observation."""
        return self.atari.model_dump(include=set(OBSERVATION_KEYS)) if self.env else self.options

    def dump_public_settings(self) -> dict[str, Any]:
        """Return the settings that affect the weights, with local paths reduced to file names."""
        excluded = {"network", "search"}
        if "self-play" not in self.source_names:
            excluded.add("self_play")
        if not self.records.files:
            excluded.add("records")
        if not get_support(self.game).has_frames:
            excluded.add("atari")
        settings = self.model_dump(exclude=excluded | {"env_kwargs"}, exclude_none=True)
        if self.env_kwargs:
            settings["env_kwargs"] = redact_env_kwargs(self.env_kwargs)
        if self.teacher:
            settings["teacher"]["engine"] = Path(self.teacher.engine).name
            for name, value in self.teacher.options.items():
                if isinstance(value, str):
                    settings["teacher"]["options"][name] = Path(value).name
        if self.records.files:
            settings["records"]["files"] = [Path(file).name for file in self.records.files]
        return settings


def list_preset_names() -> list[str]:
    return sorted(path.stem for path in PRESET_DIRECTORY.glob("*.toml"))


def read_preset(name: str, init: bool = False) -> dict[str, Any]:
    """Return the settings of a bundled preset or a TOML file, merged over those of its `base`.

    With `init`, for a run that starts from a model, each file's `with_init` table takes priority.
    """
    path = PRESET_DIRECTORY / f"{name}.toml" if name in list_preset_names() else Path(name)
    if not path.is_file():
        names = ", ".join(list_preset_names())
        raise SetupError(f"{quote(name)} is neither a file nor one of the presets {names}")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise SetupError(f"{path} is not TOML in UTF-8: {error}") from None
    if not isinstance(with_init := settings.pop("with_init", {}), dict):
        raise SetupError(f"with_init in {path} must be a table of settings")
    settings = dict(merge_settings(settings, with_init if init else {}))
    if "base" not in settings:
        return settings
    if (base := settings.pop("base")) not in list_preset_names():
        raise SetupError(f"base: {quote(base)} is not one of {', '.join(list_preset_names())}")
    return dict(merge_settings(read_preset(base, init), settings))


def merge_settings(base: Any, overrides: Any) -> Any:
    """Merge tables recursively. Values in `overrides` take priority."""
    if not isinstance(base, dict) or not isinstance(overrides, dict):
        return overrides
    return base | {key: merge_settings(base.get(key), value) for key, value in overrides.items()}


def make_preset(settings: dict[str, Any], changes: Sequence[str] = ()) -> Preset:
    """Validate settings, after changes such as `learner.batch=64`."""
    for key, value in map(parse_assignment, changes):
        settings = replace_setting(settings, key.split("."), value)
    try:
        return Preset.model_validate(settings)
    except ValidationError as error:
        raise SetupError(
            ": ".join(filter(None, ("bad setting", *describe_first_error(error))))
        ) from None


def replace_setting(settings: object, path: list[str], value: object) -> Any:
    """Return a copy of `settings` with `value` at the nested keys `path`."""
    if not path:
        return value
    table = settings if isinstance(settings, dict) else {}
    return table | {path[0]: replace_setting(table.get(path[0]), path[1:], value)}
