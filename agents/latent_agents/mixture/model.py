"""A fitted mixture: its likelihood, its components, sampling, and its saved form."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from latent_agents.mixture.events import Events, Steps, Vocabulary
from latent_agents.mixture.laws import SHARED, Floats, Ints, Law, best_pseudo_count, values_at
from latent_gym.data.trajectories import Trajectories

MOST_DENSE_ENTRIES = 200_000_000


@dataclass(frozen=True)
class Component:
    """One component as dense arrays, indexed like the estimator's `states_` and `actions_`.

    Attributes:
        start: (S,) the law of the first state.
        transitions: (S, S) for a chain, (S, A, S) for an MDP.
        policy: (S, A) the behaviour policy, or None for a chain.
        rewards: (S,) for a chain or (S, A) mean rewards, 0 where nothing was seen; None without rewards.
    """

    start: Floats
    transitions: Floats
    policy: Floats | None
    rewards: Floats | None


@dataclass(frozen=True)
class Model:
    """K components.

    Attributes:
        sizes: (K,) the soft number of trajectories in each.
        laws: by family.
        reward_sums: (F, 1) the sum of the rewards in each cell of the reward law.
    """

    vocabulary: Vocabulary
    sizes: Floats
    laws: dict[str, Law]
    reward_sums: Floats

    @classmethod
    def pooled(cls, vocabulary: Vocabulary, events: Mapping[str, Events], rewards: Floats | None) -> "Model":
        """The model with one component."""
        laws = {}
        for family, (keys, draws) in events.items():
            counts, width = np.bincount(draws.indices, minlength=len(keys)), vocabulary.widths[family]
            pseudo_count = best_pseudo_count(keys, counts, width)[0]
            laws[family] = Law(keys, counts[:, None].astype(np.float64), width, pseudo_count, 1.0)
        sums: Any = np.empty(0) if rewards is None else np.bincount(events["reward"].draws.indices, rewards)
        return cls(vocabulary, np.array([events["start"].draws.shape[0]], float), laws, sums[:, None])

    def divided(
        self, events: Mapping[str, Events], shares: Floats, shrinkage: Mapping[str, float]
    ) -> "Model":
        """The model of the same `events` when trajectories count towards components by (N, K) `shares`."""
        laws = {
            family: replace(law, counts=events[family].draws.T @ shares, shrinkage=shrinkage[family])
            for family, law in self.laws.items()
        }
        return replace(self, sizes=shares.sum(axis=0), laws=laws)

    @property
    def weights(self) -> Floats:
        return np.asarray(self.sizes / self.sizes.sum())

    @property
    def n_steps(self) -> float:
        return float(self.laws["transition"].counts.sum())

    @property
    def most_components(self) -> int:
        """How many components these data allow, in number and in memory."""
        count = round(self.sizes.sum())
        return max(
            1, min(count, MOST_DENSE_ENTRIES // (count + sum(len(law.keys) for law in self.laws.values())))
        )

    def informative_laws(self, use_policy: bool = True) -> dict[str, Law]:
        """The start law, and the others in which some row has had two outcomes."""
        return {
            family: law
            for family, law in self.laws.items()
            if family == "start" or (law.n_parameters and (use_policy or family != "policy"))
        }

    def bic(self, events: Mapping[str, Events]) -> float:
        scores = logsumexp(self.log_joint(events), axis=1)
        size = len(self.sizes)
        free = sum(law.n_parameters * (1 if law.shrinkage == SHARED else size) for law in self.laws.values())
        return float((free + size - 1) * np.log(len(scores)) - 2 * scores.sum())

    def fingerprints(self, events: Mapping[str, Events]) -> Ints:
        """(N,) 64-bit hashes of the counts that the model reads."""
        return np.asarray(sum(events[family].hashes(family) for family in self.laws if family in events))

    def log_joint(self, events: Mapping[str, Events]) -> Floats:
        """(N, K) log P(trajectory, component), from the families that both the model and the events have."""
        with np.errstate(divide="ignore"):
            total = np.log(self.weights)
        for family, (keys, draws) in events.items():
            if family in self.laws:
                total = total + draws @ np.log(self.laws[family].lookup(keys))
        return np.asarray(total)

    def reward_values(self) -> Floats:
        """(F, 1) the mean reward in each cell of the reward law."""
        return np.asarray(self.reward_sums / self.laws["reward"].counts.sum(axis=1, keepdims=True))

    def mean_rewards(self, values: Floats) -> tuple[Ints, Floats]:
        """The (state, action) rows seen, and (G, K) each one's mean of the reward cells' `values`."""
        law, n_states = self.laws["reward"], self.vocabulary.shapes["reward"][2]
        # Over the classes seen only: the rest have no value to average.
        means = law.rows.sums(law.probabilities * values) / law.rows.sums(law.probabilities)
        if not self.vocabulary.reward_by_next_state:
            return law.rows.keys // n_states, means
        moves = self.laws["transition"]
        return moves.rows.keys, moves.rows.sums(moves.probabilities * means) / moves.rows.sums(
            moves.probabilities
        )

    def component(self, k: int) -> Component:
        n_states, n_actions = self.vocabulary.widths["start"], self.vocabulary.widths["policy"]
        if n_states**2 * n_actions > MOST_DENSE_ENTRIES:
            raise ValueError(
                f"a dense model of {n_states:,} states and {n_actions:,} actions passes the limit of "
                f"{MOST_DENSE_ENTRIES:,} entries"
            )
        states = np.arange(n_states)
        pairs = states[:, None] * (n_actions + 1) + np.arange(n_actions)
        pairs = pairs if self.vocabulary.actions else pairs[:, 0]
        rewards = None
        if "reward" in self.laws:
            rewards = values_at(*self.mean_rewards(self.reward_values()), pairs.ravel())[:, k].reshape(
                pairs.shape
            )
        return Component(
            self.laws["start"].dense(np.zeros(1, np.int64), k)[0],
            self.laws["transition"].dense(pairs.ravel(), k).reshape(*pairs.shape, n_states),
            self.laws["policy"].dense(states, k) if self.vocabulary.actions else None,
            rewards,
        )

    def sample(self, count: int, length: int, rng: np.random.Generator) -> Trajectories:
        """Labelled trajectories of `length` steps. None ends early, and a reward is its class's mean."""
        vocabulary = self.vocabulary
        labels = rng.choice(len(self.sizes), count, p=self.weights)
        states, actions = np.zeros((count, length + 1), np.int64), np.zeros((count, length), np.int64)
        states[:, 0] = self.laws["start"].draw(states[:, 0], labels, rng)
        for t in range(length):
            if vocabulary.actions:
                actions[:, t] = self.laws["policy"].draw(states[:, t], labels, rng)
            pairs = vocabulary.keys("policy", Steps(states[:, t], actions[:, t], None))
            states[:, t + 1] = self.laws["transition"].draw(pairs, labels, rng)
        steps = Steps(states[:, :-1].ravel(), actions.ravel(), states[:, 1:].ravel(), 0.0)
        return Trajectories(
            states.ravel().astype(np.int32),
            np.arange(count + 1) * (length + 1),
            vocabulary.states,
            actions.ravel().astype(np.int32) if vocabulary.actions else None,
            vocabulary.actions,
            self._sample_rewards(steps, labels.repeat(length), rng) if "reward" in self.laws else None,
            labels=labels,
        )

    def _sample_rewards(self, steps: Steps, labels: Ints, rng: np.random.Generator) -> Floats:
        """Where the smoothed law draws a cell never seen, the reward is the mean of all."""
        law = self.laws["reward"]
        rows = self.vocabulary.keys("reward", steps) // (law.width + 1)
        cells = rows * (law.width + 1) + law.draw(rows, labels, rng)
        overall = self.reward_sums.sum() / law.counts.sum()
        return np.where(
            np.isin(cells, law.keys), values_at(law.keys, self.reward_values(), cells)[:, 0], overall
        )

    def get_state(self) -> dict[str, Any]:
        """All that `from_state` needs, in the types that `save_archive` takes."""
        return {
            "states": list(self.vocabulary.states),
            "actions": list(self.vocabulary.actions),
            "reward_cuts": self.vocabulary.reward_cuts,
            "reward_by_next_state": self.vocabulary.reward_by_next_state,
            "sizes": self.sizes,
            "reward_sums": self.reward_sums,
            "laws": {
                family: {
                    "keys": law.keys,
                    "counts": law.counts,
                    "width": law.width,
                    "pseudo_count": law.pseudo_count,
                    "shrinkage": law.shrinkage,
                }
                for family, law in self.laws.items()
            },
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Model":
        vocabulary = Vocabulary(
            state["states"], state["actions"], state["reward_cuts"], state["reward_by_next_state"]
        )
        laws = {family: Law(**law) for family, law in state["laws"].items()}
        return cls(vocabulary, state["sizes"], laws, state["reward_sums"])
