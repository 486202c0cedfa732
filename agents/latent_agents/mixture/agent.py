"""An agent for episodes that each come from one of several hidden MDPs."""

import math
import os
from array import array
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode
from sklearn.utils.validation import check_is_fitted

from latent_agents.base import BaseAgent, checked_outcomes
from latent_agents.mixture.estimator import MOST_COMPONENTS, MixtureEstimator, check_count
from latent_agents.mixture.laws import Floats, Ints
from latent_agents.mixture.markov_mixture import MarkovMixture
from latent_agents.mixture.online.inheritance import inherited_steps
from latent_agents.mixture.online.memory import Episode, Memory
from latent_agents.mixture.online.plan import Plan
from latent_agents.mixture.online.tallies import ACTION_SLOTS, BOUNDARY, STATE_SLOTS, Tallies, move_key
from latent_agents.tabular.encoders import DiscreteEncoder
from latent_agents.tabular.logs import as_element
from latent_gym.data.files import StrPath
from latent_gym.data.trajectories import as_trajectories
from latent_gym.experiment.protocol import UnsupportedSpaceError

_MOST_PAIRS = 4_000_000
_REFIT_GROWTH = 1.25
_LATE_REFIT_GROWTH = 2.0
_EARLY_EPISODES = 300
_REPLAN_GROWTH = 1.02
_WORK_A_STEP = 30_000  # Replanning waits until the steps since the last plan have paid for it at this rate.
_WORK_A_RUNNING_STEP = 100


@dataclass(slots=True)
class _Clock:
    """When to plan and to refit. `visits` counts each state and action since the last plan."""

    steps: int = 0
    episodes: int = 0
    longest: int = 0
    horizon: int = 0
    copies: int = 0
    stale: bool = False
    provisional: bool = False
    earliest_plan: int = 0
    latest_plan: int = 0
    next_refit: int = 16
    visits: dict[int, int] = field(default_factory=dict)


class MixtureAgent(BaseAgent):
    """Learns a mixture of MDPs as it acts, and within an episode acts on its belief about the component.

    It is told neither the number of components, the horizon nor the range of rewards.

    Args:
        observation_space: Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of those.
        action_space: Discrete.
        mixture: a fitted estimator to start from, or the path of a saved `MarkovMixture`. Its states and
            actions must be those of the spaces.
        max_components: the most components that the agent looks for.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        seed: int | None = None,
        autoreset_mode: AutoresetMode | str | None = None,
        mixture: MixtureEstimator | StrPath | None = None,
        max_components: int = 20,
    ) -> None:
        super().__init__(observation_space, action_space, seed=seed, autoreset_mode=autoreset_mode)
        if not isinstance(action_space, spaces.Discrete) or action_space.n > ACTION_SLOTS:
            raise UnsupportedSpaceError(
                f"actions must be Discrete, and at most {ACTION_SLOTS:,}, not {action_space}"
            )
        check_count("max_components", max_components, MOST_COMPONENTS)
        self._max_components = max_components
        self._observations, self._actions = DiscreteEncoder(observation_space), DiscreteEncoder(action_space)
        self._first_action, self._n_actions = int(action_space.start), int(action_space.n)
        self._most_states = min(STATE_SLOTS - 2, _MOST_PAIRS // self._n_actions)
        self._memory = Memory() if mixture is None else self._inherited(mixture)
        self._running: dict[int, Episode] = {}
        self._evaluated: dict[int, tuple[int, int, Floats, int]] = {}
        self._clock = _Clock()
        self._replan()

    @property
    def n_components(self) -> int:
        """The number of components found so far."""
        return self._memory.size

    @property
    def weights(self) -> Floats:
        """(K,) the probability of each component before an episode begins."""
        return self._plan.weights.copy()

    def belief(self, copy: int = 0) -> Floats:
        """(K,) the posterior over components in the running episode of this copy of the env."""
        return self._running[copy].belief.copy() if copy in self._running else self.weights

    def act(self, obs: Any) -> Any:
        keys, single = self._observations.keys(obs)
        if single:
            return self._action(0, keys[0], False)
        return np.array([self._action(copy, key, False) for copy, key in enumerate(keys)], np.int64)

    def observe(
        self, obs: Any, action: Any, reward: Any, next_obs: Any, terminated: Any, truncated: Any
    ) -> None:
        (keys, single), (next_keys, _) = self._observations.keys(obs), self._observations.keys(next_obs)
        actions, count = self._checked_actions(action), len(keys)
        if not count == len(actions) == len(next_keys):
            raise ValueError(
                f"got {count} observations, {len(actions)} actions and {len(next_keys)} next observations"
            )
        self._check_room(keys, next_keys)
        if single and type(reward) is float and math.isfinite(reward):
            rows: Any = [
                (0, keys[0], actions[0], reward, next_keys[0], bool(terminated), bool(truncated), True)
            ]
        else:
            rewards, ended, cut = checked_outcomes(count, reward, terminated, truncated)
            real = sound = np.ones(count, np.bool_)
            if not single:
                real, sound = self._autoreset.sound_rows(obs, rewards, next_obs, ended, cut)
            columns = keys, actions, rewards.tolist(), next_keys, ended.tolist(), cut.tolist(), sound.tolist()
            rows = compress(zip(range(count), *columns, strict=True), real.tolist())
        clock = self._clock
        if count != clock.copies:
            clock.copies = count
            for copy in list(self._running):
                self._finish(copy)
        for row in rows:
            self._learn(*row)
        if clock.steps >= clock.next_refit:
            self._refit()
        elif clock.steps >= (clock.earliest_plan if clock.stale else clock.latest_plan):
            self._replan()

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, Any]:
        """Stable-Baselines3's call. It learns nothing and leaves the course of training unchanged.

        Given `episode_start`, as by `evaluate_policy`, it keeps a belief of its own from call to call. That
        belief follows the states alone, since the call shows no rewards.
        """
        if episode_start is None:
            return super().predict(observation, deterministic=deterministic)
        keys, single = self._observations.keys(observation)
        starts, actions = np.broadcast_to(episode_start, len(keys)), []
        for copy, key in enumerate(keys):
            now = self._observations.find(key) + 1
            if starts[copy] or copy not in self._evaluated:
                belief, elapsed = self._plan.first_belief(now), 0
            else:
                before, action, belief, elapsed = self._evaluated[copy]
                if before and now:
                    self._plan.update(belief, move_key(before, action, now), math.nan)
            action = self._plan.choose(now, belief, elapsed, copy, deterministic)
            self._evaluated[copy] = now, action, belief, elapsed + 1
            actions.append(action + self._first_action)
        return actions[0] if single else np.array(actions, np.int64), None

    def classify(self, trajectories: Any) -> Ints:
        """(N,) the likeliest component of each trajectory of this env's states and actions."""
        data = as_trajectories(trajectories)
        if data.actions is None and self._n_actions > 1:
            raise ValueError("the trajectories have no actions")
        keys, action_of = self._translated(data.state_labels, data.action_labels)
        states = np.array([self._observations.find(key) + 1 for key in keys])[data.states]
        states[states == BOUNDARY] = STATE_SLOTS - 2  # Never seen.
        if data.terminated is not None:
            states[data.offsets[1:][data.terminated & (data.lengths > 0)] - 1] = BOUNDARY
        actions = 0 if data.actions is None else action_of[data.actions]
        moves = move_key(
            np.delete(states, data.offsets[1:] - 1), actions, np.delete(states, data.offsets[:-1])
        )
        rewards = np.full(len(moves), np.nan) if data.rewards is None else data.rewards
        starts, offsets = states[data.offsets[:-1]], data.offsets - np.arange(len(data) + 1)
        return np.asarray(self._plan.final_beliefs(starts, offsets, moves, rewards).argmax(axis=1))

    def _predict(self, obs: Any, deterministic: bool) -> Any:
        keys, single = self._observations.keys(obs)
        actions = [self._action(copy, key, deterministic) for copy, key in enumerate(keys)]
        return actions[0] if single else np.array(actions, np.int64)

    def _action(self, copy: int, key: Any, greedy: bool) -> int:
        state, episode = self._observations.find(key) + 1, self._running.get(copy)
        if episode is None or episode.state != state:
            belief, elapsed = self._plan.first_belief(state), 0
        else:
            belief, elapsed = episode.belief, len(episode.moves) - 1
        return self._first_action + self._plan.choose(state, belief, elapsed, copy, greedy)

    def _learn(
        self,
        copy: int,
        key: Any,
        action: int,
        reward: float,
        next_key: Any,
        terminated: bool,
        truncated: bool,
        sound: bool,
    ) -> None:
        clock, state, episode = self._clock, self._observations.admit(key) + 1, self._running.get(copy)
        if episode is None or episode.state != state:
            if episode is not None:  # The caller reset the env unannounced.
                self._finish(copy)
            episode = self._running[copy] = Episode.starting(state, self._plan.first_belief(state))
        clock.steps += 1
        length = len(episode.moves)
        if length > clock.longest:
            clock.longest, clock.horizon = length, 0
        if truncated and length == clock.longest != clock.horizon:
            clock.horizon, clock.stale = length, True
        if sound or terminated:
            episode.state = BOUNDARY if terminated else self._observations.admit(next_key) + 1
            move = move_key(state, action - self._first_action, episode.state)
            episode.moves.append(move)
            episode.rewards.append(reward)
            pair = move // STATE_SLOTS
            visits = clock.visits[pair] = clock.visits.get(pair, 0) + 1
            if visits >= self._plan.update(episode.belief, move, reward):
                clock.stale = True
        if terminated or truncated:
            self._finish(copy)

    def _finish(self, copy: int) -> None:
        self._memory.finish(self._running.pop(copy))
        self._clock.episodes += 1
        self._clock.stale |= self._clock.provisional

    def _refit(self) -> None:
        clock = self._clock
        self._memory.refit(list(self._running.values()), self._max_components, self._rng)
        growth = _REFIT_GROWTH if clock.episodes < _EARLY_EPISODES else _LATE_REFIT_GROWTH
        clock.next_refit = math.ceil(clock.steps * growth)
        self._evaluated.clear()
        self._replan()

    def _replan(self) -> None:
        clock, running = self._clock, list(self._running.values())
        first_actions = self._rng.integers(self._n_actions, size=len(self._observations.ids) + 1)
        tallies = self._memory.tallies(running)
        self._plan = Plan(tallies, self._memory.shrinkage, self._n_actions, clock.horizon, first_actions)
        running_steps = sum(len(episode.moves) for episode in running)
        wait = (self._plan.work + _WORK_A_RUNNING_STEP * running_steps) // _WORK_A_STEP
        clock.earliest_plan = clock.steps + wait
        clock.latest_plan = max(clock.earliest_plan, math.ceil(clock.steps * _REPLAN_GROWTH))
        # Running episodes are counted towards every component, which matters while they are much of the data.
        clock.provisional = self.n_components > 1 and running_steps > (_REPLAN_GROWTH - 1) * clock.steps
        clock.stale, clock.visits = False, {}

    def _checked_actions(self, action: Any) -> list[int]:
        try:
            return self._actions.keys(action)[0]
        except ValueError:
            raise ValueError(f"action {action!r} is not in {self.action_space}") from None

    def _check_room(self, keys: list[Any], more_keys: list[Any]) -> None:
        known, most = self._observations.ids, self._most_states
        if len(known) + len(keys) + len(more_keys) > most and len({*known, *keys, *more_keys}) > most:
            raise ValueError(
                f"with {self._n_actions:,} actions, at most {most:,} distinct states can be seen"
            )

    def _translated(self, states: Sequence[Hashable], actions: Sequence[Hashable]) -> tuple[list[Any], Ints]:
        """The keys of these labels of states, and the numbers of these actions."""
        keys = [self._observations.keys(as_element(label))[0][0] for label in states]
        numbers = [self._checked_actions(as_element(label))[0] - self._first_action for label in actions]
        return keys, np.array(numbers or [0], np.int64)

    def _inherited(self, mixture: MixtureEstimator | StrPath) -> Memory:
        estimator = MarkovMixture.load(mixture) if isinstance(mixture, str | os.PathLike) else mixture
        check_is_fitted(estimator)
        if not estimator.actions_ and self._n_actions > 1:
            raise ValueError("the mixture was fitted on trajectories without actions")
        try:
            keys, action_of = self._translated(estimator.states_, estimator.actions_)
        except ValueError as error:
            raise ValueError(f"the mixture does not fit the spaces: {error}") from None
        self._check_room(keys, [])
        state_of = np.array([self._observations.admit(key) + 1 for key in keys])
        shrinkage = {family: law.shrinkage for family, law in estimator.model_.laws.items()}
        return Memory(inherited_steps(estimator.model_, state_of, action_of), shrinkage)

    def _get_options(self) -> dict[str, Any]:
        return {"max_components": self._max_components}

    def _get_state(self) -> dict[str, Any]:
        tallies, *planning = self._plan.arguments
        return {
            "observations": self._observations.get_state(),
            "memory": self._memory.get_state(),
            "running": {
                copy: (each.state, each.belief, np.array(each.moves), np.array(each.rewards))
                for copy, each in self._running.items()
            },
            "evaluated": self._evaluated,
            "clock": asdict(self._clock),
            "plan": [vars(tallies), *planning],
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        self._observations.set_state(state["observations"])
        self._memory, self._clock = Memory.from_state(state["memory"]), _Clock(**state["clock"])
        self._running = {
            copy: Episode(last, belief, array("q", moves), array("d", rewards))
            for copy, (last, belief, moves, rewards) in state["running"].items()
        }
        self._evaluated = state["evaluated"]
        tallies, *planning = state["plan"]
        self._plan = Plan(Tallies(**tallies), *planning)
