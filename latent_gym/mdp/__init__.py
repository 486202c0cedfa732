"""Finite MDP models, and exact planning as pure functions."""

from latent_gym.mdp.average_reward import AverageRewardSolution, evaluate_average_reward, solve_average_reward
from latent_gym.mdp.bayes import bayes_labels, log_joint
from latent_gym.mdp.finite import FiniteMDP, Outcomes
from latent_gym.mdp.mixture import MixtureMDP
from latent_gym.mdp.planning import (
    evaluate_discounted,
    evaluate_finite_horizon,
    solve_discounted,
    solve_finite_horizon,
)

__all__ = [
    "AverageRewardSolution",
    "FiniteMDP",
    "MixtureMDP",
    "Outcomes",
    "bayes_labels",
    "evaluate_average_reward",
    "evaluate_discounted",
    "evaluate_finite_horizon",
    "log_joint",
    "solve_average_reward",
    "solve_discounted",
    "solve_finite_horizon",
]
