"""Moving nodes, one at a time, to the state that raises the evidence most.

The nodes are ids, or whole states: moving a state is a merge. A move costs time in proportion to the node's
edges and the states that share a neighbour with it, however many states there are.
"""

import math
from typing import NamedTuple

import numpy as np

from latent_agents.compiled import lean_kernel
from latent_agents.tabular.counts import Floats, Ints
from latent_agents.tabular.decoders.evidence import EMISSION_WEIGHT, Partition
from latent_agents.tabular.decoders.graph import Graph

LEAST_GAIN = 1e-6

_OUT, _IN = range(2)
_COUNT, _NEXT = 2, 3
_LOOP, _SUCCESSOR, _SUCCESSORS, _PAYOUT, _PAYOUTS, _WHOLE = range(6)
_TABULATED = 512
_FEW_CANDIDATES = 12


class _Nodes(NamedTuple):
    edges: tuple[Ints, Ints]  # By direction.
    starts: tuple[Ints, Ints]
    payouts: Ints
    sizes: Ints
    departures: Ints
    arrivals: Ints


class _States(NamedTuple):
    """Pooled counts. Each cell is in two linked lists: its source's and its target's, under its action."""

    cells: Ints  # Rows of (source, target, count, next cell of that source, next cell of that target).
    heads: Ints  # (direction, state, action)
    loops: Ints  # (state, action): the counts of steps that stay in a state, which have no cell.
    payouts: Ints
    sizes: Ints
    departures: Ints
    arrivals: Ints


class _Scratch(NamedTuple):
    """The node in hand."""

    links: Ints  # (direction, state, action): its counts to and from the other nodes of each state.
    linked: Ints  # Rows of (direction, state, action) for the entries of `links` that are not 0.
    loops: Ints  # (action,): its steps to itself.
    candidates: Ints
    scores: Floats  # By state; NaN for a state that is no candidate.


def move_nodes(
    nodes: Graph, labels: Ints, partition: Partition, order: Ints, least_gain: float = LEAST_GAIN
) -> tuple[Ints, Floats]:
    """Move each node in `order` to the best other state, if that gains more evidence than `least_gain`.

    Returns the new labels, and what each node's best move would gain. `partition.states` must be `nodes`
    pooled by `labels`. No node leaves others behind at a loss.
    """
    pooled = partition.states
    room, n_actions = len(pooled) + len(pooled) // 4 + 4, pooled.departures.shape[1]
    totals = []
    for total in (pooled.payouts, pooled.sizes, pooled.departures, pooled.arrivals):
        totals.append(np.zeros((room, *total.shape[1:]), np.int64))
        totals[-1][: len(pooled)] = total
    states = _States(
        np.empty((len(pooled.edges) + 2 * len(nodes.edges) + len(nodes) * n_actions + 1, 5), np.int64),
        np.zeros((2, room, n_actions), np.int64),
        np.zeros((room, n_actions), np.int64),
        *totals,
    )
    scratch = _Scratch(
        np.zeros((2, room, n_actions), np.int64),
        np.empty((2 * room * n_actions, 3), np.int64),
        np.zeros(n_actions, np.int64),
        np.empty(room, np.int64),
        np.full(room, np.nan),
    )
    log_gammas = np.empty((_WHOLE + 1, _TABULATED + 1))
    log_gammas[:, -1] = *partition.transition_fit.weights, *partition.payout_fit.weights, 1
    labels, gains = labels.copy(), np.zeros(len(nodes))
    incoming, incoming_starts = nodes.incoming
    arrays = _Nodes(
        (nodes.edges, incoming),
        (nodes.starts, incoming_starts),
        nodes.payouts,
        nodes.sizes,
        nodes.departures,
        nodes.arrivals,
    )
    _sweep(
        arrays,
        pooled.edges,
        states,
        scratch,
        log_gammas,
        partition.state_price,
        order,
        least_gain,
        labels,
        gains,
    )
    return labels, gains


@lean_kernel
def _sweep(
    nodes: _Nodes,
    pooled_edges: Ints,
    states: _States,
    scratch: _Scratch,
    log_gammas: Floats,
    state_price: float,
    order: Ints,
    least_gain: float,
    labels: Ints,
    gains: Floats,
) -> None:
    for prior in range(len(log_gammas)):
        log_gammas[prior, 0] = math.lgamma(log_gammas[prior, -1])
        for count in range(1, _TABULATED):
            log_gammas[prior, count] = log_gammas[prior, count - 1] + math.log(
                log_gammas[prior, -1] + count - 1
            )
    states.cells[0, _COUNT] = 1  # Row 0 ends every list, and counts the rows in use.
    empty = 0
    for edge in range(len(pooled_edges)):
        source, action, target = pooled_edges[edge, 0], pooled_edges[edge, 1], pooled_edges[edge, 2]
        _add_cell(states, source, action, target, pooled_edges[edge, 3], 0)
    for node in order:
        home = labels[node]
        n_linked = _gather(nodes, node, labels, scratch)
        while empty < len(states.sizes) - 1 and states.sizes[empty]:
            empty += 1
        alone = states.sizes[home] == nodes.sizes[node]
        n_candidates = _score_shared_cells(
            states, scratch, log_gammas, n_linked, node, home, home if alone else empty
        )
        best, best_score, home_score = home, -np.inf, 0.0
        for index in range(n_candidates):
            state = scratch.candidates[index]
            score = scratch.scores[state] + _score_totals(
                nodes, states, scratch, log_gammas, node, home, state
            )
            scratch.scores[state] = np.nan
            if states.sizes[state] == (nodes.sizes[node] if state == home else 0):
                score -= state_price
            if state == home:
                home_score = score
            elif score > best_score:
                best, best_score = state, score
        gains[node] = best_score - home_score
        if gains[node] > (least_gain if alone else max(least_gain, LEAST_GAIN)):
            labels[node] = best
            for state, sign in ((home, -1), (best, 1)):
                _transfer(nodes, states, scratch, n_linked, node, state, sign)
        for index in range(n_linked):
            scratch.links[scratch.linked[index, 0], scratch.linked[index, 1], scratch.linked[index, 2]] = 0


@lean_kernel
def _gather(nodes: _Nodes, node: int, labels: Ints, scratch: _Scratch) -> int:
    """Fill `links`, `linked` and `loops`. Returns the rows of `linked` in use."""
    links, linked, n_linked = scratch.links, scratch.linked, 0
    for action in range(len(scratch.loops)):
        scratch.loops[action] = 0
    for direction in range(2):
        edges, starts = nodes.edges[direction], nodes.starts[direction]
        for edge in range(starts[node], starts[node + 1]):
            action, other, count = edges[edge, 1], edges[edge, 2], edges[edge, 3]
            if other == node:
                scratch.loops[action] = count
                continue
            state = labels[other]
            if not links[direction, state, action]:
                linked[n_linked, 0], linked[n_linked, 1], linked[n_linked, 2] = direction, state, action
                n_linked += 1
            links[direction, state, action] += count
    return n_linked


@lean_kernel
def _score_shared_cells(
    states: _States, scratch: _Scratch, log_gammas: Floats, n_linked: int, node: int, home: int, empty: int
) -> int:
    """List the candidate states, and score how far their cells beat empty ones on the node's links."""
    links, scores, candidates, cells = scratch.links, scratch.scores, scratch.candidates, states.cells
    candidates[0], candidates[1] = home, empty
    scores[home] = scores[empty] = 0.0
    n_candidates = 1 if home == empty else 2
    for index in range(n_linked):
        direction, other, action = (
            scratch.linked[index, 0],
            scratch.linked[index, 1],
            scratch.linked[index, 2],
        )
        count = links[direction, other, action]
        in_empty_cell = _log_rising(log_gammas, _SUCCESSOR, 0, count)
        if math.isnan(scores[other]):
            scores[other], candidates[n_candidates] = 0.0, other
            n_candidates += 1
        scores[other] -= in_empty_cell  # In `other`, these steps would be loops: `_score_totals` has them.
        cell = states.heads[1 - direction, other, action]
        while cell:
            state, others = cells[cell, direction], cells[cell, _COUNT]
            cell = cells[cell, _NEXT + 1 - direction]
            if state == home:
                others -= count
            elif other == home:
                others -= links[1 - direction, state, action]
            if others:
                if math.isnan(scores[state]):
                    scores[state], candidates[n_candidates] = 0.0, state
                    n_candidates += 1
                scores[state] += _log_rising(log_gammas, _SUCCESSOR, others, count) - in_empty_cell
    if n_candidates < 4:  # With so few neighbours, payouts alone may have to place the node.
        for offset in range(_FEW_CANDIDATES):
            state = (node + offset) % len(scores)
            if states.sizes[state] and math.isnan(scores[state]):
                scores[state], candidates[n_candidates] = 0.0, state
                n_candidates += 1
    return n_candidates


@lean_kernel
def _score_totals(
    nodes: _Nodes, states: _States, scratch: _Scratch, log_gammas: Floats, node: int, home: int, state: int
) -> float:
    """The rest of the evidence that `state`, as it is without the node, gains by taking the node."""
    own = int(state == home)
    score = 0.0
    for action in range(len(scratch.loops)):
        loops = scratch.loops[action] + scratch.links[_OUT, state, action] + scratch.links[_IN, state, action]
        score += _log_rising(log_gammas, _LOOP, states.loops[state, action] - own * loops, loops)
        count = nodes.departures[node, action]
        score -= _log_rising(log_gammas, _SUCCESSORS, states.departures[state, action] - own * count, count)
        paid = paid_others = 0
        for kind in range(nodes.payouts.shape[2]):
            count = nodes.payouts[node, action, kind]
            others = states.payouts[state, action, kind] - own * count
            score += _log_rising(log_gammas, _PAYOUT, others, count)
            paid, paid_others = paid + count, paid_others + others
        score -= _log_rising(log_gammas, _PAYOUTS, paid_others, paid)
    size = states.sizes[state] - own * nodes.sizes[node]
    arrivals = states.arrivals[state] - own * nodes.arrivals[node]
    score += _membership(log_gammas, size + nodes.sizes[node], arrivals + nodes.arrivals[node])
    return score - _membership(log_gammas, size, arrivals) if size else score


@lean_kernel
def _transfer(
    nodes: _Nodes, states: _States, scratch: _Scratch, n_linked: int, node: int, state: int, sign: int
) -> None:
    """Add the node's counts to `state`, or with `sign` -1 take them out."""
    for index in range(n_linked):
        direction, other, action = (
            scratch.linked[index, 0],
            scratch.linked[index, 1],
            scratch.linked[index, 2],
        )
        source, target = (state, other) if direction == _OUT else (other, state)
        cell = states.heads[_OUT, source, action]
        while cell and states.cells[cell, _IN] != target:
            cell = states.cells[cell, _NEXT]
        _add_cell(states, source, action, target, sign * scratch.links[direction, other, action], cell)
    for action in range(len(scratch.loops)):
        states.loops[state, action] += sign * scratch.loops[action]
        states.departures[state, action] += sign * nodes.departures[node, action]
        for kind in range(nodes.payouts.shape[2]):
            states.payouts[state, action, kind] += sign * nodes.payouts[node, action, kind]
    states.sizes[state] += sign * nodes.sizes[node]
    states.arrivals[state] += sign * nodes.arrivals[node]


@lean_kernel
def _add_cell(states: _States, source: int, action: int, target: int, count: int, cell: int) -> None:
    """Add `count` to a cell; 0 stands for one that does not exist yet."""
    cells, heads = states.cells, states.heads
    if source == target:
        states.loops[source, action] += count
    elif cell:
        cells[cell, _COUNT] += count
    else:
        cell = cells[0, _COUNT]
        cells[0, _COUNT] += 1
        cells[cell, _OUT], cells[cell, _IN], cells[cell, _COUNT] = source, target, count
        cells[cell, _NEXT], cells[cell, _NEXT + 1] = heads[_OUT, source, action], heads[_IN, target, action]
        heads[_OUT, source, action] = heads[_IN, target, action] = cell


@lean_kernel
def _membership(log_gammas: Floats, size: int, arrivals: int) -> float:
    """A state's partition prior and emission evidence."""
    return _log_gamma(log_gammas, _WHOLE, size - 1) - _log_rising(
        log_gammas, _WHOLE, EMISSION_WEIGHT * size - 1, arrivals
    )


@lean_kernel
def _log_rising(log_gammas: Floats, prior: int, others: int, count: int) -> float:
    """ln Gamma(w + others + count) - ln Gamma(w + others), with w the prior's weight."""
    if not count:
        return 0.0
    return _log_gamma(log_gammas, prior, others + count) - _log_gamma(log_gammas, prior, others)


@lean_kernel
def _log_gamma(log_gammas: Floats, prior: int, count: int) -> float:
    """ln Gamma(w + count), from the table or by Stirling's series. The table's last column holds w."""
    if count < _TABULATED:
        return float(log_gammas[prior, count])
    x = log_gammas[prior, _TABULATED] + count
    return float((x - 0.5) * math.log(x) - x + 0.9189385332046727 + 1 / (12 * x))
