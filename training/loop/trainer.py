"""One training round: the actors play with the last model while the learner trains the next.

They synchronize only between rounds, so a run is determined by its seed and settings, unless it
has `extra_steps`.
"""

import math
import threading
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from engine.games import make_game
from engine.games.game import Array
from engine.games.vector.env_flags import redact_env_kwargs
from engine.inference.thread_pool import count_usable_cores
from engine.model import Model
from training.actors.actor import Actor, ActorConfig, RoundOutput
from training.actors.local_worker import LocalWorker
from training.actors.ray_worker import Cluster, RayWorker
from training.actors.worker import PendingCall, Worker, gather_results
from training.config import Preset
from training.environments.interface import get_game_options
from training.learning.batches import generate_batches
from training.learning.distributed import SINGLE_PROCESS, ProcessGroup
from training.learning.learner import Learner
from training.loop import checkpoint
from training.loop.report import History, write_report
from training.networks import initialize_from_model, make_network
from training.networks.export import Exporter
from training.networks.sampling import get_factored_policy
from training.replay.buffer import ReplayBuffer, check_memory
from training.replay.targets import compute_preset_targets, estimate_constant_value
from training.replay.trajectory import ONGOING, TERMINATED, get_observations
from training.sources.interface import Shard, SkipReason

CALIBRATION_STEPS = 4096
EXPORT_CHECK_STEPS = 31  # with the start observation, a batch of 32

type Metrics = dict[str, float]


class Trainer:
    def __init__(
        self,
        preset: Preset,
        seed: int,
        device: str = "cpu",
        initial_model: Model | None = None,
        cluster: Cluster | None = None,
        group: ProcessGroup = SINGLE_PROCESS,
        env_module: str | None = None,
    ) -> None:
        """The actors import `env_module`, which this process must already have imported."""
        self.preset = preset
        self.seed = seed
        self.group = group
        game_options = get_game_options(preset)
        self.game = make_game(preset.game, game_options)
        check_memory(self.game, preset.replay)
        torch.manual_seed(seed)
        network = make_network(preset.network, self.game)
        self.earlier_runs: list[dict[str, Any]] = []  # the runs that trained `initial_model`
        if initial_model:
            initialize_from_model(network, preset.network, initial_model)
            self.earlier_runs = initial_model.manifest.training.get("runs", [])
        inherited_steps = sum(run["steps"] for run in self.earlier_runs)
        self.learner = Learner(network, preset.learner, device, inherited_steps, group)
        self.replay = ReplayBuffer(self.game, preset.replay.capacity, preset.replay.komi_shifts)
        self.rng = np.random.default_rng(seed)
        self.round_count = 0
        self.position_count = 0
        self.elapsed_seconds = 0.0
        self.history: History = {}
        self.skip_counts: Counter[SkipReason] = Counter()  # recorded games
        self.workers: list[Worker] = []
        # Setting it abandons the current round, after which only `save` and `close` may be called.
        self.abort_event = threading.Event()
        self._actor_states: list[dict[str, Any]] = []
        if group.is_main:
            # `inherited_steps` in the seed stops a run from --init from repeating earlier games.
            actor_seed = [seed, inherited_steps]
            config = ActorConfig(preset, game_options, actor_seed, env_module=env_module)
            self._start_workers(config, cluster)
            if preset.env_kwargs:
                game_options = game_options | {"env_kwargs": redact_env_kwargs(preset.env_kwargs)}
            self.exporter = Exporter(
                network, preset.network, self.game, game_options, preset.search
            )

    def _start_workers(self, config: ActorConfig, cluster: Cluster | None) -> None:
        core_count = cluster.core_count if cluster else count_usable_cores()
        requested = self.preset.workers
        worker_count = max(1, core_count - self.group.size) if requested == "all" else requested
        for rank in range(worker_count):
            config = config._replace(shard=Shard(rank, worker_count))
            self.workers.append(RayWorker(cluster, config) if cluster else LocalWorker(config))
        self._get_actor_states()  # raises an actor's start-up error before the slow export

    def _get_actor_states(self) -> list[dict[str, Any]]:
        """After an abort the actors may be busy, so their last known states are returned."""
        if not self.abort_event.is_set():
            calls = [worker.submit(Actor.get_state) for worker in self.workers]
            self._actor_states = [call.get_result() for call in calls]
        return self._actor_states

    @property
    def window(self) -> int:
        """The number of newest steps that the learner samples from."""
        settings = self.preset.replay
        return max(settings.minimum, int(settings.window * self.position_count))

    def run_round(self, remaining_fraction: float = 1.0) -> Metrics:
        """Play and train once. Return the round's mean losses, accuracies, return and reward."""
        if policy := get_factored_policy(self.learner.average_network):
            policy.resample_quantiles(self.rng)
        stale_rows = self._sample_stale_rows()
        calls = self._submit_round(stale_rows) if self.group.is_main else []
        metrics = self._train(remaining_fraction, calls)
        outputs = gather_results(calls, self.abort_event)
        metrics |= self._store_outputs(*self.group.broadcast((stale_rows[: len(outputs)], outputs)))
        self.round_count += 1
        return metrics

    def _sample_stale_rows(self) -> list[Array]:
        """Return the rows that each worker is to reanalyse. Every learner advances `rng` alike."""
        step_count = int(self.preset.replay.reanalyse * self.preset.positions)
        trajectories = []
        if step_count:
            trajectories = self.replay.sample_trajectories(self.rng, step_count, self.window)
        worker_count = len(self.workers)
        return [
            np.concatenate([np.arange(0), *trajectories[rank::worker_count]])
            for rank in range(worker_count)
        ]

    def _submit_round(self, stale_rows: list[Array]) -> list[PendingCall[RoundOutput]]:
        model = self.export_model()
        position_count = math.ceil(self.preset.positions / len(self.workers))
        return [
            worker.submit(Actor.play_round, model, position_count, self.replay.steps[rows])
            for worker, rows in zip(self.workers, stale_rows, strict=True)
        ]

    def _store_outputs(self, stale_rows: list[Array], outputs: list[RoundOutput]) -> Metrics:
        for rows, output in zip(stale_rows, outputs, strict=True):
            self.replay.steps[rows] = output.reanalysed_steps  # before new steps overwrite rows
        returns: list[float] = []
        rewards: list[float] = []  # available before any episode has ended, unlike `returns`
        for experience, _ in outputs:
            returns += experience.returns
            self.skip_counts.update(experience.skip_reasons)
            for steps in experience.trajectories:
                self.replay.add(steps)
                self.position_count += len(steps)
                if not self.game.board:
                    rewards += steps["reward"][steps["end"] == ONGOING].tolist()
        samples = {"return": returns, "reward": rewards}
        return {name: fmean(values) for name, values in samples.items() if values}

    def _train(self, remaining_fraction: float, calls: list[PendingCall[RoundOutput]]) -> Metrics:
        """Take the preset's `steps`, and up to `extra_steps` more while `calls` are pending."""
        preset = self.preset
        settings = preset.replay
        if len(self.replay) < settings.minimum:
            return {}
        self._calibrate_networks()
        if settings.fresh_values:
            self._refresh_values(self.replay.get_newest_rows(self.window))
        max_steps = preset.steps + preset.extra_steps
        start_rows = []
        losses = []
        batches = generate_batches(
            self.learner, self.replay, preset, self.window, max_steps, self.rng
        )
        for unrolls in batches:
            start_rows.append(unrolls.start_row)
            losses.append(self.learner.step(unrolls, remaining_fraction))
            may_stop = preset.steps <= len(losses) < max_steps
            is_done = may_stop and all(call.is_done() for call in calls)
            if self.group.broadcast(is_done or self.abort_event.is_set()):
                break

        terms, value_errors, accuracies = zip(*losses, strict=True)
        all_errors = self.group.all_gather(torch.stack(value_errors))
        self.replay.errors[np.stack(start_rows)] = all_errors.cpu().numpy()
        metrics = {
            f"loss/{name}": torch.stack([step_terms[name] for step_terms in terms]).mean().item()
            for name in terms[0]
        }
        if not math.isfinite(sum(metrics.values())):
            raise FloatingPointError(f"the loss is not finite by step {self.learner.step_count}")
        for step, accuracy in enumerate(torch.stack(accuracies).nanmean(0).tolist()):
            if not math.isnan(accuracy):
                metrics[f"accuracy/step {step}"] = accuracy
        return metrics

    def _calibrate_networks(self) -> None:
        learner = self.learner
        steps = self.replay.steps
        networks = learner.network, learner.average_network
        if not learner.step_count and not self.earlier_runs:
            rows = self.replay.get_start_rows(min(self.window, CALIBRATION_STEPS))
            observations = torch.from_numpy(get_observations(self.game, steps, rows))
            value = estimate_constant_value(steps[rows], self.preset.search.discount)
            for network in networks:
                network.calibrate_observations(observations.to(learner.device))
                network.initialize_value(value)
        if not self.game.board:
            rows = self.replay.get_newest_rows(self.window)
            rewards = torch.from_numpy(steps["reward"][rows]).to(learner.device)
            values = torch.from_numpy(steps["value"][rows]).to(learner.device)
            for network in networks:
                network.calibrate_rewards(rewards)
                network.calibrate_values(values)

    def _refresh_values(self, rows: Array) -> None:
        """Recompute the value targets of `rows`, bootstrapping from the current network.

        While returns grow, stale targets overvalue the states that were first reached later, and
        the agent optimizes for that bias instead of the reward.
        """
        steps = self.replay.steps[rows]
        is_nonterminal = steps["end"] != TERMINATED
        values, draws = self.learner.predict_values(steps["observation"][is_nonterminal])
        steps["value"][is_nonterminal] = values
        steps["draw"][is_nonterminal] = draws
        self.replay.steps[rows] = compute_preset_targets(steps, self.preset)

    def export_model(self) -> Model:
        run = {
            "source": " and ".join(self.preset.source_names),
            "steps": self.learner.step_count,
            "positions": self.position_count,
            "minutes": round(self.elapsed_seconds / 60, 1),
            "seed": self.seed,
            "settings": self.preset.dump_public_settings(),
        }
        provenance = {"runs": [*self.earlier_runs, run]}
        return self.exporter.export(self.learner.average_network, provenance)

    def evaluate_model(self) -> Metrics:
        """Return the `score` against the preset's `opponent`, from 0 to 1, unless aborted."""
        if self.abort_event.is_set():
            return {}
        call = self.workers[0].submit(Actor.evaluate_model, self.export_model())
        scores = gather_results([call], self.abort_event)
        return {"score": scores[0]} if scores else {}

    def save(self, directory: Path, origin: dict[str, Any]) -> None:
        """Verify the exported model, then write the checkpoint, the model and the report."""
        model = self.export_model()
        rows = self.replay.get_start_rows(EXPORT_CHECK_STEPS)
        observations = get_observations(self.game, self.replay.steps, rows)
        start_observation = self.game.read({}).observation()
        self.exporter.verify_model(model, np.stack([start_observation, *observations]))
        env_kwargs = redact_env_kwargs(self.preset.env_kwargs)
        state = {
            "origin": origin,
            "preset": self.preset.model_dump() | {"env_kwargs": env_kwargs},
            "seed": self.seed,
            "earlier_runs": self.earlier_runs,
            "counters": (self.round_count, self.position_count, self.elapsed_seconds),
            "history": self.history,
            "rng": self.rng.bit_generator.state,
            "learner": self.learner.get_state(),
            **self.replay.get_state(),
            "actors": self._get_actor_states(),
        }
        checkpoint.save(directory, state)
        model.save(directory / "model")
        run = model.manifest.training["runs"][-1]
        model_settings = self.preset.model_dump(include={"network", "search"})
        write_report(directory, self.history, run | {"settings": run["settings"] | model_settings})

    def restore_state(self, state: dict[str, Any]) -> None:
        """`state` is a result of `checkpoint.load`."""
        self.earlier_runs = state["earlier_runs"]
        self.round_count, self.position_count, self.elapsed_seconds = state["counters"]
        self.history = state["history"]
        self.rng.bit_generator.state = state["rng"]
        self.learner.restore_state(state["learner"])
        if "replay" in state:  # a portable checkpoint has none
            self.replay.restore_state(state)
        calls = [
            worker.submit(Actor.restore_state, actor_state)
            for worker, actor_state in zip(self.workers, state["actors"], strict=False)
        ]
        for call in calls:
            call.get_result()
        self._get_actor_states()

    def close(self) -> None:
        for worker in self.workers:
            worker.close()
