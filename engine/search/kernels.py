"""Monte Carlo tree search over preallocated arrays: select, expand, back up.

Many searches share one `TreePool`. The root of the search in `slot` is node number `slot`.
A node's value is for its side to move, and its Q is for the player whose action leads to it.
Between two players the discount is negative, except into an extra turn of the same player.

A search proceeds in steps. A step selects leaves and appends them to the pool's queue, from which
batches are taken in order. The next step begins as the last leaf of one is backed up, so a tree
does not depend on how its leaves were grouped into batches, or on other searches.

Every kernel and constant stays in this file, because Numba's cache does not see edits elsewhere.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any  # one element of a structured array; Numba reads its fields as attributes

# No kernel allocates, so reference counting is off: it would cost more than the search itself.
OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"arcp", "contract"},  # not the flags that would hide NaN and infinity
}


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that Python calls."""
    return cast(Function, numba.njit(cache=True, nogil=True, **OPTIONS)(function))


def helper[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that only kernels call. Omitting its Python wrapper saves compile time."""
    options: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options)(function))


def specialize[Function: Callable[..., object]](function: Function, *examples: object) -> Function:
    """Return a kernel's entry point for the types of `examples`, which skips type dispatch."""
    return cast(Function, cast(Any, function).compile(tuple(map(numba.typeof, examples))))


IDLE, READY, RUNNING, DONE, FAILED = range(5)  # of a search; READY awaits its next step
WAITING, EXPANDED, GAME_OVER = range(3)  # of a node; WAITING awaits the network
NONE = -1

EXPLORATION_BASE = 19652.0  # c2 of the MuZero paper
GUMBEL_ACTIONS = 16  # m of the Gumbel paper
GUMBEL_VISITS = 50.0  # c_visit
MIN_PRIOR = 1e-30
HALF_BONUS_LEAD = 8.0  # the gain in points that earns half of `lead_weight`
MAX_DESCENTS = 4  # from the root, in one step
MAX_EMPTY_STEPS = 64  # consecutive steps that reach only finished games, before a search yields
MAX_LOOKAHEAD_DEPTH = 16
LOOKAHEAD_STEP_LEAVES = 64  # on the host; a larger level takes several steps, so others get a turn

FLOAT16_SHIFT = 13  # mantissa bits that float32 has beyond float16
FLOAT16_SCALE = np.float32(2.0**112)  # the difference between their exponent biases
FLOAT16_MAX = 0x7BFF
FLOAT16_SIGN = 0x8000

SEARCH = np.dtype(
    [
        ("budget", "i4"),  # simulations
        ("gumbel", "?"),  # the root ranks its actions by noise + logit + sigma(Q)
        ("lookahead", "?"),  # with `gumbel`: levels are expanded instead of halving rounds
        # From `SearchSettings`:
        ("discount", "f8"),
        ("exploration", "f8"),
        ("reduction", "f8"),
        ("prior_temperature", "f8"),
        ("choice_scale", "f8"),
        ("value_scale", "f8"),
        ("smallest_range", "f8"),
        ("lead_weight", "f8"),
        ("lookahead_lambda", "f8"),
        ("lookahead_widths", "i1", (MAX_LOOKAHEAD_DEPTH + 1,)),  # by depth, padded with 0
        # The fields of `LeafSchedule`:
        ("initial_leaves", "i4"),
        ("ramp", "i4"),
        ("leaves", "i4"),
        ("large_ramp", "i4"),
        ("max_leaves", "i4"),
        ("max_visits_per_leaf", "i4"),
        ("overlap_leaves", "i4"),
        # Progress:
        ("action_count", "i4"),  # at the root
        ("started", "i4"),  # simulations done or in flight
        ("step_rows", "i4"),  # leaves in flight of the oldest unfinished step,
        ("next_step_rows", "i4"),  # and of the step that overlaps it
        ("visits_per_leaf", "f8"),  # what the last step spent, collisions included
        ("newest_node", "i4"),  # the ends of its list in `TreePool.next_node`
        ("oldest_node", "i4"),
        ("min_q", "f8"),  # the range that normalizes Q to 0..1
        ("max_q", "f8"),
        # Sequential halving:
        ("round_share", "i4"),  # simulations that a round may spend
        ("round_end", "i4"),  # `started` at the end of this round
        ("survivor_count", "i4"),
        ("survivors", "i4", (GUMBEL_ACTIONS,)),  # ranks of root edges, best first
        ("quotas", "i4", (GUMBEL_ACTIONS,)),  # simulations that each has left in this round
        ("next_survivor", "i4"),
        # Lookahead:
        ("depth", "i4"),  # levels begun
        ("level_start", "i4"),  # `started` when the newest level began
        ("next_parent", "i4"),  # the next node to expand, in `TreePool.next_node` order
        ("parents_left", "i4"),  # nodes of the previous level that are not expanded yet
    ],
    align=True,
)
NODE = np.dtype(  # one cache line
    [
        ("q", "f8"),  # mean return of the action that leads here
        ("value_sum", "f8"),  # `value` plus the return of every visit to a child
        ("parent", "i4"),
        ("first_child", "i4"),
        ("next_sibling", "i4"),
        ("action", "i4"),
        ("visits", "i4"),  # its own evaluation included
        ("virtual_visits", "i4"),  # visits that await the network
        ("prior", "f4"),
        ("next_prior", "f4"),  # the highest among actions with no child; 0 if there is none
        ("reward", "f4"),
        ("value", "f4"),  # the network's
        ("draw", "f4"),  # the network's probability; in a root's child, the mean over its visits
        ("state", "u1"),
        ("at_best_drawn", "?"),  # no return through it counts for more than 0
        ("is_extra_turn", "?"),  # its side to move is its parent's
    ],
    align=True,
)
ROOT_EDGE = np.dtype(
    [("action", "i4"), ("prior", "f4"), ("child", "i4"), ("at_best_drawn", "?"), ("noise", "f8")],
    align=True,
)
LEAF = np.dtype([("slot", "i4"), ("node", "i4")], align=True)
CANDIDATE = np.dtype(  # an action that competes for a node's visits
    [
        ("child", "i4"),  # NONE for the likeliest action that has no child
        ("visits", "i4"),  # real, virtual and assigned
        ("assigned", "i4"),
        ("is_new", "?"),
        ("prior", "f8"),
        ("weight", "f8"),  # multiplies the prior in its score
        ("q", "f8"),  # normalized
    ],
    align=True,
)
VISIT = np.dtype(  # a group of visits that reach one node together
    [
        ("node", "i4"),
        ("source", "i4"),  # the group that it was split from
        ("below", "i4"),  # the next group on the descent's stack
        ("count", "i4"),
        ("simulations", "i4"),  # how many found a leaf; the others are collisions
    ],
    align=True,
)
COUNTERS = np.dtype(
    [
        ("free_node", "i4"),  # the head of the free list
        ("unused_node", "i4"),  # the first node that has not been allocated
        ("queue_start", "i4"),
        ("queue_end", "i4"),
        ("ready_count", "i4"),  # nonzero if a search may be READY
    ],
    align=True,
)
MOVE = np.dtype(
    [("action", "i4"), ("visits", "i4"), ("q", "f8"), ("policy", "f8"), ("lead", "f8")], align=True
)


class TreePool(NamedTuple):
    counters: Array  # [1] COUNTERS
    statuses: Array  # [slots]
    searches: Array  # [slots] SEARCH
    root_edges: Array  # [slots, max legal actions] ROOT_EDGE, by falling prior
    nodes: Array  # [nodes] NODE, the roots first
    leads: Array  # [nodes] with `lead_weight`: the mean over the visits, for the side to move
    next_node: Array  # [nodes] links the nodes of one search, or the free ones
    priors: Array  # [nodes, top k] those of the node's children first, the rest in any order
    actions: Array  # [nodes, top k] matching `priors`
    latents: Array  # [nodes, width] uint16: float16, or float32 if `width` is twice the latent size
    queue: Array  # LEAF, awaiting a batch
    candidates: Array  # scratch: CANDIDATE
    groups: Array  # scratch: VISIT


class Batch(NamedTuple):
    """Leaves for one network call. The search fills the first group, the model the second."""

    slot: Array  # [rows] NONE if the search has ended meanwhile
    node: Array  # [rows]
    parent: Array  # [rows]
    latent: Array  # [rows, latent size] the parent's; of size 0 if the model stores latents
    action: Array  # [rows]

    next_latent: Array  # [rows, latent size]
    reward: Array  # [rows] for the player who took the action
    value: Array  # [rows] for the player to move next
    draw: Array  # [rows] probability
    lead: Array  # [rows] in points, for the player to move next; 0 if the model predicts none
    game_over: Array  # [rows] probability
    extra_turn: Array  # [rows] probability that the player who took the action moves next
    top_priors: Array  # [rows, top k or more] in any order
    top_actions: Array  # [rows, top k or more] padded with NONE


# Storage


@helper
def copy_array(source: Array, target: Array) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@helper
def store_latent(latent: Array, stored: Array) -> None:
    """Round to float16 with integer arithmetic: Numba has no such type on the CPU."""
    if len(stored) != len(latent):
        copy_array(latent, stored.view(np.float32))
        return
    for index in range(len(latent)):
        bits = np.float32(abs(latent[index]) / FLOAT16_SCALE).view(np.int32)
        rounded = int(np.int32(bits + (1 << FLOAT16_SHIFT - 1))) >> FLOAT16_SHIFT
        stored[index] = min(rounded, FLOAT16_MAX) | (FLOAT16_SIGN if latent[index] < 0 else 0)


@helper
def load_latent(stored: Array, latent: Array) -> None:
    if len(stored) != len(latent):
        copy_array(stored.view(np.float32), latent)
        return
    for index in range(len(latent)):
        sign = stored[index] & FLOAT16_SIGN
        bits = np.uint32(sign << 16 | (stored[index] ^ sign) << FLOAT16_SHIFT)
        latent[index] = bits.view(np.float32) * FLOAT16_SCALE


@helper
def store_top_priors(priors: Array, actions: Array, top_priors: Array, top_actions: Array) -> None:
    """Copy the highest `priors` and their `actions`, in any order. NaN counts as highest."""
    if len(priors) == len(top_priors):
        copy_array(priors, top_priors)
        copy_array(actions, top_actions)
        return
    # Bisect for the threshold. Unsigned, the bits of non-negative floats sort as the floats do.
    keys = priors.view(np.uint32)
    low = np.int64(0)
    high = np.int64(1 << 32)
    count_above = 0
    while high - low > 1:
        middle = np.uint32((low + high) >> 1)
        count = np.int32(0)
        for index in range(len(keys)):
            count = np.int32(count + (keys[index] >= middle))
        if count >= len(top_priors):
            low = np.int64(middle)
            if count == len(top_priors):
                break
        else:
            high = np.int64(middle)
            count_above = int(count)
    stored = 0
    for index in range(len(keys)):
        if keys[index] >= low:
            if keys[index] < high:
                if count_above == len(top_priors):
                    continue
                count_above += 1
            top_priors[stored] = priors[index]
            top_actions[stored] = actions[index]
            stored += 1


@helper
def reset_node(node: Record, parent: int, state: int) -> None:
    node.parent = parent
    node.state = state
    node.first_child = NONE
    node.visits = 0
    node.virtual_visits = 0
    node.q = 0.0
    node.at_best_drawn = False


@helper
def allocate_node(pool: TreePool, search: Record) -> int:
    counters = pool.counters[0]
    index: int = counters.free_node
    if index == NONE:
        index = counters.unused_node
        counters.unused_node += 1
    else:
        counters.free_node = pool.next_node[index]
    pool.next_node[index] = search.newest_node
    if search.newest_node == NONE:
        search.oldest_node = index
    search.newest_node = index
    return index


# Priors. Unvisited actions share one Q, so only the likeliest of them can be the best. The others
# get no node, and are not even sorted, until their turn comes.


@helper
def apply_prior_temperature(priors: Array, search: Record) -> None:
    """Flatten priors for PUCT, which hardly ever tries an action with a tiny one."""
    if search.gumbel or search.prior_temperature == 1:
        return
    exponent = np.float32(1 / search.prior_temperature)
    old_sum = 0.0
    new_sum = MIN_PRIOR
    for rank in range(len(priors)):
        old_sum += priors[rank]
        priors[rank] **= exponent
        new_sum += priors[rank]
    for rank in range(len(priors)):
        priors[rank] *= old_sum / new_sum


@helper
def sort_next_prior(pool: TreePool, index: int, rank: int) -> float:
    """Swap the highest remaining prior of an inner node into `rank`. Returns it, or 0 if none."""
    priors = pool.priors[index]
    actions = pool.actions[index]
    best = NONE
    highest = np.float32(-1)
    for other in range(rank, len(priors)):
        if priors[other] > highest and actions[other] != NONE:
            best = other
            highest = priors[other]
    if best == NONE:
        return 0.0
    priors[rank], priors[best] = highest, priors[rank]
    actions[rank], actions[best] = actions[best], actions[rank]
    return max(np.float64(highest), MIN_PRIOR)


@helper
def add_leaf(pool: TreePool, slot: int, parent_index: int, rank: int) -> int:
    """Create the child for the parent's action number `rank`, and queue it for the network."""
    search = pool.searches[slot]
    parent = pool.nodes[parent_index]
    index = allocate_node(pool, search)
    leaf = pool.nodes[index]
    reset_node(leaf, parent_index, WAITING)
    leaf.next_sibling = parent.first_child
    parent.first_child = index
    if parent_index == slot:
        edge = pool.root_edges[slot, rank]
        edge.child = index
        leaf.action = edge.action
        leaf.prior = edge.prior
        leaf.at_best_drawn = edge.at_best_drawn
        is_last = rank + 1 == search.action_count
        parent.next_prior = 0.0 if is_last else pool.root_edges[slot, rank + 1].prior
    else:
        leaf.action = pool.actions[parent_index, rank]
        leaf.prior = parent.next_prior
        parent.next_prior = sort_next_prior(pool, parent_index, rank + 1)
    counters = pool.counters[0]
    pool.queue[counters.queue_end].slot = slot
    pool.queue[counters.queue_end].node = index
    counters.queue_end += 1
    search.started += 1
    return index


# Values


@helper
def normalize_q(search: Record, q: float) -> float:
    extent = max(search.max_q - search.min_q, search.smallest_range)
    scaled: float = (q - search.min_q) * (1 / extent)
    return min(max(scaled, 0.0), 1.0)


@helper
def compute_mixed_value(nodes: Array, search: Record, node: Record) -> tuple[float, float]:
    """Return the Q of a node's unvisited actions, and the factor that turns Q into logits."""
    prior_sum = 0.0
    weighted_q = 0.0
    max_visits = 0
    index = node.first_child
    while index != NONE:
        child = nodes[index]
        if child.visits:
            prior_sum += child.prior
            weighted_q += child.prior * child.q
            max_visits = max(max_visits, child.visits)
        index = child.next_sibling
    mean_q = weighted_q / prior_sum if prior_sum else 0.0
    mixed_value = (node.value + (node.visits - 1) * mean_q) / node.visits
    return mixed_value, (GUMBEL_VISITS + max_visits) * search.value_scale


@helper
def get_edge_visits(nodes: Array, edge: Record) -> int:
    return 0 if edge.child == NONE else int(nodes[edge.child].visits)


@helper
def get_edge_q(nodes: Array, edge: Record, mixed_value: float) -> float:
    return float(nodes[edge.child].q) if get_edge_visits(nodes, edge) else mixed_value


@helper
def compute_lead_bonus(pool: TreePool, search: Record, parent: int, child: int) -> float:
    """Return what selection adds to the normalized Q of `child`, for its gain over `parent`.

    Its magnitude is below `lead_weight`. It enters no Q, so values remain expected outcomes.
    """
    if not search.lead_weight or child == NONE or not pool.nodes[child].visits:
        return 0.0
    gain = -pool.leads[child] - pool.leads[parent]
    return float(search.lead_weight * gain / (abs(gain) + HALF_BONUS_LEAD))


@helper
def compute_root_utility(pool: TreePool, slot: int, edge: Record, q: float) -> float:
    search = pool.searches[slot]
    return normalize_q(search, q) + compute_lead_bonus(pool, search, slot, edge.child)


@helper
def compute_improved_logit(
    pool: TreePool, slot: int, edge: Record, q: float, scale: float
) -> float:
    return math.log(edge.prior) + scale * compute_root_utility(pool, slot, edge, q)


@helper
def back_up_lead(pool: TreePool, leaf: int, count: int) -> None:
    """Add `count` visits with the lead of `leaf` to the means above it, before they are counted."""
    lead = pool.leads[leaf]
    index = pool.nodes[leaf].parent
    while index != NONE:
        lead = -lead
        pool.leads[index] += (lead - pool.leads[index]) * count / (pool.nodes[index].visits + count)
        index = pool.nodes[index].parent


@helper
def back_up(pool: TreePool, slot: int, leaf: int, count: int) -> None:
    """Propagate a leaf's value to the root `count` times, replacing as many virtual visits."""
    search = pool.searches[slot]
    node = pool.nodes[leaf]
    value = np.float64(node.value)
    draw = node.draw
    if search.lead_weight:
        back_up_lead(pool, leaf, count)
    while True:
        node.visits += count
        node.virtual_visits -= count
        node.value_sum += count * value
        if node.parent == NONE:
            break
        discount = -search.discount if node.is_extra_turn else search.discount
        value = node.reward + discount * value
        if node.at_best_drawn:
            value = min(value, np.float64(0))
        weight = count / node.visits
        node.q += (value - node.q) * weight
        search.min_q = min(search.min_q, node.q)
        search.max_q = max(search.max_q, node.q)
        if node.parent == slot:
            node.draw += (draw - node.draw) * weight
        node = pool.nodes[node.parent]
    if node.visits > search.budget:
        pool.statuses[slot] = DONE


# Selection rules. Each sets the `q` and `weight` of a node's candidates.


@helper
def set_puct_terms(search: Record, node: Record, candidates: Array, total_visits: int) -> None:
    growth = math.log((total_visits + EXPLORATION_BASE + 1) / EXPLORATION_BASE)
    exploration = math.sqrt(total_visits) * (search.exploration + growth)
    expanded_prior = 0.0
    for candidate in candidates:
        if candidate.child != NONE:
            expanded_prior += candidate.prior
    mean_value = normalize_q(search, node.value_sum / node.visits)
    unvisited_q = max(mean_value - search.reduction * math.sqrt(expanded_prior), 0.0)
    for candidate in candidates:
        candidate.weight = exploration
        if candidate.q == NONE:
            candidate.q = unvisited_q


@helper
def set_gumbel_terms(pool: TreePool, search: Record, index: int, candidates: Array) -> None:
    """Make `weight` times `prior` the improved policy of an inner node."""
    if len(candidates) == 1 and candidates[0].child == NONE:  # no Q yet: the policy is the prior
        candidates[0].q = 0.0
        candidates[0].weight = 1.0
        return
    mixed_value, scale = compute_mixed_value(pool.nodes, search, pool.nodes[index])
    highest = 0.0
    for candidate in candidates:
        if candidate.q == NONE:
            candidate.q = normalize_q(search, mixed_value)
        highest = max(highest, candidate.q)
    total = 0.0
    for candidate in candidates:
        candidate.weight = math.exp(np.float32(scale * (candidate.q - highest)))
        total += candidate.weight * candidate.prior
    for prior in pool.priors[index, len(candidates) :]:  # these share the last candidate's Q
        total += candidates[-1].weight * prior
    for candidate in candidates:
        candidate.weight /= total


@helper
def select_candidate(
    search: Record, candidates: Array, total_visits: int, remaining: int
) -> tuple[int, int]:
    """Return the best candidate, and how many of the `remaining` visits to assign to it."""
    best = 0
    best_score = -math.inf
    second_score = -math.inf
    for index in range(len(candidates)):
        candidate = candidates[index]
        if search.gumbel:  # how far its share of visits lags behind the improved policy
            score = candidate.weight * candidate.prior - candidate.visits / total_visits
        else:
            score = candidate.q + candidate.weight * candidate.prior / (1 + candidate.visits)
        second_score = max(second_score, min(score, best_score))
        if score > best_score:
            best = index
            best_score = score
    candidate = candidates[best]
    if remaining == 1 or candidate.child == NONE:
        return best, 1
    # The visits that it takes to fall to the second score.
    if search.gumbel:
        lead = 1 + (best_score - second_score) * total_visits
    elif candidate.q < second_score:
        lead = candidate.weight * candidate.prior / (second_score - candidate.q) - candidate.visits
    else:
        lead = math.inf
    # Tied candidates would otherwise alternate one visit at a time.
    min_count = max(1, min(remaining // 4, candidate.visits // 8))
    return best, max(min_count, int(min(lead, remaining)))


# Descent. A group of visits is split among a node's children at once, so the shared part of many
# paths is walked once. A visit that reaches a WAITING node is a collision: it steers the rest of
# the step elsewhere, and is then dropped.


@helper
def set_candidate(candidate: Record, child: int, prior: float, visits: int, q: float) -> None:
    candidate.child = child
    candidate.prior = prior
    candidate.visits = visits
    candidate.q = q
    candidate.assigned = 0
    candidate.is_new = False


@helper
def load_candidates(pool: TreePool, slot: int, index: int) -> int:
    """List a node's children, then its likeliest other action. An unvisited one's Q is NONE."""
    search = pool.searches[slot]
    node = pool.nodes[index]
    if node.first_child == NONE and index != slot:
        apply_prior_temperature(pool.priors[index], search)
        node.next_prior = sort_next_prior(pool, index, 0)
    count = 0
    child_index = node.first_child
    while child_index != NONE:
        child = pool.nodes[child_index]
        q = normalize_q(search, child.q) if child.visits else NONE
        q += compute_lead_bonus(pool, search, index, child_index)
        visits = child.visits + child.virtual_visits
        set_candidate(pool.candidates[count], child_index, child.prior, visits, q)
        count += 1
        child_index = child.next_sibling
    if node.next_prior:
        set_candidate(pool.candidates[count], NONE, node.next_prior, 0, NONE)
        count += 1
    return count


@helper
def distribute_visits(pool: TreePool, slot: int, index: int, remaining: int, limit: int) -> int:
    """Assign `remaining` visits to a node's candidates, and return how many candidates it has.

    Stops early when the search has started `limit` simulations.
    """
    search = pool.searches[slot]
    node = pool.nodes[index]
    candidates = pool.candidates
    count = load_candidates(pool, slot, index)
    total_visits = node.visits + node.virtual_visits - 1
    if search.gumbel:
        set_gumbel_terms(pool, search, index, candidates[:count])
    else:
        set_puct_terms(search, node, candidates[:count], total_visits)
    while remaining and search.started < limit:
        best, visits = select_candidate(search, candidates[:count], total_visits, remaining)
        candidate = candidates[best]
        candidate.visits += visits
        candidate.assigned += visits
        remaining -= visits
        if candidate.child == NONE:
            candidate.child = add_leaf(pool, slot, index, best)
            candidate.is_new = True
            if node.next_prior:
                set_candidate(candidates[count], NONE, node.next_prior, 0, candidate.q)
                candidates[count].weight = candidate.weight
                count += 1
    return count


@helper
def set_group(pool: TreePool, index: int, node: int, source: int, count: int) -> Record:
    group = pool.groups[index]
    group.node = node
    group.source = source
    group.below = NONE
    group.count = count
    group.simulations = 0
    pool.nodes[node].virtual_visits += count
    return group


@helper
def descend(pool: TreePool, slot: int, first_group: int, limit: int) -> int:
    """Split `first_group` down the tree, depth first. Returns the new length of `pool.groups`."""
    search = pool.searches[slot]
    top = first_group
    group_count = first_group + 1
    while top != NONE and search.started < limit:
        source = top
        group = pool.groups[source]
        top = group.below
        if pool.nodes[group.node].state == GAME_OVER:
            group.simulations = min(group.count, limit - search.started)
            search.started += group.simulations
            back_up(pool, slot, group.node, group.simulations)
            continue
        count = distribute_visits(pool, slot, group.node, group.count, limit)
        for candidate in pool.candidates[:count]:
            if candidate.assigned:
                part = set_group(pool, group_count, candidate.child, source, candidate.assigned)
                part.simulations = candidate.is_new
                if pool.nodes[candidate.child].state != WAITING:
                    part.below = top
                    top = group_count
                group_count += 1
    return group_count


@helper
def select_leaves(pool: TreePool, slot: int, start: int, target: int) -> None:
    """Start up to `target` simulations at or below the evaluated node `start`."""
    search = pool.searches[slot]
    limit = search.started + target
    max_visits = target * search.max_visits_per_leaf
    spent = 0
    group_count = 0
    for _ in range(MAX_DESCENTS):
        missing = limit - search.started
        visits = min(int(missing * search.visits_per_leaf), max_visits - spent)
        if not visits:
            break
        set_group(pool, group_count, start, NONE, visits)
        group_count = descend(pool, slot, group_count, limit)
        spent += visits
        if search.started < limit:
            search.visits_per_leaf = visits / max(missing - (limit - search.started), 0.5)
    # Underestimate the next step: a descent that reaches `limit` early skips part of the tree.
    found = max(target - (limit - search.started), 1)
    search.visits_per_leaf = max(1.0, 0.75 * spent / found)
    for index in range(group_count - 1, -1, -1):
        group = pool.groups[index]
        pool.nodes[group.node].virtual_visits -= group.count - group.simulations
        if group.source != NONE:
            pool.groups[group.source].simulations += group.simulations


# Sequential halving, at the root of a Gumbel search


@helper
def score_root_edge(
    pool: TreePool, slot: int, rank: int, mixed_value: float, scale: float
) -> float:
    edge = pool.root_edges[slot, rank]
    q = get_edge_q(pool.nodes, edge, mixed_value)
    return float(edge.noise + compute_improved_logit(pool, slot, edge, q, scale))


@helper
def keep_best_edges(pool: TreePool, slot: int, keep_count: int) -> None:
    """Keep the best survivors by noise + logit + sigma(Q). With none yet, every edge competes."""
    search = pool.searches[slot]
    mixed_value, scale = compute_mixed_value(pool.nodes, search, pool.nodes[slot])
    kept = pool.candidates  # sorted by insertion; `child` holds the rank and `q` the score
    kept_count = 0
    for entry in range(search.survivor_count or search.action_count):
        rank = search.survivors[entry] if search.survivor_count else entry
        score = score_root_edge(pool, slot, rank, mixed_value, scale)
        index = kept_count
        while index and score > kept[index - 1].q:
            kept[index] = kept[index - 1]
            index -= 1
        kept[index].child = rank
        kept[index].q = score
        kept_count = min(kept_count + 1, keep_count)
    for index in range(kept_count):
        search.survivors[index] = kept[index].child
    search.survivor_count = kept_count


@helper
def begin_round(pool: TreePool, slot: int) -> None:
    """Halve the survivors, and give each an equal quota of the round's simulations."""
    search = pool.searches[slot]
    is_first = search.survivor_count == 0
    keep_best_edges(pool, slot, GUMBEL_ACTIONS if is_first else max(2, search.survivor_count // 2))
    count = search.survivor_count
    remaining = search.budget - search.started
    if is_first:
        search.round_share = remaining // max(1, math.ceil(math.log2(count)))
    total = min(max(1, search.round_share // count) * count, remaining)
    for index in range(count):
        search.quotas[index] = total // count + (index < total % count)
    search.round_end = search.started + total
    search.next_survivor = 0


# Lookahead. The tree's shape depends on the priors alone, so a level needs no selection.


@helper
def begin_level(pool: TreePool, slot: int) -> bool:
    """Begin the next level, if there is one and all of it fits in the budget."""
    search = pool.searches[slot]
    width = search.lookahead_widths[search.depth]
    level_start = search.started
    if search.depth:
        parent_count = search.started - search.level_start
        max_size = parent_count * min(width, pool.priors.shape[1])
        if not 0 < max_size <= search.budget - search.started:
            return False
        search.next_parent = search.newest_node
        search.parents_left = parent_count
    else:
        keep_best_edges(pool, slot, min(width, search.budget))
        for rank in search.survivors[: search.survivor_count]:
            add_leaf(pool, slot, slot, rank)
    search.level_start = level_start
    search.depth += 1
    return True


@helper
def advance_lookahead(pool: TreePool, slot: int) -> None:
    """Queue the next step's leaves, or end the search. Requires that no leaf is in flight."""
    search = pool.searches[slot]
    before = search.started
    while search.started == before:
        if not search.parents_left and not begin_level(pool, slot):
            pool.statuses[slot] = DONE
            return
        width = search.lookahead_widths[search.depth - 1]
        limit = before + max(LOOKAHEAD_STEP_LEAVES, search.max_leaves)
        while search.parents_left and search.started + width <= limit:
            index = search.next_parent
            parent = pool.nodes[index]
            search.next_parent = pool.next_node[index]
            search.parents_left -= 1
            if parent.state == EXPANDED:
                parent.next_prior = sort_next_prior(pool, index, 0)
                for rank in range(width):
                    if parent.next_prior:
                        add_leaf(pool, slot, index, rank)
    search.step_rows = search.started - before


@helper
def back_up_lambda_return(pool: TreePool, slot: int, leaf: int) -> None:
    """Recompute Q above `leaf`. A node's return is its value, moved by lambda to its best Q."""
    search = pool.searches[slot]
    node = pool.nodes[leaf]
    node.visits = 1
    node.q = node.reward + search.discount * node.value
    while node.parent != NONE:
        node = pool.nodes[node.parent]
        node.visits += 1
        min_q = math.inf
        max_q = -math.inf
        index = node.first_child
        while index != NONE:
            child = pool.nodes[index]
            if child.visits:
                min_q = min(min_q, child.q)
                max_q = max(max_q, child.q)
            index = child.next_sibling
        value = np.float64(node.value)
        if node.parent == NONE:
            search.min_q = min(min_q, value)
            search.max_q = max(max_q, value)
        else:
            value += search.lookahead_lambda * (max_q - value)
            node.q = node.reward + search.discount * value


# Steps


@helper
def select_step(pool: TreePool, slot: int, target: int) -> None:
    """Start about `target` simulations: from the root in PUCT, from each survivor in Gumbel."""
    search = pool.searches[slot]
    limit = search.round_end if search.gumbel else search.budget
    if limit - search.started > target + target // 4:  # a small remainder is not worth a call
        limit = search.started + target
    for parts_left in range(search.survivor_count if search.gumbel else 1, 0, -1):
        before = search.started
        count = (limit - before + parts_left - 1) // parts_left
        if not count:
            break
        start = slot
        survivor = search.next_survivor
        if search.gumbel:
            search.next_survivor = (survivor + 1) % search.survivor_count
            count = min(count, search.quotas[survivor])
            start = pool.root_edges[slot, search.survivors[survivor]].child
        if count and start == NONE:
            pool.nodes[add_leaf(pool, slot, slot, search.survivors[survivor])].virtual_visits = 1
        elif count and pool.nodes[start].state != WAITING:
            select_leaves(pool, slot, start, count)
        if search.gumbel:
            search.quotas[survivor] -= search.started - before
            pool.nodes[slot].virtual_visits += search.started - before


@helper
def count_leaves_in_flight(search: Record, done: int) -> int:
    """Evaluate the search's `LeafSchedule` after `done` simulations."""
    # Sequential halving fixes a round's root actions in advance, so it needs no ramp.
    ramped = search.leaves if search.gumbel else search.initial_leaves + done // search.ramp
    return int(max(min(ramped, search.leaves), min(done // search.large_ramp, search.max_leaves)))


@helper
def advance_search(pool: TreePool, slot: int) -> None:
    """Begin steps until the search has its scheduled number of leaves in flight."""
    search = pool.searches[slot]
    counters = pool.counters[0]
    if search.lookahead:
        advance_lookahead(pool, slot)
        return
    for _ in range(MAX_EMPTY_STEPS):
        if search.started == search.budget or search.next_step_rows:
            return
        if search.gumbel and search.started == search.round_end:
            if search.step_rows:
                return
            begin_round(pool, slot)
        target = count_leaves_in_flight(search, pool.nodes[slot].visits - 1)
        if target > search.overlap_leaves:
            target //= 2
        elif search.step_rows:
            return
        first_row = counters.queue_end
        select_step(pool, slot, target)
        if search.step_rows:
            search.next_step_rows = counters.queue_end - first_row
            return
        search.step_rows = counters.queue_end - first_row
    if pool.statuses[slot] == RUNNING and not search.step_rows:
        pool.statuses[slot] = READY
        counters.ready_count += 1


@helper
def expand_leaf(pool: TreePool, batch: Batch, row: int) -> bool:
    """Store the model's outputs in their leaf. Returns whether they are all finite."""
    index = batch.node[row]
    node = pool.nodes[index]
    node.reward = batch.reward[row]
    node.value = batch.value[row]
    node.draw = batch.draw[row]
    node.is_extra_turn = batch.extra_turn[row] > 0.5
    node.value_sum = 0.0
    is_finite = math.isfinite(node.reward + node.value + node.draw + batch.game_over[row])
    if pool.searches[batch.slot[row]].lead_weight:
        pool.leads[index] = batch.lead[row]
        is_finite &= math.isfinite(batch.lead[row])
    if batch.game_over[row] > 0.5:
        node.state = GAME_OVER
        return is_finite
    node.state = EXPANDED
    priors = pool.priors[index]
    store_latent(batch.next_latent[row], pool.latents[index])
    store_top_priors(batch.top_priors[row], batch.top_actions[row], priors, pool.actions[index])
    for rank in range(len(priors)):
        is_finite &= abs(priors[rank]) < math.inf
    return is_finite


@helper
def finish_row(pool: TreePool, batch: Batch, row: int) -> bool:
    """Expand and back up a row's leaf. Returns whether that ends a step. NaN fails its search."""
    slot = batch.slot[row]
    search = pool.searches[slot]
    if not expand_leaf(pool, batch, row):
        pool.statuses[slot] = FAILED
        return False
    if search.lookahead:
        back_up_lambda_return(pool, slot, batch.node[row])
    else:
        back_up(pool, slot, batch.node[row], 1)
    search.step_rows -= 1
    if search.step_rows:
        return False
    search.step_rows = search.next_step_rows
    search.next_step_rows = 0
    return True


@helper
def compact_queue(pool: TreePool, removed_slot: int) -> None:
    """Move the queue's leaves to the start of its array, dropping those of `removed_slot`."""
    counters = pool.counters[0]
    length = 0
    for index in range(counters.queue_start, counters.queue_end):
        if pool.queue[index].slot != removed_slot:
            pool.queue[length] = pool.queue[index]
            length += 1
    counters.queue_start = 0
    counters.queue_end = length


@helper
def fill_batch(pool: TreePool, batch: Batch, max_rows: int) -> int:
    counters = pool.counters[0]
    row_count: int = min(max_rows, counters.queue_end - counters.queue_start)
    for row in range(row_count):
        leaf = pool.queue[counters.queue_start + row]
        node = pool.nodes[leaf.node]
        batch.slot[row] = leaf.slot
        batch.node[row] = leaf.node
        batch.parent[row] = node.parent
        batch.action[row] = node.action
        load_latent(pool.latents[node.parent], batch.latent[row])
    counters.queue_start += row_count
    if 2 * counters.queue_start >= counters.queue_end:
        compact_queue(pool, NONE)
    return row_count


@kernel
def run_step(pool: TreePool, batch: Batch, start_row: int, end_row: int, max_rows: int) -> int:
    """Back up the evaluated rows `start_row:end_row`, and refill `batch` with up to `max_rows`.

    Returns the new row count. It is 0 if those rows ended a search, so that the caller can respond.
    """
    counters = pool.counters[0]
    scanned_slots = len(pool.statuses) if counters.ready_count else 0
    counters.ready_count = 0
    # One loop over the rows and then the slots, so that `advance_search` is compiled once.
    for index in range(start_row, end_row + scanned_slots):
        if index < end_row:
            slot = batch.slot[index]
            if slot == NONE or pool.statuses[slot] != RUNNING:
                continue
            is_due = finish_row(pool, batch, index)
        else:
            slot = index - end_row
            if pool.statuses[slot] != READY:
                continue
            pool.statuses[slot] = RUNNING
            is_due = True
        if is_due:
            advance_search(pool, slot)
        if end_row and pool.statuses[slot] >= DONE:
            max_rows = 0
    return fill_batch(pool, batch, max_rows)


# The start and end of a search


@helper
def sort_actions(logits: Array, actions: Array) -> float:
    """Shell-sort `actions`, likeliest first. Returns the log of their softmax's denominator."""
    gap = len(actions)
    while gap > 1:
        gap = gap // 3 + 1
        for start in range(gap, len(actions)):
            action = actions[start]
            index = start
            while index >= gap and logits[action] > logits[actions[index - gap]]:
                actions[index] = actions[index - gap]
                index -= gap
            actions[index] = action
    total = 0.0
    highest = np.float64(logits[actions[0]])
    for action in actions:
        if not math.isfinite(logits[action]):
            return math.nan
        total += math.exp(logits[action] - highest)
    return float(highest + math.log(total))


@kernel
def compute_top_priors(
    logits: Array, actions: Array, top_priors: Array, top_actions: Array
) -> None:
    """Write the likeliest `actions` and their softmax, which is NaN if a logit is not finite."""
    log_total = sort_actions(logits, actions)
    for rank in range(len(top_actions)):
        exists = rank < len(actions)
        top_actions[rank] = actions[rank] if exists else NONE
        top_priors[rank] = math.exp(logits[actions[rank]] - log_total) if exists else 0.0


@kernel
def set_budget(pool: TreePool, slot: int, budget: int) -> None:
    """Resume a search that has no leaf in flight. Sequential halving restarts on its tree."""
    search = pool.searches[slot]
    search.budget = budget
    if not search.lookahead:
        search.survivor_count = 0
    search.round_end = search.started
    pool.statuses[slot] = READY if budget > search.started else DONE
    pool.counters[0].ready_count += 1


@kernel
def init_root(
    pool: TreePool,
    slot: int,
    template: Array,
    budget: int,
    gumbel: bool,
    lookahead: bool,
    latent: Array,
    logits: Array,
    actions: Array,
    value: float,
    draw: float,
) -> None:
    """Initialize the root node of `slot`. `template` is [1] SEARCH: settings, and zeros."""
    pool.searches[slot] = template[0]
    search = pool.searches[slot]
    search.gumbel = gumbel
    search.lookahead = lookahead
    edges = pool.root_edges[slot, : len(actions)]
    log_total = sort_actions(logits, actions)
    for rank in range(len(actions)):
        edge = edges[rank]
        edge.action = actions[rank]
        edge.prior = max(math.exp(logits[actions[rank]] - log_total), MIN_PRIOR)
        edge.child = NONE
        edge.at_best_drawn = False
        edge.noise = 0.0
    if budget:  # the bare policy stays as it is
        apply_prior_temperature(edges["prior"], search)
    root = pool.nodes[slot]
    reset_node(root, NONE, EXPANDED)
    root.visits = 1
    root.value = value
    root.value_sum = value
    root.draw = draw
    root.next_prior = edges[0].prior
    store_latent(latent, pool.latents[slot])
    search.action_count = len(actions)
    search.visits_per_leaf = 1.0
    search.newest_node = NONE
    search.min_q = -1.0 if search.discount < 0 else value
    search.max_q = 1.0 if search.discount < 0 else value
    set_budget(pool, slot, budget)
    if not math.isfinite(log_total + value + draw):
        pool.statuses[slot] = FAILED


@helper
def choose_move(pool: TreePool, slot: int, moves: Array, mixed_value: float, scale: float) -> int:
    """Return the rank to play. Gumbel noise on the log of a share samples from those shares."""
    search = pool.searches[slot]
    is_searched = pool.nodes[slot].visits > 1
    best = 0
    best_score = (-math.inf, -math.inf)
    if search.gumbel and is_searched and search.survivor_count:
        survivors = search.survivors[: search.survivor_count]
        max_visits = 0
        for rank in survivors:
            max_visits = max(max_visits, moves[rank].visits)
        min_visits = 1 if search.lookahead else max(1, max_visits - 1)
        for rank in survivors:
            score = (score_root_edge(pool, slot, rank, mixed_value, scale), 0.0)
            if moves[rank].visits >= min_visits and score > best_score:
                best = rank
                best_score = score
        return best
    for rank in range(len(moves)):
        edge = pool.root_edges[slot, rank]
        share = moves[rank].visits if is_searched else edge.prior
        if share:
            bonus = search.choice_scale * compute_root_utility(pool, slot, edge, moves[rank].q)
            score = (math.log(share) + bonus + edge.noise, moves[rank].q)
            if score > best_score:
                best = rank
                best_score = score
    return best


@kernel
def summarize_root(pool: TreePool, slot: int, moves: Array) -> tuple[int, float, float, int]:
    """Fill `moves`. Returns the rank to play, the policy's value and draw, and the simulations."""
    search = pool.searches[slot]
    root = pool.nodes[slot]
    edges = pool.root_edges[slot]
    mixed_value, scale = compute_mixed_value(pool.nodes, search, root)
    uses_logits = search.gumbel or root.visits == 1
    highest = -math.inf
    for rank in range(len(moves)):
        move = moves[rank]
        move.action = edges[rank].action
        move.visits = get_edge_visits(pool.nodes, edges[rank])
        move.q = get_edge_q(pool.nodes, edges[rank], mixed_value)
        has_lead = search.lead_weight and move.visits
        move.lead = -pool.leads[edges[rank].child] if has_lead else pool.leads[slot]
        move.policy = move.visits
        if uses_logits:
            move.policy = compute_improved_logit(pool, slot, edges[rank], move.q, scale)
            highest = max(highest, move.policy)
    total = 0.0
    value = 0.0
    draw = 0.0
    for rank in range(len(moves)):
        move = moves[rank]
        if uses_logits:
            move.policy = math.exp(move.policy - highest)
        total += move.policy
        value += move.policy * move.q
        draw += move.policy * (pool.nodes[edges[rank].child].draw if move.visits else root.draw)
    for move in moves:
        move.policy /= total
    choice = choose_move(pool, slot, moves, mixed_value, scale)
    return choice, value / total, draw / total, root.visits - 1


@helper
def find_best_child(nodes: Array, parent: int, by_q: bool) -> int:
    """Return the visited child with the most visits or, if `by_q`, the highest Q; else NONE."""
    best = NONE
    best_score = (0, math.inf)
    index = nodes[parent].first_child
    while index != NONE:
        visits = int(nodes[index].visits)
        score = (min(visits, 1) if by_q else visits, nodes[index].q)
        if score >= best_score:
            best = index
            best_score = score
        index = nodes[index].next_sibling
    return best


@kernel
def trace_lines(pool: TreePool, slot: int, lines: Array) -> None:
    """Write each root edge's best line of actions into its row of `lines`, padded with NONE."""
    for rank in range(len(lines)):
        lines[rank, 0] = pool.root_edges[slot, rank].action
        node = pool.root_edges[slot, rank].child
        for depth in range(1, lines.shape[1]):
            if node != NONE:
                node = find_best_child(pool.nodes, node, pool.searches[slot].lookahead)
            lines[rank, depth] = NONE if node == NONE else pool.nodes[node].action


@kernel
def free_tree(pool: TreePool, slot: int) -> None:
    """Return a search's nodes to the free list, and drop its queued leaves."""
    search = pool.searches[slot]
    counters = pool.counters[0]
    if pool.statuses[slot] != IDLE and search.newest_node != NONE:
        pool.next_node[search.oldest_node] = counters.free_node
        counters.free_node = search.newest_node
        if search.step_rows:
            compact_queue(pool, slot)
    pool.statuses[slot] = IDLE
