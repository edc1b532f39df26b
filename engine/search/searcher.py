"""The one search: behind `act`, self-play and evaluation. It knows no game."""

import math
import time
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from engine.contract import Algorithm
from engine.search import fading, kernels, memory, reuse
from engine.search.draw_clock import DrawClock
from engine.search.interface import Dynamics, Roots
from engine.search.kernels import NONE, Array, Batch, specialize
from engine.search.samples import DUPLICATE_LOGIT, SampleShape, get_samples
from engine.search.settings import (
    LOOKAHEAD_NEEDS_REWARDS,
    MAX_DEVICE_ROWS,
    LeafSchedule,
    SearchSettings,
    get_host_schedule,
)

RETAINED_BYTES = 16 << 20  # of tree memory, while there is no search
LINE_LENGTH = 24
MIN_SELECTION_SCALE = 0.25  # bounds how much greedier a draw clock makes selection


class NonFiniteOutputError(ArithmeticError):
    """The model gave NaN or infinity in this search."""


@dataclass(eq=False, slots=True)
class Search:
    """One position to search. `rng` is needed only for a temperature or for root noise."""

    position: Any
    actions: Sequence[int]
    simulations: int
    settings: SearchSettings
    algorithm: Algorithm = "puct"
    temperature: float = 0.0
    dirichlet_alpha: float | None = None
    root_temperature: float = 1.0  # above 1 flattens the root's prior, and so the search policy
    rng: np.random.Generator | None = None
    at_best_drawn: Sequence[int] = ()  # actions whose Q cannot be above 0
    draw_clock: DrawClock | None = None
    # If set, the search may inherit from the last such search, and leaves its tree to the next.
    # Inherited simulations count towards `simulations`. Only for PUCT with no draw clock.
    reuse_position: reuse.RootPosition | None = None
    # If set, actions are indices of samples, and the start removes duplicates from `actions`.
    sample_shape: SampleShape | None = None

    inherited: reuse.DetachedTree | None = field(init=False, default=None)
    slot: int = field(init=False, default=NONE)
    logits: Array = field(init=False)  # [actions] the network's, once started
    ownership: Array = field(init=False)  # [points or 0] likewise
    samples: Array | None = field(init=False, default=None)  # the root's, once started


class Result(NamedTuple):
    """Values are for the side to move."""

    moves: Array  # [searched actions] kernels.MOVE, by falling prior, inherited ones first
    choice: int  # index into `moves`
    value: float
    draw: float
    simulations: int  # without the inherited ones
    samples: Array | None = None  # [actions, dimensions] if the model samples its actions

    @property
    def action(self) -> int:
        return int(self.moves["action"][self.choice])


class Searcher:
    """Runs many searches on one model, so that they share its batches. For one thread."""

    def __init__(self, dynamics: Dynamics, tree_bytes: int = 1 << 30, slots: int = 256) -> None:
        """`tree_bytes` is address space: a page costs memory only once a tree has reached it."""
        batch = dynamics.batch
        self.dynamics = dynamics
        self.get_schedule = get_host_schedule
        self.slot_count = slots
        self.max_rows = len(batch.node)  # of a call on the host; a lower limit shortens each call
        self.node_bytes = memory.get_node_bytes(
            dynamics.top_k, batch.latent.shape[1], dynamics.extra_node_bytes
        )
        self.capacity = memory.get_capacity(tree_bytes, self.node_bytes)
        self.unreserved = self.capacity
        self.max_simulations = self.capacity * 3 // 4
        self.live: dict[int, Search] = {}  # by slot
        self.batch_counts = [0] * (MAX_DEVICE_ROWS + 1)  # network calls so far, by row count
        self._free_slots = list(reversed(range(slots)))
        self._unstarted: dict[int, Search] = {}
        self._draw_clocks: dict[int, DrawClock] = {}  # by slot
        self._retained: reuse.DetachedTree | None = None  # until the next admission
        self._template = np.zeros(1, kernels.SEARCH)
        self._template_settings: SearchSettings | None = None
        self._create_pool()

        pool = self.pool
        vector = batch.value
        self._run_step = specialize(kernels.run_step, pool, batch, 0, 0, 0)
        self._set_budget = specialize(kernels.set_budget, pool, 0, 0)
        self._init_root = specialize(
            kernels.init_root,
            pool,
            0,
            self._template,
            0,
            False,
            False,
            vector,
            vector,
            batch.action,
            0.0,
            0.0,
        )
        self._summarize = specialize(kernels.summarize_root, pool, 0, np.empty(1, kernels.MOVE))
        self._trace_lines = specialize(kernels.trace_lines, pool, 0, pool.actions)
        self._free_tree = specialize(kernels.free_tree, pool, 0)
        fading.warm_up(pool.nodes, batch)
        reuse.warm_up(pool)

    def _create_pool(self) -> None:
        self.pool = memory.create_pool(self.dynamics, self.slot_count, self.capacity)
        self._statuses = self.pool.statuses.data  # faster to index than the array

    def trim_memory(self) -> None:
        """Release the memory that large trees have reached. Requires that no search is live."""
        used_nodes = int(self.pool.counters["unused_node"][0]) - self.slot_count
        if used_nodes * self.node_bytes > RETAINED_BYTES and not self._retained:
            self._create_pool()
            self.dynamics.clear_nodes()

    def search(self, searches: Sequence[Search]) -> list[Result]:
        """Run every search to the end of its budget."""
        waiting = deque(searches)
        results = {}
        try:
            while waiting or self.live:
                while waiting and self.admit(waiting[0]):
                    waiting.popleft()
                for search in self.run():
                    results[search] = self.get_result(search)
                    self.release(search)
        finally:
            for search in list(self.live.values()):
                self.release(search)
        return [results[search] for search in searches]

    def admit(self, search: Search) -> bool:
        """Reserve a slot and nodes, if they are available. The next `run` starts the search."""
        if search.simulations > self.max_simulations:
            raise ValueError(f"at most {self.max_simulations} simulations fit in tree memory")
        if not 0 < len(search.actions) <= self.dynamics.max_legal_actions:
            raise ValueError(f"a search cannot have {len(search.actions)} actions")
        if not search.settings.supports_algorithm(search.algorithm):
            raise ValueError(LOOKAHEAD_NEEDS_REWARDS)
        tree = self._take_retained_tree(search) if self._retained else None
        simulations = max(search.simulations, tree.simulations) if tree else search.simulations
        if not self._free_slots or not self._reserve_nodes(search, 0, simulations):
            if tree:
                reuse.free_detached_tree(self.pool, tree)
            return False
        search.simulations = simulations
        search.inherited = tree
        search.slot = self._free_slots.pop()
        self.live[search.slot] = search
        self._unstarted[search.slot] = search
        return True

    def _take_retained_tree(self, search: Search | None) -> reuse.DetachedTree | None:
        """Return what `search` inherits, and free the rest of the retained tree."""
        tree = self._retained
        assert tree
        self._retained = None
        self.unreserved += tree.simulations
        if search is None or search.reuse_position is None:
            reuse.free_detached_tree(self.pool, tree)
            return None
        actions = set(search.actions).difference(search.at_best_drawn)
        return reuse.select_subtree(self.pool, tree, search.reuse_position, actions)

    def _retain_tree(self, search: Search, position: reuse.RootPosition) -> None:
        status = self._statuses[search.slot]
        if status == kernels.IDLE and search.inherited:  # it was never attached
            reuse.free_detached_tree(self.pool, search.inherited)
        if status in (kernels.IDLE, kernels.FAILED):
            return
        if self._retained:
            self._take_retained_tree(None)
        latent_ages = search.inherited.latent_ages if search.inherited else {}
        self._retained = reuse.detach_tree(self.pool, search.slot, position, latent_ages)
        if self._retained:
            self.unreserved -= self._retained.simulations

    def extend(self, search: Search, simulations: int) -> bool:
        """Raise a finished search's budget to `simulations`, if the nodes are available.

        A lookahead that has reached its full depth cannot be extended.
        """
        simulations = min(simulations, self.max_simulations)
        if (
            simulations <= search.simulations
            or self._statuses[search.slot] != kernels.DONE
            or self.pool.searches["depth"][search.slot] == len(search.settings.lookahead_widths)
            or not self._reserve_nodes(search, search.simulations, simulations)
        ):
            return False
        search.simulations = simulations
        self._set_budget(self.pool, search.slot, simulations)
        return True

    def _reserve_nodes(self, search: Search, old_count: int, new_count: int) -> bool:
        """Large searches share `max_simulations` nodes, so that small ones always have the rest.

        Every search also leaves some headroom, so that many of one size exclude no smaller one.
        """
        headroom = min(16 * new_count, self.capacity // 16)
        if new_count - old_count + headroom > self.unreserved:
            return False
        threshold = self.capacity // 64
        if new_count > threshold:
            others = (other.simulations for other in self.live.values() if other is not search)
            if new_count + sum(size for size in others if size > threshold) > self.max_simulations:
                return False
        self.unreserved -= new_count - old_count
        return True

    def release(self, search: Search) -> None:
        if search.reuse_position is not None:
            self._retain_tree(search, search.reuse_position)
        self._free_tree(self.pool, search.slot)
        self.unreserved += search.simulations
        self._free_slots.append(search.slot)
        self._unstarted.pop(search.slot, None)
        self._draw_clocks.pop(search.slot, None)
        del self.live[search.slot]

    def start(self) -> None:
        """Evaluate the roots of newly admitted searches."""
        while self._unstarted:
            searches = self._take_unstarted(len(self.dynamics.batch.node))
            slots = [search.slot for search in searches]
            positions = [search.position for search in searches]
            self._init_roots(searches, self.dynamics.evaluate_roots(slots, positions))

    def has_result(self, search: Search) -> bool:
        """Return whether the root of `search` has been evaluated."""
        return self._statuses[search.slot] != kernels.IDLE

    def interleave_leaves(self, groups: Collection[Collection[Search]]) -> None:
        """Order the queued leaves round-robin, with one turn for each group of live searches.

        A search outside `groups` has a turn of its own. Each search's leaves keep their order.
        """
        counters = self.pool.counters[0]
        leaves = self.pool.queue[counters["queue_start"] : counters["queue_end"]]
        owner_count = len(self.live) - sum(map(len, groups)) + len(groups)
        if owner_count == 1 or len(leaves) <= self.max_rows:
            return
        slot_owners = np.arange(self.slot_count)
        for group in groups:
            slots = [search.slot for search in group]
            slot_owners[slots] = slots[0]
        owners = slot_owners[leaves["slot"]]
        order = owners.argsort(kind="stable")
        ranks = np.empty_like(order)  # of each leaf among its owner's
        ranks[order] = np.arange(len(order)) - owners[order].searchsorted(owners[order])
        leaves[:] = leaves[ranks.argsort(kind="stable")]

    def run(self, until: float = math.inf) -> list[Search]:
        """Make progress, and return the searches that have finished, which may be none.

        Stops at the first batch that ends after `until`, a reading of `time.perf_counter`.
        """
        self.start()
        if self._get_finished():
            until = -math.inf  # one batch is still run, so that instant searches starve no other
        pool = self.pool
        batch = self.dynamics.batch
        batch_counts = self.batch_counts
        run_step = self._run_step
        evaluate_leaves = self.dynamics.evaluate_leaves
        get_time = time.perf_counter
        max_rows = self.max_rows
        row_count = run_step(pool, batch, 0, 0, max_rows)
        while row_count:
            evaluate_leaves(row_count)
            if self._draw_clocks:
                self._fade_leaves(batch, row_count)
            batch_counts[row_count] += 1
            row_count = run_step(pool, batch, 0, row_count, max_rows if get_time() < until else 0)
        return self._get_finished()

    def _fade_leaves(self, batch: Batch, row_count: int) -> None:
        for slot, clock in self._draw_clocks.items():
            fading.fade_leaves(self.pool.nodes, batch, row_count, slot, clock)

    def _get_finished(self) -> list[Search]:
        statuses = self._statuses
        return [search for slot, search in self.live.items() if statuses[slot] >= kernels.DONE]

    def _take_unstarted(self, max_count: int) -> list[Search]:
        return [self._unstarted.pop(slot) for slot in list(islice(self._unstarted, max_count))]

    def _init_roots(self, searches: Sequence[Search | None], roots: Roots) -> None:
        """`searches` holds None for the rows of `roots` whose search has been released."""
        for row, search in enumerate(searches):
            if search:
                self._start_tree(search, roots, row)

    def _start_tree(self, search: Search, roots: Roots, row: int) -> None:
        slot = search.slot
        if search.settings is not self._template_settings:
            self._template = create_template(search.settings, self.get_schedule(search.settings))
            self._template_settings = search.settings
        logits = roots.logits[row].copy()
        search.logits = logits
        search.ownership = roots.ownership[row].copy()
        lead = roots.lead.item(row)
        self.pool.leads[slot] = lead
        if search.sample_shape:
            search.samples = get_samples(roots.latent[row], search.sample_shape).copy()
            search.actions = np.flatnonzero(logits != DUPLICATE_LOGIT).tolist()
        actions = np.fromiter(search.actions, np.int64, len(search.actions))
        if search.root_temperature != 1:
            logits = logits / search.root_temperature
        if search.rng and search.dirichlet_alpha:
            logits = add_root_noise(logits, actions, search.dirichlet_alpha, search.rng)
        value = roots.value.item(row)
        draw = roots.draw.item(row)
        if search.draw_clock and not search.draw_clock.can_reset(actions):
            value *= search.draw_clock.scale
            draw = 1 - (1 - draw) * search.draw_clock.scale
        self._init_root(
            self.pool,
            slot,
            self._template,
            search.simulations,
            search.algorithm != "puct",
            search.algorithm == "lookahead",
            roots.latent[row],
            logits,
            actions,
            value,
            draw,
        )
        if not math.isfinite(lead):
            self.pool.statuses[slot] = kernels.FAILED
        if search.rng:
            noise = search.rng.gumbel(0, search.temperature, len(actions))
            self.pool.root_edges["noise"][slot, : len(actions)] = noise
        if search.temperature:  # the move is drawn from the visits alone
            self.pool.searches["choice_scale"][slot] = 0
        if search.at_best_drawn:
            is_capped = np.isin(actions, search.at_best_drawn)  # init_root has sorted `actions`
            self.pool.root_edges["at_best_drawn"][slot, : len(actions)] = is_capped
        if search.inherited:
            reuse.attach_tree(self.pool, slot, search.inherited)
        self._set_draw_clock(search)

    def _set_draw_clock(self, search: Search) -> None:
        """Fade the search's leaves from now on. Its settings must be the template's."""
        if (clock := search.draw_clock) is None:
            return
        self._draw_clocks[search.slot] = clock
        # Faded values differ less, so selection must weigh the prior less to rank them as before.
        scale = max(clock.scale, MIN_SELECTION_SCALE)
        record = self.pool.searches[search.slot]
        record["exploration"] *= scale
        record["reduction"] *= scale
        record["choice_scale"] /= scale
        record["value_scale"] /= scale

    def get_result(self, search: Search) -> Result:
        """Return what the search has found so far."""
        if self._statuses[search.slot] == kernels.FAILED:
            raise NonFiniteOutputError("the model gave a number that is not finite")
        moves = np.empty(len(search.actions), kernels.MOVE)
        choice, value, draw, simulations = self._summarize(self.pool, search.slot, moves)
        if tree := search.inherited:
            simulations -= tree.simulations - len(tree.waiting_nodes)
        return Result(moves, choice, value, draw, simulations, search.samples)

    def get_lines(self, search: Search) -> Array:
        """Return [moves, LINE_LENGTH]: the expected actions from each move, padded with NONE."""
        lines = np.empty((len(search.actions), LINE_LENGTH), np.int32)
        self._trace_lines(self.pool, search.slot, lines)
        return lines

    def get_children(self, node: int) -> list[int]:
        """Return a node's visited children, most visited first. A search's root is its `slot`."""
        return reuse.list_children(self.pool, node)


def create_template(settings: SearchSettings, schedule: LeafSchedule) -> Array:
    """Return [1] kernels.SEARCH, in which only the settings are nonzero."""
    template = np.zeros(1, kernels.SEARCH)
    fields = settings.model_dump(exclude={"simulations", "algorithm"}) | schedule._asdict()
    widths = fields.pop("lookahead_widths")
    template["lookahead_widths"][0, : len(widths)] = widths
    for name, value in fields.items():
        template[name] = value
    return template


def softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(), dtype=np.float64)
    return np.asarray(weights / weights.sum())


def add_root_noise(logits: Array, actions: Array, alpha: float, rng: np.random.Generator) -> Array:
    """Return logits whose prior is one quarter Dirichlet noise: PUCT's exploration in training."""
    noisy = logits.copy()
    priors = 0.75 * softmax(logits[actions]) + 0.25 * rng.dirichlet(np.full(len(actions), alpha))
    noisy[actions] = np.log(priors + kernels.MIN_PRIOR)
    return noisy
