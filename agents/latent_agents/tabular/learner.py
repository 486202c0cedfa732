"""The loop of a tabular agent, on ids and on actions that count from 0: when to decode, plan and audit."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from latent_agents.compiled import lean_kernel
from latent_agents.tabular.audit import Audit
from latent_agents.tabular.counts import END, Floats, Ints, grown
from latent_agents.tabular.decoders import Decoder
from latent_agents.tabular.encoders import Encoder
from latent_agents.tabular.experience import Experience
from latent_agents.tabular.model import Bools
from latent_agents.tabular.planners import Planner
from latent_agents.tabular.planners.denoising import denoised
from latent_agents.tabular.planners.value_iteration import discount_of, iterate_values
from latent_agents.tabular.pooling import Pooling

_WARM_UP_STEPS_AN_ID = 1.6
_DECODE_GROWTH, _SETTLED_DECODE_GROWTH = 1.25, 2.0
_FEW_MOVED, _SETTLING_STEPS_AN_ID = 0.01, 10
_LEAST_PLAN_LIFE = 20
_STATES_A_WAITING_STEP = 50
_SWEEPS, _SWEEPS_FROM_COLD = 30, 1000
_MOST_PENDING = 50_000
_NEVER = 2**62
_SAVED = "steps", "_decode_at", "_plan_at", "_wake_at", "_wait_until", "_index", "_values", "_discount"


class Learner:
    """Plays uniformly at first, then follows a plan over the decoded states.

    The states are decoded again whenever the data have grown by a quarter, or doubled once they have
    settled. A plan lasts until a pair's count doubles or the data have grown by `plan_life`.
    """

    def __init__(
        self,
        n_actions: int,
        encoder: Encoder,
        decoder: Decoder,
        planner: Planner,
        plan_life: float,
        audit: bool,
        rng: np.random.Generator,
    ) -> None:
        self._n_actions, self._encoder, self._decoder, self._planner = n_actions, encoder, decoder, planner
        self._plan_life, self._audits, self._rng = plan_life, audit, rng
        self._adopt(Pooling(Experience(n_actions), np.arange(0)))
        self.steps = 0
        self._decode_at = self._wake_at = encoder.warm_up
        self._plan_at, self._wait_until = _NEVER, _NEVER  # No plan until the warm-up ends.
        self._audit = Audit()  # Due throughout the warm-up, which sends every choice the slow way.
        self._index = np.zeros((0, n_actions))
        self._values = np.zeros(1)
        self._policy: list[int] = []
        self._plays_left: list[int] = []  # By pair, until its count has doubled.
        self._discount = 1.0
        self._greedy: tuple[tuple[int, int], Floats] | None = None

    def choose(self, identity: int) -> int:
        """The action to play at a known id."""
        if self.steps < self._audit.due and identity not in self._audit.trials:
            return self._policy[self._states[identity]]
        return self._depart_from_plan(identity, self._policy[self._states[identity]], None)

    def choose_among(self, identity: int, mask: Bools) -> int:
        """The action to play at a known id, among those that `mask` allows."""
        self.pooling.note_mask(identity, mask)
        state = self._states[identity]
        action = self._policy[state] if mask[self._policy[state]] else self._next_best(state, mask)
        if self.steps < self._audit.due and identity not in self._audit.trials:
            return action
        return self._depart_from_plan(identity, action, mask)

    def choose_at_random(self, mask: Bools | None = None) -> int:
        """Any action that `mask` allows."""
        if mask is None:
            return int(self._rng.random() * self._n_actions)
        return int(self._rng.choice(mask.nonzero()[0]))

    def record(self, identity: int, action: int, next_identity: int, reward: float) -> None:
        """Learn from one step between known ids; `next_identity` is `END` if it terminated."""
        self._pending += identity, action, next_identity, reward
        self.steps += 1
        if identity in self._audit.trials:
            self._judge_trial(identity, action, next_identity, reward)
        pair = self._states[identity] * self._n_actions + action
        self._plays_left[pair] -= 1
        if self.steps >= self._wake_at or not self._plays_left[pair]:
            self._wake(pair)

    def record_all(self, steps: Floats) -> None:
        """Learn from a log: rows of `record`'s four arguments."""
        self.pooling.add_steps(steps)
        self.steps += len(steps)
        for _ in range(8):
            if self._decode():
                break

    def meet(self, identity: int, origin: tuple[int, int] | None = None) -> int:
        """Make an id known, and return it. `origin` is the id and action that led to it."""
        while identity >= len(self._states):
            self.pooling.add_id(origin and self._states[origin[0]] * self._n_actions + origin[1])
            if self.pooling.n_states > len(self._policy):
                self._policy.append(self.choose_at_random())
                self._plays_left += [1] * self._n_actions
        return identity

    def plan_index(self) -> Floats:
        """The last plan's index of each state and action."""
        return grown(self._index, self.pooling.n_states)

    def greedy_index(self) -> Floats:
        """Each action's estimated value with no bonus; -inf if untried. Asking changes nothing."""
        version = self.steps, self.pooling.n_states
        if self._greedy is None or self._greedy[0] != version:
            model = self.pooling.model()
            index = np.full(model.visits.shape, -np.inf)
            if self.steps:
                tried = denoised(model)._replace(offered=model.visits > 0)
                index = iterate_values(tried, np.zeros(len(index) + 1), 10 * _SWEEPS_FROM_COLD)
            self._greedy = version, index
        return self._greedy[1]

    def _adopt(self, pooling: Pooling) -> None:
        self.pooling, self._states, self._pending = pooling, pooling.states, pooling.pending

    def _wake(self, pair: int) -> None:
        if self.steps >= self._decode_at:
            needed = _WARM_UP_STEPS_AN_ID * len(self._states)
            if self._plan_at == _NEVER and self.steps < needed:  # Most ids have been seen only once.
                self._decode_at = self._wake_at = math.ceil(needed)
            else:
                self._decode()
        elif self.steps >= self._wait_until:
            self._plan(_SWEEPS)
        elif self._plan_at != _NEVER:
            # Plans over many states are dear, so make do with the next best action for a few steps.
            self._plan_at = self._wait_until
            self._wake_at = min(self._plan_at, self._decode_at)
            state = pair // self._n_actions
            fresh = np.greater(self._plays_left[state * self._n_actions : (state + 1) * self._n_actions], 0)
            if fresh.any():
                self._policy[state] = self._next_best(state, fresh)

    def _next_best(self, state: int, allowed: Bools) -> int:
        actions = self._rng.permutation(allowed.nonzero()[0])
        return int(actions[self._index[state, actions].argmax() if state < len(self._index) else 0])

    def _decode(self) -> bool:
        """Returns whether the states stayed as they were."""
        old = self.pooling
        experience, before = self._encoder.refit(old.experience, np.array(old.states), self._rng)
        same_ids = experience is old.experience
        labels = self._decoder(experience, before, self._rng)
        self._adopt(Pooling(experience, labels, old.masks if same_ids else None))
        after = np.array(self._states)
        values, self._values = self._padded_values(int(before.max()) + 1), np.zeros(self.pooling.n_states + 1)
        if same_ids:
            self._values[after] = values[before]
        steady = _n_moved(before, after) <= _FEW_MOVED * len(after)
        settled = steady and self.steps >= _SETTLING_STEPS_AN_ID * len(after)
        self._decode_at = math.ceil(self.steps * (_SETTLED_DECODE_GROWTH if settled else _DECODE_GROWTH))
        if not self._audits:
            self._audit.due = _NEVER
        elif self._plan_at == _NEVER:
            self._audit.schedule(self.steps, self._rng)
        self._plan(_SWEEPS_FROM_COLD)
        self._audit.close_trials(
            lambda each, action: not same_ids or action == self._policy[self._states[each]]
        )
        return steady

    def _padded_values(self, n_states: int) -> Floats:
        """States that the last plan did not know start with its greatest value."""
        known = self._values[:-1]
        if len(known) >= n_states:
            return self._values
        return np.concatenate([known, np.full(n_states - len(known), self._values.max()), [0.0]])

    def _plan(self, sweeps: int) -> None:
        model = self.pooling.model()
        self._values, self._discount = self._padded_values(len(model.visits)), discount_of(model)
        self._index = self._planner(model, self._values, sweeps, self._rng)
        policy = np.empty(len(self._index), np.int64)
        _pick_best(self._index, self._rng.random(len(policy)), policy)
        self._policy, self._plays_left = policy.tolist(), np.maximum(model.visits, 1).ravel().tolist()
        self._wait_until = self.steps + len(policy) // _STATES_A_WAITING_STEP
        life = min(_MOST_PENDING, max(_LEAST_PLAN_LIFE, self._plan_life * self.steps))
        self._plan_at = max(self._wait_until, self.steps + int(life))
        self._wake_at = min(self._plan_at, self._decode_at)

    def _depart_from_plan(self, identity: int, planned: int, mask: Bools | None) -> int:
        """The uniform action of the warm-up, or an action under audit."""
        if self._plan_at == _NEVER:
            return self.choose_at_random(mask)
        audit = self._audit
        if identity in audit.trials:
            on_trial = audit.trials[identity][0]
            return on_trial if mask is None or mask[on_trial] else planned
        if not audit.is_ripe(self.pooling, identity, planned, self.steps):
            return planned
        audit.schedule(self.steps, self._rng)
        values, policy = self._padded_values(len(self._policy)), np.array(self._policy)
        action = audit.open_trial(self.pooling, identity, values, policy, self.steps, mask)
        return planned if action is None else action

    def _judge_trial(self, identity: int, action: int, next_identity: int, reward: float) -> None:
        state, after = self._states[identity], END if next_identity == END else self._states[next_identity]
        advantage = -math.inf
        if max(state, after) < len(self._index):
            planned_worth = self._index[state, self._policy[state]]
            advantage = float(reward + self._discount * self._values[after] - planned_worth)
        self._audit.judge(identity, action, self._policy[state], advantage)

    def get_state(self) -> dict[str, Any]:
        """All that `set_state` needs."""
        return {name.lstrip("_"): getattr(self, name) for name in _SAVED} | {
            "pooling": self.pooling.get_state(),
            "audit": asdict(self._audit),
            "policy": np.array(self._policy, np.int64),
            "plays_left": np.array(self._plays_left, np.int64),
        }

    def set_state(self, state: Mapping[str, Any], rng: np.random.Generator) -> None:
        """Take over what `get_state` returned, and go on drawing from `rng`."""
        for name in _SAVED:
            setattr(self, name, state[name.lstrip("_")])
        self._adopt(Pooling.from_state(state["pooling"]))
        self._audit = Audit(**state["audit"])
        self._policy, self._plays_left = state["policy"].tolist(), state["plays_left"].tolist()
        self._rng = rng


def _n_moved(before: Ints, after: Ints) -> int:
    """How many ids changed their company; all of them if the number of states changed."""
    n_states = int(after.max()) + 1
    if n_states != before.max() + 1:
        return len(after)
    overlaps = np.unique(before * n_states + after, return_counts=True)[1]
    return len(after) - int(np.sort(overlaps)[-n_states:].sum())


@lean_kernel
def _pick_best(index: Floats, draws: Floats, policy: Ints) -> None:
    """Each row's greatest entry. One uniform draw a row breaks ties evenly."""
    for state in range(len(index)):
        draw, best, ties = draws[state], -np.inf, 0
        for action in range(index.shape[1]):
            if index[state, action] > best:
                best, ties = index[state, action], 0
            if index[state, action] == best:
                ties += 1
                draw *= ties
                if draw < 1:
                    policy[state] = action
                draw -= int(draw)
