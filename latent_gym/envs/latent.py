"""Stepping through a `Problem`, one copy at a time or many at once."""

from bisect import bisect
from random import Random
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete

from latent_gym.envs.batch import RENDER_METADATA, BatchEnv, Flags, checked_render_mode
from latent_gym.envs.problem import Problem
from latent_gym.mdp.checks import Floats, Indices
from latent_gym.mdp.sampling import RowSampler

# One action in one state: running probabilities, outcomes as (state, reward, terminated), and the regret.
_Choice = tuple[list[float], list[tuple[int, float, bool]], float]
_NOT_RESET = -1


class LatentEnv(Env[Any, Any]):
    """One copy. A step touches only Python lists and floats, which are several times faster than NumPy's."""

    metadata: dict[str, Any] = RENDER_METADATA

    def __init__(self, problem: Problem, render_mode: str | None = None) -> None:
        self.metadata = {**self.metadata, "continuing": problem.continuing}
        self.render_mode = checked_render_mode(render_mode)
        self.observation_space = problem.emission.space
        self.action_space = Discrete(problem.dynamics.n_actions)
        self._problem = problem
        self._emission = problem.emission
        self._starts: list[float] = RowSampler(problem.dynamics.start).cumulative[0].tolist()
        # Filled at a state's first visit. Terminal states and the extra last entry stay empty.
        self._choices: list[list[_Choice]] = [[] for _ in range(problem.dynamics.n_states + 1)]
        self._state = _NOT_RESET
        self._random = Random()
        self._seeded_from: np.random.Generator | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if self.np_random is not self._seeded_from:
            self._seeded_from = self.np_random
            self._random.seed(self.np_random.bytes(16))
            self._emission.seed(self.np_random)
        self._state = bisect(self._starts, self._random.random())
        return self._emission.emit(self._state), {"regret": 0.0}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            if action < 0:
                raise IndexError
            cumulative, outcomes, regret = self._choices[self._state][action]
        except (IndexError, TypeError, ValueError):
            cumulative, outcomes, regret = self._first_choice(action)
        state, reward, terminated = outcomes[bisect(cumulative, self._random.random())]
        self._state = state
        return self._emission.emit(state), reward, terminated, False, {"regret": regret}

    def render(self) -> Any:
        if self._state == _NOT_RESET:
            raise ResetNeeded("call reset() before render()")
        return self._problem.draw(self._state, self.render_mode)

    def _first_choice(self, action: Any) -> _Choice:
        """The slow path: refuse an illegal step, or else tabulate a state met for the first time."""
        model, state = self._problem.dynamics, self._state
        if state == _NOT_RESET or model.terminal[state]:
            raise ResetNeeded("call reset() before step(): no episode is running")
        given = np.asarray(action)
        if given.shape or given.dtype.kind not in "iub" or not 0 <= given < model.n_actions:
            raise ValueError(
                f"illegal action {action!r}: expected an integer from 0 to {model.n_actions - 1}"
            ) from None
        successors, probabilities, rewards = (part[state] for part in model.outcomes)
        parts = RowSampler(probabilities).cumulative, successors, rewards, model.terminal[successors]
        rows = zip(self._problem.gaps[0, state].tolist(), *(part.tolist() for part in parts), strict=True)
        self._choices[state] = [(sums, list(zip(*rest, strict=True)), gap) for gap, sums, *rest in rows]
        return self._choices[state][int(given)]


class LatentVectorEnv(BatchEnv):
    """Many copies of the same hidden model."""

    def __init__(
        self, problem: Problem, num_envs: int, max_episode_steps: int | None, render_mode: str | None
    ) -> None:
        model = problem.dynamics
        action_space = Discrete(model.n_actions)
        super().__init__(num_envs, problem.emission.space, action_space, max_episode_steps, render_mode)
        self.metadata = {**self.metadata, "continuing": problem.continuing}
        self._time_limit = min(self._time_limit, problem.horizon or self._time_limit)
        self._problem = problem
        self._starts, self._outcomes = RowSampler(model.start), RowSampler(model.outcomes.probabilities)
        self._terminates = model.terminal[model.outcomes.successors]
        self._states = np.zeros(self.num_envs, np.intp)
        self._seeded_from: np.random.Generator | None = None

    def render(self) -> tuple[Any, ...]:
        if self._ended is None:
            raise ResetNeeded("call reset() before render()")
        return tuple(self._problem.draw(state, self.render_mode) for state in self._states.tolist())

    def _restart(self, copies: Indices) -> None:
        if self.np_random is not self._seeded_from:
            self._seeded_from = self.np_random
            self._problem.emission.seed(self.np_random)
        self._states[copies] = self._starts.draw(np.zeros_like(copies), self.np_random)

    def _advance(self, actions: Indices) -> tuple[Floats, Flags, Floats]:
        gaps, outcomes = self._problem.gaps, self._problem.dynamics.outcomes
        rows = self._states * self._n_actions + actions
        drawn = self._outcomes.draw(rows, self.np_random)
        self._states = outcomes.successors.take(drawn)
        if len(gaps) > 1:
            rows += self._elapsed % len(gaps) * gaps[0].size
        return outcomes.rewards.take(drawn), self._terminates.take(drawn), gaps.take(rows)

    def _observe(self) -> Any:
        return self._problem.emission.emit_batch(self._states)
