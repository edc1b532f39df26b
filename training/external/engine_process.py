"""External UCI, USI and GTP engines, run as subprocesses: teachers and match opponents.

python-chess has a UCI driver, but its overhead per position exceeds a teacher's search time.
"""

import os
import shlex
import shutil
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from engine.errors import SetupError, quote

HANDSHAKE_TIMEOUT_SECONDS = 30
POSITION_NOTATIONS = {"uci": "fen", "usi": "sfen"}


class ScoredMove(NamedTuple):
    """The score is for the side that plays `move`."""

    move: str
    centipawns: int | None
    mate: int | None  # moves until mate; negative if that side is mated


def find_program(name: str) -> str | None:
    # Debian installs these programs in a directory that is not on root's PATH.
    return shutil.which(name) or shutil.which(name, path="/usr/games")


class Program:
    """A subprocess with a line-based protocol."""

    def __init__(
        self, command: str, handshake: Callable[[], object], extra_arguments: Sequence[str] = ()
    ) -> None:
        """`command` is a program's name or path, optionally followed by arguments."""
        argv = [command]
        if not find_program(command):
            with suppress(ValueError):
                argv = shlex.split(command, posix=os.name == "posix") or argv
        if not (path := find_program(argv[0])):
            raise SetupError(f"there is no program {quote(argv[0])}; install it or give its path")
        self.name = argv[0]
        self.process = subprocess.Popen(
            [path, *argv[1:], *extra_arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,  # it gets no Ctrl-C, and exits when its stdin closes
        )
        watchdog = threading.Timer(HANDSHAKE_TIMEOUT_SECONDS, self.process.kill)
        watchdog.start()
        try:
            handshake()
        except SetupError:
            self.close()
            raise
        finally:
            watchdog.cancel()

    def send_and_read(self, commands: str, terminator: str) -> list[str]:
        """Return the output lines, up to and including one that starts with `terminator`."""
        assert self.process.stdin
        assert self.process.stdout
        lines = []
        with suppress(OSError):
            self.process.stdin.write(commands + "\n")
            self.process.stdin.flush()
            for line in self.process.stdout:
                lines.append(line)
                if line.startswith(terminator):
                    return lines
        raise SetupError(f"the program {self.name} exited without responding to {quote(commands)}")

    def close(self) -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            self.process.communicate("quit\n", timeout=1)
        self.process.kill()
        self.process.wait()


class GtpProgram(Program):
    def __init__(self, command: str, extra_arguments: Sequence[str] = ()) -> None:
        super().__init__(command, lambda: self.send_command("protocol_version"), extra_arguments)

    def send_command(self, command: str) -> str:
        """Return the response without its "=", or raise SetupError."""
        response = "".join(self.send_and_read(command, "\n")).strip()
        if not response.startswith("="):
            raise SetupError(f"{self.name} rejected {quote(command)}: {quote(response)}")
        return response[1:].strip()


class UciProgram(Program):
    """`protocol` is "uci" or "usi", which differ only in a few keywords."""

    def __init__(self, command: str, options: Mapping[str, object], protocol: str = "uci") -> None:
        self.protocol = protocol
        self.notation = POSITION_NOTATIONS[protocol]
        super().__init__(command, lambda: self._run_handshake(options))

    def _run_handshake(self, options: Mapping[str, object]) -> None:
        declared = set()
        for line in self.send_and_read(self.protocol, f"{self.protocol}ok"):
            if line.startswith("id name "):
                self.name = line.removeprefix("id name ").strip()
            if line.startswith("option name "):
                declared.add(line.removeprefix("option name ").split(" type ")[0].lower())
        for name, value in options.items():
            if name.lower() not in declared:
                raise SetupError(f"{self.name} has no option {quote(name)}")
            text = str(value).lower() if isinstance(value, bool) else " ".join(str(value).split())
            self.send_and_read(f"setoption name {name} value {text}\nisready", "readyok")

    def start_game(self) -> None:
        self.send_and_read(f"{self.protocol}newgame\nisready", "readyok")

    def _run_search(self, state: Mapping[str, Any], limit: str) -> list[str]:
        start = f"{self.notation} {state[self.notation]}" if self.notation in state else "startpos"
        moves = " ".join([" moves", *state["moves"]]) if state.get("moves") else ""
        return self.send_and_read(f"position {start}{moves}\ngo {limit}", "bestmove")

    def find_best_move(self, state: Mapping[str, Any], limit: str) -> str:
        """`state` is as in a request, and `limit` is the arguments of `go`."""
        last_line = self._run_search(state, limit)[-1]
        return last_line.removeprefix("bestmove").strip().partition(" ")[0]

    def score_moves(self, state: Mapping[str, Any], limit: str) -> list[ScoredMove]:
        """Return the final score of each MultiPV line, best first."""
        scored: dict[str, ScoredMove] = {}
        for line in reversed(self._run_search(state, limit)):
            if " pv " in line and " score " in line:
                kind, number = line.split(" score ", 1)[1].split(None, 2)[:2]
                move = line.split(" pv ", 1)[1].split(None, 1)[0]
                score = int(number + "9" if number in "+-" else number)  # USI: a mate's sign alone
                scored[move] = ScoredMove(move, *((score, None) if kind == "cp" else (None, score)))
                if " multipv 1 " in line or " multipv " not in line:
                    break
        if not scored:
            raise SetupError(f"the program {self.name} gave no score for {state[self.notation]}")
        return list(reversed(scored.values()))
