"""Compare the legal moves of Go with GNU Go's, at every position of random games.

Run with `python -m benchmarks.rules.go`. It needs `gnugo`.
"""

import argparse

from tests.helpers.gnugo import compare_legal_moves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=1000)
    parser.add_argument("--size", type=int, default=9)
    arguments = parser.parse_args()
    mismatches, position_count = compare_legal_moves(arguments.games, arguments.size)
    print(f"{position_count:,} positions in {arguments.games:,} games")
    print(*mismatches[:10], f"{len(mismatches)} mismatches", sep="\n")


if __name__ == "__main__":
    main()
