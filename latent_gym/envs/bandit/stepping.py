"""Serving a bandit's offers, one at a time or many at once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Env, spaces
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from latent_gym.envs.bandit.drawing import draw_offer
from latent_gym.envs.batch import RENDER_METADATA, BatchEnv, Flags, checked_render_mode
from latent_gym.mdp.checks import Floats, Indices, whole_number, within_limit

MAX_NUMBERS = 100_000_000
_BLOCK_NUMBERS = 32_000  # The single env deals this much ahead, to spread NumPy's overhead.
_METADATA = {**RENDER_METADATA, "continuing": True}


class Offers(NamedTuple):
    """For n decisions: the tasks (n,), their arms (n, K, d), and what each arm would pay and lose (n, K)."""

    tasks: Indices
    arms: NDArray[np.float32]
    rewards: Floats
    regrets: Floats


class Dealer(ABC):
    """Makes the offers of numbered turns.

    Attributes:
        bound: no feature is larger than this in size.
        n_turns: how many turns an episode has, or None if it never ends.
    """

    n_tasks: int
    n_arms: int
    dimension: int
    bound: float
    n_turns: int | None = None

    @abstractmethod
    def deal(self, turns: Indices, rng: np.random.Generator) -> Offers:
        """New offers. Turn t belongs to task t modulo `n_tasks`, unless tasks arrive at random."""

    def record(self, turns: Any, actions: Any) -> None:  # noqa: B027
        """Take note of what was chosen from the latest offers of these turns."""

    def rewind(self, *, after_end: bool = False) -> None:  # noqa: B027
        """Forget all choices. `after_end` says that the run goes on into another episode."""

    def spaces(self) -> tuple[spaces.Dict, spaces.Discrete]:
        """The observation and action spaces of one copy."""
        arms = spaces.Box(-self.bound, self.bound, (self.n_arms, self.dimension), np.float32)
        return spaces.Dict(task=spaces.Discrete(self.n_tasks), arms=arms), spaces.Discrete(self.n_arms)


class BanditEnv(Env[Any, Any]):
    """One decision a step. A reset without a seed keeps the turn, so that a time limit starves no task."""

    metadata: dict[str, Any] = _METADATA

    def __init__(self, dealer: Dealer, render_mode: str | None) -> None:
        self.render_mode = checked_render_mode(render_mode)
        self.observation_space, self.action_space = dealer.spaces()
        self._dealer = dealer
        self._block = max(1, _BLOCK_NUMBERS // (dealer.n_arms * dealer.dimension))
        if dealer.n_turns:
            self._block = min(self._block, dealer.n_tasks)  # A task's next offer depends on its last choice.
        self._turn = self._row = 0
        self._offers: Offers | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._turn == self._dealer.n_turns:
            self._turn = 0
            self._dealer.rewind(after_end=seed is None)
        return self._observe(self._deal()), {"regret": 0.0}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        offers, dealer = self._offers, self._dealer
        if offers is None or self._turn == dealer.n_turns:
            raise ResetNeeded("call reset() before step(): no episode is running")
        index = action.item() if isinstance(action, np.ndarray | np.generic) and not action.shape else action
        if not isinstance(index, int) or not 0 <= index < dealer.n_arms:
            raise ValueError(f"illegal action {action!r}: expected an integer from 0 to {dealer.n_arms - 1}")
        place = self._row, int(index)
        reward, regret = offers.rewards.item(place), offers.regrets.item(place)
        dealer.record(self._turn, index)
        self._turn += 1
        if not (terminated := self._turn == dealer.n_turns):
            self._row += 1
            if self._row == len(offers.tasks):
                offers = self._deal()
        return self._observe(offers), reward, terminated, False, {"regret": regret}

    def render(self) -> Any:
        if self._offers is None:
            raise ResetNeeded("call reset() before render()")
        return draw_offer(self._offers.tasks[self._row], self._offers.regrets[self._row], self.render_mode)

    def _deal(self) -> Offers:
        turns = np.arange(self._turn, self._turn + self._block)
        if self._dealer.n_turns:
            turns = turns[turns < self._dealer.n_turns]
        self._offers, self._row = self._dealer.deal(turns, self.np_random), 0
        return self._offers

    def _observe(self, offers: Offers) -> dict[str, Any]:
        return {"task": offers.tasks.item(self._row), "arms": offers.arms[self._row].copy()}


class BanditVectorEnv(BatchEnv):
    """Copy i starts at turn i, and a step moves every copy on by `stride` turns. They end together."""

    def __init__(
        self,
        dealer: Dealer,
        num_envs: int,
        stride: int,
        max_episode_steps: int | None,
        render_mode: str | None,
    ) -> None:
        size = whole_number("num_envs", num_envs) * dealer.n_arms * dealer.dimension
        within_limit("features in one batch (num_envs x n_arms x dimension)", size, MAX_NUMBERS)
        super().__init__(num_envs, *dealer.spaces(), max_episode_steps, render_mode)
        self.metadata = {**self.metadata, **_METADATA}
        self._dealer, self._stride = dealer, stride
        self._copies = np.arange(self.num_envs)
        self._turn = 0

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rewind(after_end=False)
        return super().reset(seed=seed, options=options)

    def render(self) -> tuple[Any, ...]:
        if self._ended is None:
            raise ResetNeeded("call reset() before render()")
        offers = zip(self._offers.tasks, self._offers.regrets, strict=True)
        return tuple(draw_offer(task, regrets, self.render_mode) for task, regrets in offers)

    @property
    def _is_over(self) -> bool:
        return self._dealer.n_turns is not None and self._turn + self.num_envs > self._dealer.n_turns

    def _rewind(self, *, after_end: bool) -> None:
        self._turn = 0
        self._dealer.rewind(after_end=after_end)

    def _restart(self, copies: Indices) -> None:
        if self._is_over:
            self._rewind(after_end=True)

    def _advance(self, actions: Indices) -> tuple[Floats, Flags, Floats]:
        if self._ended is not None and not len(self._ended):  # The step that only resets uses up no turn.
            self._dealer.record(self._turn + self._copies, actions)
            self._turn += self._stride
        chosen = self._copies, actions
        return (
            self._offers.rewards[chosen],
            np.full(self.num_envs, self._is_over),
            self._offers.regrets[chosen],
        )

    def _observe(self) -> Any:
        if self._is_over:
            return {"task": self._offers.tasks.copy(), "arms": self._offers.arms.copy()}
        self._offers: Offers = self._dealer.deal(self._turn + self._copies, self.np_random)
        return {"task": self._offers.tasks.copy(), "arms": self._offers.arms}
