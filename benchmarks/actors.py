"""How self-play scales with the number of actors, and the cost of each to the learner's process.

Run with `python -m benchmarks.actors [MODEL ...]`. With `--teacher`, it shows instead how a chess
teacher's actor divides its CPU time.
"""

import pickle
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np
import psutil

from engine.dynamics import LearnedDynamics
from engine.model import Model
from training.actors.actor import Actor, ActorConfig
from training.actors.local_worker import LocalWorker
from training.config import make_preset, read_preset
from training.replay.buffer import ReplayBuffer
from training.sources.interface import Shard
from training.sources.teacher import make_teacher

ROUND_SECONDS = 1.5
ROUND_COUNT = 8


class RoundCost(NamedTuple):
    seconds: float
    learner_cpu_seconds: float
    received_bytes: int


def time_round(
    workers: Sequence[LocalWorker], model: Model, position_count: int, replay: ReplayBuffer
) -> RoundCost:
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    no_steps = replay.steps[:0]
    calls = [worker.submit(Actor.play_round, model, position_count, no_steps) for worker in workers]
    trajectories = [steps for call in calls for steps in call.get_result().experience.trajectories]
    for steps in trajectories:
        replay.add(steps)
    return RoundCost(
        time.perf_counter() - start_time,
        time.process_time() - start_cpu_time,
        sum(steps.nbytes for steps in trajectories),
    )


def measure_model(name: str) -> None:
    model = Model.load(name)
    # With short segments, a round returns about as many steps as it generates.
    preset = make_preset(read_preset(name) | {"teacher": None}, ["self_play.segment=8"])
    replay = ReplayBuffer(model.game, 50_000)
    game_count = preset.self_play.games
    options = model.manifest.game_options
    configs = [ActorConfig(preset, options, [0], Shard(rank, 2)) for rank in range(2)]
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(LocalWorker(config))) for config in configs]
        seconds = min(time_round(workers, model, 2 * game_count, replay).seconds for _ in range(2))
        position_count = game_count * round(2 * ROUND_SECONDS / seconds)
        rounds = [
            [time_round(workers[:count], model, position_count, replay) for count in (1, 2)]
            for _ in range(ROUND_COUNT)
        ]
    one_actor, two_actors = (
        RoundCost._make(map(sum, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)
    )
    print(
        f"| `{name}` | {ROUND_COUNT * position_count / one_actor.seconds:,.0f} "
        f"| {2 * one_actor.seconds / two_actors.seconds:.2f} "
        f"| {len(pickle.dumps(model)) / 1e6:.1f} MB "
        f"| {two_actors.received_bytes / two_actors.seconds / 2e3:,.0f} kB "
        f"| {1e3 * two_actors.learner_cpu_seconds / ROUND_COUNT / 2:.1f} ms |"
    )


def measure_teacher(position_count: int = 5000) -> None:
    model = Model.load("chess")
    settings = make_preset(read_preset("chess-gpu"), ["teacher.endings=0"]).teacher
    teacher = make_teacher(model.game, settings, np.random.default_rng(0))
    evaluate_positions = LearnedDynamics(model).evaluate_positions
    network_seconds = []

    def time_student(positions):
        start_time = time.process_time()
        roots = evaluate_positions(positions)
        network_seconds.append(time.process_time() - start_time)
        return roots

    with closing(teacher.program):
        teacher.play_game(evaluate_positions, [])
        processes = psutil.Process(), psutil.Process(teacher.program.process.pid)
        before = np.array([sum(process.cpu_times()[:2]) for process in processes])
        count = 0
        while count < position_count:
            count += len(teacher.play_game(time_student, []))
        actor, program = np.array([sum(process.cpu_times()[:2]) for process in processes]) - before
    network = sum(network_seconds)
    parts = {"Teacher": program, "Network": network, "Python and system calls": actor - network}
    for name, seconds in parts.items():
        print(f"{name}: {1e6 * seconds / count:,.0f} µs a label, {seconds / (actor + program):.0%}")


def main() -> None:
    if sys.argv[1:] == ["--teacher"]:
        measure_teacher()
        return
    print("| Model | Positions per second | Speed-up with two actors | Sent per round ", end="")
    print("| Returned per second | Learner's time per round |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or ["connect4", "chess", "pong"]:
        measure_model(name)


if __name__ == "__main__":
    main()
