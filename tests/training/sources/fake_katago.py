"""Answers KataGo's GTP commands on a 9x9 board. Each stone owns its point, and none is captured."""

import sys

POINTS = [f"{column}{row}" for row in range(9, 0, -1) for column in "ABCDEFGHJ"]
SIGNS = {"B": -1, "W": 1}


def format_evaluation(stones, komi):
    lead = sum(stones.get(point, 0) for point in POINTS) + komi
    win = min(max(0.5 + lead / 100, 0), 1)
    policy = ("NAN" if point in stones else "0.9" if point == "C7" else "0.001" for point in POINTS)
    return (
        f"symmetry 0\nwhiteWin {win}\nwhiteLoss {1 - win}\nwhiteLead {lead}\n"
        f"whiteScoreSelfplay {lead}\nwhiteScoreSelfplaySq {lead**2 + 1}\n"
        f"policy\n{' '.join(policy)}\npolicyPass 0.001\n"
        f"whiteOwnership\n{' '.join(str(stones.get(point, 0.25)) for point in POINTS)}"
    )


def main():
    stones = {}
    komi = 0.0
    for line in sys.stdin:
        command, *arguments = line.split()
        if command == "set_position":
            stones = {}
        if command in ("set_position", "play"):
            stones |= zip(arguments[1::2], map(SIGNS.get, arguments[::2]), strict=True)
        if command == "komi":
            komi = float(arguments[0])
        is_evaluation = command == "kata-raw-nn" and "--mute" not in sys.argv
        print(f"= {format_evaluation(stones, komi) if is_evaluation else ''}\n", flush=True)


if __name__ == "__main__":
    main()
