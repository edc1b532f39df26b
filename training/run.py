"""Train a MuZero model, or resume training one: `python -m training.run connect4`."""

import argparse
import sys
import time
from pathlib import Path

from engine.cli import create_parser, exit_on_error, parse_positive, parse_seed


def parse_game_flag(text: str) -> str:
    """Return the game string in "open_spiel:GAME_STRING"."""
    library, _, game_string = text.partition(":")
    if library != "open_spiel" or not game_string:
        raise argparse.ArgumentTypeError("expected open_spiel:NAME; other games have presets")
    return game_string


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    parser = create_parser("python -m training.run", __doc__)
    add = parser.add_argument
    add(
        "preset",
        nargs="?",
        help="connect4 (the default), another name in training/presets, or a TOML file",
    )
    add("--out", type=Path, metavar="DIR", help="resumed if it holds a run; default runs/PRESET")
    add(
        "--minutes", type=parse_positive, help="stop after this long, not after the preset's rounds"
    )
    add("--seed", type=parse_seed, help="default 0")
    add("--init", metavar="MODEL", help="start from a model's directory or a bundled model's name")
    add("--env", metavar="[MODULE:]ID", help="a Gymnasium id, and any module that registers it")
    add(
        "--game",
        type=parse_game_flag,
        dest="game_string",
        metavar="open_spiel:NAME",
        help="an OpenSpiel game, with any parameters: 'open_spiel:hex(board_size=7)'",
    )
    add("--teacher", metavar="ENGINE", help="chess, Go, shogi: the program that labels positions")
    add(
        "--data",
        nargs="+",
        action="extend",
        type=Path,
        metavar="FILE",
        help="recorded games to learn from",
    )
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="the learner's device")
    add("--ray", metavar="HOST:PORT", help="play on this cluster: see python -m training.node")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="e.g. learner.batch=64")
    return parser.parse_args(argv)


def main() -> None:
    start_time = time.monotonic()
    arguments = parse_arguments(sys.argv[1:])
    # Imported here because every worker imports this module again, and needs no PyTorch.
    try:
        from training.actors.worker import ActorError
        from training.loop.launcher import train
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}; training needs the `train` extra: pip install '.[train]'")
    with exit_on_error():
        try:
            train(arguments, start_time)
        except (ActorError, FloatingPointError) as error:
            sys.exit(f"error: {error}\nThe last checkpoint and model are unchanged.")


if __name__ == "__main__":
    main()
