"""From counts to beliefs and actions: Bayes' rule, and each component's action values.

With n visits to a state and action, t steps in the component, and the mean m and variance v of r + V(s'):

    Q = min(U, m + sqrt(2 L v) + (U - m) L / (1 + L)),    L = c ln(e + t / n) / n

U is the largest reward plus the largest V, and is the value of an untried action.
"""

import math
from functools import cached_property

import numpy as np

from latent_agents.compiled import kernel
from latent_agents.mixture.laws import Floats, Ints, Law, values_at
from latent_agents.mixture.online.tallies import ACTION_SLOTS, BOUNDARY, CLASS_SLOTS, STATE_SLOTS, Tallies

_OPTIMISM = 0.03
_SHARE_OF_USUAL_REWARD = 0.5
_DEEPEST = 200
_DISCOUNT_WITHIN_HORIZON = 1 - 1e-5  # Of two equal returns, the sooner.
_DISCOUNT_BEYOND_HORIZON = 0.99
_MOST_VALUES = 10_000_000
_LEAST_BELIEF = 1e-100
_NEVER = -1e300


class Plan:
    """All that the agent needs between two updates of its counts.

    Args:
        horizon: the step at which episodes are truncated, or 0 if that is unknown.
        first_actions: (S,) for each state, the action that wins a tie.

    Attributes:
        work: a measure of the time that planning takes.
    """

    def __init__(
        self, tallies: Tallies, shrinkage: dict[str, float], n_actions: int, horizon: int, first_actions: Ints
    ) -> None:
        self.arguments = tallies, dict(shrinkage), n_actions, horizon, first_actions
        self._n_actions, self._horizon, self._first_actions = n_actions, horizon, first_actions
        split = tallies.moves.searchsorted(STATE_SLOTS)
        keys, counts, sums = tallies.moves, tallies.move_counts, tallies.payoff_sums
        starts = Law(keys[:split], counts[:split], STATE_SLOTS - 1, 1.0, shrinkage["start"])
        self._moves = Law(keys[split:], counts[split:], STATE_SLOTS - 1, 0.0, shrinkage["transition"])
        self._payoffs = Law(tallies.payoffs, sums[:, :-2].copy(), CLASS_SLOTS - 1, 0.0, shrinkage["reward"])
        self._moments = sums[:, -2:] / self._payoffs.counts.sum(axis=1, keepdims=True)
        sizes = starts.counts.sum(axis=0) + 1
        self.weights: Floats = sizes / sizes.sum()
        joint = sizes * starts.lookup(np.arange(len(first_actions)))
        self._first_beliefs = joint / joint.sum(axis=1, keepdims=True)
        self._depth = min(horizon or _DEEPEST, _DEEPEST)
        self.work = self._depth * len(sizes) * (len(keys) + len(first_actions) * n_actions)
        # Each law's rows follow its cells, under the key of an unknown outcome. Few arrays make a quick call.
        laws = self._moves, self._payoffs
        rows = [law.rows.keys * (law.width + 1) + law.width for law in laws]
        unknown = [law.shrinkage / (law.row_counts + law.shrinkage) for law in laws]
        keys = np.concatenate([self._moves.keys, rows[0], self._payoffs.keys, rows[1]])
        chances = np.vstack([self._moves.probabilities, unknown[0], self._payoffs.probabilities, unknown[1]])
        bounds = np.cumsum([0, len(self._moves.keys), len(rows[0]), len(self._payoffs.keys), len(rows[1])])
        self._evidence = keys, chances, bounds, tallies.reward_cuts, self._moves.row_counts

    def first_belief(self, state: int) -> Floats:
        """(K,) the belief on starting in `state`."""
        return np.array(self._first_beliefs[state if state < len(self._first_beliefs) else 0])

    def update(self, belief: Floats, move: int, reward: float) -> float:
        """Apply Bayes' rule in place; NaN is an unknown reward. Returns the pair's count so far."""
        return _update(belief, move, reward, *self._evidence)

    def final_beliefs(self, starts: Ints, offsets: Ints, moves: Ints, rewards: Floats) -> Floats:
        """(N, K) the beliefs after episodes whose moves begin at `offsets`."""
        beliefs = self._first_beliefs[np.where(starts < len(self._first_beliefs), starts, 0)]
        _update_all(beliefs, offsets, moves, rewards, *self._evidence)
        return np.asarray(beliefs)

    def choose(self, state: int, belief: Floats, elapsed: int, copy: int, greedy: bool = False) -> int:
        """The action with the highest value, averaged over `belief`. Copies of an env break ties apart."""
        values = self._greedy_values if greedy else self._hopeful_values
        return _choose(values, self._first_actions, state, belief, self._horizon - elapsed, copy)

    @cached_property
    def _hopeful_values(self) -> Floats:
        return self._values(_OPTIMISM)

    @cached_property
    def _greedy_values(self) -> Floats:
        return self._values(0.0)

    def _hopes(self) -> tuple[float, bool]:
        """The best reward to hope for, and whether to hope for an unseen termination, which is worth 0.

        While the best reward seen is the usual one, the agent supposes that something better exists.
        """
        rewards, counts = self._moments[:, 0], self._payoffs.counts.sum(axis=1)
        if not len(rewards):
            return 1.0, True
        best = rewards.max()
        is_best = rewards >= best - 1e-9 * abs(best)
        if counts[is_best].sum() > _SHARE_OF_USUAL_REWARD * counts.sum():
            return best + (abs(best) or -rewards.min() or 1.0), True
        return best, False

    def _values(self, optimism: float) -> Floats:
        """(layers, S, A, K): layer h is for h + 1 steps to go, and the last also for more."""
        moves, payoffs, size = self._moves, self._payoffs, len(self.weights)
        top, may_end = self._hopes()
        parts = [
            payoffs.probabilities * moment[:, None]
            for moment in (np.ones(len(payoffs.keys)), *self._moments.T)
        ]
        known, means, squares = np.split(
            values_at(payoffs.rows.keys, payoffs.rows.sums(np.hstack(parts)), moves.keys), 3, axis=1
        )
        unpaid = (known == 0) * (top if optimism else 0.0)
        own = moves.row_counts
        others = np.maximum(own.sum(axis=1, keepdims=True) - own, 0)
        # Other components' visits count only as far as both their moves and their rewards carry over.
        borrowed = min(moves.shrinkage, payoffs.shrinkage)
        visits = own + others * borrowed / (others + borrowed)
        shape = len(self._first_actions), self._n_actions, size
        timed = self._horizon and self._depth * math.prod(shape) <= _MOST_VALUES
        values = np.empty((self._depth if timed else 1, *shape))
        (states, actions), successors = np.divmod(moves.rows.keys, ACTION_SLOTS), moves.keys % STATE_SLOTS
        _induct(
            states,
            actions,
            np.append(moves.rows.starts, len(moves.keys)),
            successors,
            moves.probabilities,
            means + unpaid,
            squares + unpaid**2,
            visits,
            optimism * np.log(np.e + own.sum(axis=0) / visits) / visits,
            top if optimism else _NEVER,
            np.union1d(np.union1d(states, successors), np.full(int(may_end), BOUNDARY)),
            _DISCOUNT_WITHIN_HORIZON if timed and self._horizon == self._depth else _DISCOUNT_BEYOND_HORIZON,
            self._depth,
            values,
        )
        return values


@kernel
def _induct(
    states: Ints,
    actions: Ints,
    offsets: Ints,
    successors: Ints,
    chances: Floats,
    rewards: Floats,
    squares: Floats,
    visits: Floats,
    doubts: Floats,
    top_reward: float,
    live: Ints,
    discount: float,
    depth: int,
    values: Floats,
) -> None:
    """Backward induction over the pairs (`states`, `actions`), whose moves begin at `offsets`.

    Only the `live` states, which are known to be reachable, set the ceiling U.
    """
    layers, n_states, n_actions, size = values.shape
    ahead = np.empty(n_states)
    for k in range(size):
        ahead[:] = 0.0
        usual_variance = 0.0
        for level in range(depth):
            ceiling = -np.inf
            for state in live:
                ceiling = max(ceiling, top_reward + ahead[state])
            layer = values[min(level, layers - 1)]
            for state in range(n_states):
                for action in range(n_actions):
                    layer[state, action, k] = ceiling
            scatter, freedom = 0.0, 1e-9
            for pair in range(len(states)):
                mean = square = 0.0
                for move in range(offsets[pair], offsets[pair + 1]):
                    later, reward = ahead[successors[move]], rewards[move, k]
                    mean += chances[move, k] * (reward + later)
                    square += chances[move, k] * (squares[move, k] + later * (2 * reward + later))
                doubt, n = doubts[pair, k], visits[pair, k]
                if doubt > 0:
                    # A few visits understate the variance, so it is shrunk towards that of all pairs.
                    variance = max(square - mean * mean, 0.0)
                    scatter, freedom = scatter + n * variance, freedom + max(n - 1, 0.0)
                    variance = (n * variance + usual_variance) / (n + 1)
                    mean += math.sqrt(2 * doubt * variance) + (ceiling - mean) * doubt / (1 + doubt)
                    mean = min(mean, ceiling)
                layer[states[pair], actions[pair], k] = mean
            usual_variance = scatter / max(freedom, 1.0)
            for state in range(1, n_states):
                best = _NEVER
                for action in range(n_actions):
                    best = max(best, layer[state, action, k])
                ahead[state] = discount * best if best > _NEVER else 0.0


@kernel
def _choose(values: Floats, first_actions: Ints, state: int, belief: Floats, left: int, copy: int) -> int:
    layers, n_states, n_actions, size = values.shape
    layer, row = left - 1 if 0 < left < layers else layers - 1, state if state < n_states else 0
    best, best_value = 0, -np.inf
    for turn in range(n_actions):
        action, value = (first_actions[row] + copy + turn) % n_actions, 0.0
        for k in range(size):
            value += belief[k] * values[layer, row, action, k]
        if value > best_value:
            best, best_value = action, value
    return best


@kernel
def _update(
    belief: Floats,
    move: int,
    reward: float,
    keys: Ints,
    chances: Floats,
    bounds: Ints,
    cuts: Floats,
    pair_counts: Floats,
) -> float:
    pair = _place(keys, bounds[1], bounds[2], move | (STATE_SLOTS - 1))
    if pair < 0:
        return 0.0
    moved, paid = _place(keys, 0, bounds[1], move), -1
    if not math.isnan(reward):
        payoff = move * CLASS_SLOTS
        for cut in cuts:
            payoff += reward >= cut
        paid = _place(keys, bounds[2], bounds[3], payoff)
        if paid < 0:
            paid = _place(keys, bounds[3], bounds[4], payoff | (CLASS_SLOTS - 1))
    total = visits = 0.0
    for k in range(len(belief)):
        belief[k] = max(belief[k], _LEAST_BELIEF) * chances[moved if moved >= 0 else pair, k]
        belief[k] *= chances[paid, k] if paid >= 0 else 1.0
        total += belief[k]
    for k in range(len(belief)):
        belief[k] /= total
        visits += belief[k] * pair_counts[pair - bounds[1], k]
    return visits


@kernel
def _update_all(
    beliefs: Floats,
    offsets: Ints,
    moves: Ints,
    rewards: Floats,
    keys: Ints,
    chances: Floats,
    bounds: Ints,
    cuts: Floats,
    pair_counts: Floats,
) -> None:
    for n in range(len(beliefs)):
        for step in range(offsets[n], offsets[n + 1]):
            _update(beliefs[n], moves[step], rewards[step], keys, chances, bounds, cuts, pair_counts)


@kernel
def _place(keys: Ints, low: int, end: int, key: int) -> int:
    """Where `key` is among the sorted `keys[low:end]`, or -1."""
    high = end
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low if low < end and keys[low] == key else -1
