"""`TabularAgent`: the public face of a decoder and a planner."""

from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode

from latent_agents.base import BaseAgent, checked_outcomes
from latent_agents.tabular.counts import END, Floats, Ints
from latent_agents.tabular.decoders import Decoder
from latent_agents.tabular.encoders import UNSEEN, DiscreteEncoder, Encoder
from latent_agents.tabular.learner import Learner
from latent_agents.tabular.logs import as_element, logged_edges
from latent_agents.tabular.model import Bools, Model
from latent_agents.tabular.planners import Planner
from latent_agents.tabular.vector.encoder import VectorEncoder
from latent_gym.data.trajectories import as_trajectories
from latent_gym.experiment.protocol import UnsupportedSpaceError

MAX_ACTIONS = 10_000
MAX_PAIRS = 20_000_000
"""The most that the ids seen, times the actions, may come to."""

MAX_REWARD = 1e100
"""Larger rewards would overflow in sums of squares."""


class TabularAgent(BaseAgent):
    """Pools observations into states with a `decoder`, and acts on them with a `planner`.

    To pair your own, subclass it and set those two class attributes.

    Args:
        observation_space: Discrete, MultiDiscrete, MultiBinary, a Tuple or Dict of those, or a Box.
        action_space: Discrete.
        audit: whether to spend a few steps on checking that pooled ids behave alike.
    """

    decoder: ClassVar[Decoder]
    planner: ClassVar[Planner]
    audits: ClassVar[bool] = True
    """The default of `audit`."""
    plan_life: ClassVar[float] = 0.02
    """A plan is renewed at the latest when the data have grown by this share."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        seed: int | None = None,
        audit: bool | None = None,
        autoreset_mode: AutoresetMode | str | None = None,
    ) -> None:
        super().__init__(observation_space, action_space, seed=seed, autoreset_mode=autoreset_mode)
        if not isinstance(action_space, spaces.Discrete) or action_space.n > MAX_ACTIONS:
            raise UnsupportedSpaceError(
                f"actions must be Discrete, {MAX_ACTIONS:,} at most, not {action_space}"
            )
        if audit not in (None, True, False):
            raise ValueError(f"audit must be true or false, not {audit!r}")
        self._n_actions, self._first_action = int(action_space.n), int(action_space.start)
        self._actions = {self._first_action + number: number for number in range(self._n_actions)}
        self._encoder: Encoder = (
            VectorEncoder(observation_space, self._n_actions)
            if isinstance(observation_space, spaces.Box)
            else DiscreteEncoder(observation_space)
        )
        self._ids = self._encoder.ids
        self._audit = self.audits if audit is None else bool(audit)
        kind = type(self)
        self._learner = Learner(
            self._n_actions, self._encoder, kind.decoder, kind.planner, kind.plan_life, self._audit, self._rng
        )

    def act(self, obs: Any, action_mask: Any = None) -> Any:
        """Choose an action, or one for each observation of a batch, where `action_mask` is not 0."""
        if action_mask is None:
            try:
                identity = self._ids[obs]
            except (KeyError, TypeError):
                pass
            else:
                return self._learner.choose(identity) + self._first_action
        keys, single = self._encoder.keys(obs)
        if not single and action_mask is None and all(map(self._ids.__contains__, keys)):
            numbers = map(self._learner.choose, map(self._ids.__getitem__, keys))
            return np.fromiter(numbers, np.int64, len(keys)) + self._first_action
        masks = [None] * len(keys) if action_mask is None else self._checked_masks(action_mask, len(keys))
        if single:
            self._check_room(keys)
            ids = [self._encoder.admit(keys[0])]
        else:  # A batch may hold terminal observations, which must not become states with untried actions.
            ids = list(map(self._encoder.find, keys))
        actions = list(map(self._choose, ids, masks))
        return actions[0] + self._first_action if single else np.array(actions, np.int64) + self._first_action

    def observe(
        self, obs: Any, action: Any, reward: Any, next_obs: Any, terminated: Any, truncated: Any
    ) -> None:
        try:
            identity, number, next_identity = self._ids[obs], self._actions[action], self._ids[next_obs]
            if terminated:
                next_identity = END
            familiar = -MAX_REWARD < reward < MAX_REWARD
            reward = float(reward)
        except (KeyError, TypeError, ValueError):
            familiar = False
        if familiar:
            self._learner.record(identity, number, next_identity, reward)
        else:
            self._check_and_observe(obs, action, reward, next_obs, terminated, truncated)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_mask: Any = None,
    ) -> tuple[Any, None]:
        """Stable-Baselines3's call: the best action tried, or the plan's if not `deterministic`.

        It learns nothing. For an observation never seen it gives the first action allowed.
        """
        return self._predict(observation, deterministic, action_mask), None

    def fit(self, trajectories: Any) -> Self:
        """Learn from logs that hold actions and rewards, in addition to all seen so far."""
        logs = as_trajectories(trajectories)
        if logs.actions is None or logs.rewards is None or not len(logs.rewards):
            raise ValueError("an agent learns from steps with actions and rewards, and these logs have none")
        if isinstance(self._encoder, VectorEncoder):
            raise ValueError("logs hold discrete states; give Box observations to `observe`, in batches")
        keys = [self._single_key(as_element(label)) for label in logs.state_labels]
        actions = np.array(self._checked_actions([as_element(label) for label in logs.action_labels]))
        _check_size(float(np.abs(logs.rewards).max()))
        self._check_room(keys)
        sources, targets = logged_edges(logs)
        ids = np.full(len(keys) + 1, END)
        for code in np.union1d(sources, targets[targets != END]).tolist():
            ids[code] = self._learner.meet(self._encoder.admit(keys[code]))
        self._learner.record_all(
            np.column_stack([ids[sources], actions[logs.actions], ids[targets], logs.rewards])
        )
        return self

    def decode(self, obs: Any) -> Any:
        """The learned state of an observation, or of each in a batch; -1 for one never seen."""
        states, single = self._states_of(obs)
        return int(states[0]) if single else states

    @property
    def n_states(self) -> int:
        """How many states the agent tells apart now."""
        return self._learner.pooling.n_states

    @property
    def model(self) -> Model:
        """The estimated MDP over the learned states."""
        model = self._learner.pooling.model()
        return model._replace(visits=model.visits.copy())

    @property
    def policy(self) -> Ints:
        """The best known action in each learned state."""
        numbers: Ints = self._learner.greedy_index().argmax(axis=1)
        return numbers + self._first_action

    def _choose(self, identity: int, mask: Bools | None) -> int:
        learner = self._learner
        if identity == UNSEEN:
            return learner.choose_at_random(mask)
        learner.meet(identity)
        return learner.choose(identity) if mask is None else learner.choose_among(identity, mask)

    def _check_and_observe(
        self, obs: Any, action: Any, reward: Any, next_obs: Any, terminated: Any, truncated: Any
    ) -> None:
        (keys, single), (next_keys, next_single) = self._encoder.keys(obs), self._encoder.keys(next_obs)
        actions = [self._actions[action]] if type(action) is int and action in self._actions else None
        actions = actions or self._checked_actions(np.ravel(action).tolist())
        if not (len(keys) == len(actions) == len(next_keys) and single == next_single):
            raise ValueError(
                f"got {len(keys)} observations, {len(actions)} actions and {len(next_keys)} next observations"
            )
        self._check_room(keys + next_keys)
        if single and type(reward) is float and abs(reward) < MAX_REWARD and type(terminated) is bool:
            self._observe_keys(keys[0], actions[0], reward, next_keys[0], terminated)
            return
        rewards, ended, cut = checked_outcomes(len(keys), reward, terminated, truncated)
        _check_size(float(np.abs(rewards).max(initial=0)))
        usable = [True]
        if not single:
            real, next_is_real = self._autoreset.sound_rows(obs, rewards, next_obs, ended, cut)
            usable = (next_is_real | (real & ended)).tolist()
        ids, record = self._ids, self._learner.record
        steps = zip(keys, actions, rewards.tolist(), next_keys, ended.tolist(), strict=True)
        for key, number, paid, next_key, end in compress(steps, usable):
            if key in ids and next_key in ids:
                record(ids[key], number, END if end else ids[next_key], paid)
            else:
                self._observe_keys(key, number, paid, next_key, end)

    def _observe_keys(self, key: Any, action: int, reward: float, next_key: Any, terminated: bool) -> None:
        learner, encoder = self._learner, self._encoder
        identity = learner.meet(encoder.admit(key))
        next_identity = END if terminated else learner.meet(encoder.admit(next_key), (identity, action))
        encoder.remember(key, action, reward, next_key, terminated)
        learner.record(identity, action, next_identity, reward)

    def _predict(self, obs: Any, deterministic: bool, action_mask: Any = None) -> Any:
        states, single = self._states_of(obs)
        index = self._learner.greedy_index() if deterministic else self._learner.plan_index()
        rows: Floats = np.zeros((len(states), self._n_actions))
        rows[states != UNSEEN] = index[states[states != UNSEEN]]
        if action_mask is not None:
            rows = np.where(self._checked_masks(action_mask, len(states)), np.nan_to_num(rows), -np.inf)
        actions = rows.argmax(axis=1) + self._first_action
        return int(actions[0]) if single else actions

    def _states_of(self, obs: Any) -> tuple[Ints, bool]:
        ids, single = self._encoder.find_all(obs)
        states = self._learner.pooling.states
        found = [states[each] if 0 <= each < len(states) else UNSEEN for each in ids.tolist()]
        return np.array(found, np.int64), single

    def _single_key(self, obs: Any) -> Any:
        keys, single = self._encoder.keys(obs)
        if not single:
            raise ValueError(f"observation {obs!r} is outside {self.observation_space}")
        return keys[0]

    def _checked_actions(self, actions: list[Any]) -> list[int]:
        try:
            return [self._actions[action] for action in actions]
        except (KeyError, TypeError) as error:
            raise ValueError(f"action {error} is outside {self.action_space}") from None

    def _checked_masks(self, action_mask: Any, count: int) -> Bools:
        masks = np.atleast_2d(np.asarray(action_mask, np.bool_))
        if masks.shape != (count, self._n_actions):
            raise ValueError(
                f"action_mask must hold {self._n_actions} flags for each of {count} observations, "
                f"not shape {np.shape(action_mask)}"
            )
        if not masks.any(axis=1).all():
            raise ValueError("action_mask allows no action")
        return masks

    def _check_room(self, keys: list[Any]) -> None:
        room = MAX_PAIRS // self._n_actions - len(self._ids)
        if len(keys) > room and len({key for key in keys if self._encoder.find(key) == UNSEEN}) > room:
            raise ValueError(
                f"distinct observations times actions would pass the limit of {MAX_PAIRS:,} pairs"
            )

    def _get_options(self) -> dict[str, Any]:
        return {"audit": self._audit}

    def _get_state(self) -> dict[str, Any]:
        return {"encoder": self._encoder.get_state(), "learner": self._learner.get_state()}

    def _set_state(self, state: dict[str, Any]) -> None:
        self._encoder.set_state(state["encoder"])
        self._learner.set_state(state["learner"], self._rng)


def _check_size(reward: float) -> None:
    if reward >= MAX_REWARD:
        raise ValueError(f"a reward must be smaller than {MAX_REWARD:g} in size, got {reward:g}")
