"""The algebra, against calculations from scratch."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from latent_agents import LinTS, LinUCB, MetaETC
from latent_agents.bandit.beliefs import condition
from latent_agents.bandit.kernels import inverse_factors
from latent_agents.bandit.meta_etc import exploration_length
from latent_agents.bandit.statistics import Statistics
from latent_agents.bandit.variances import Variances, fit_unshared
from latent_gym.envs.bandit.linear_tasks import LinearTasks

SPACES = LinearTasks(0, n_tasks=3, dimension=5, rank=2, n_arms=7).spaces()


def statistics_of(features, rewards):
    pairs = np.stack([rewards, np.ones_like(rewards)], axis=1)
    return Statistics(features.mT @ features, pairs @ features, pairs @ pairs.mT)


def test_the_first_bonus_is_the_weight_over_the_root_of_the_ridge():
    scores = LinUCB(*SPACES, ridge=4, alpha=3).scores({"task": 2, "arms": np.eye(5)})
    np.testing.assert_allclose(scores.score, 1.5)


@pytest.mark.parametrize("basis", [np.eye(5), np.linalg.qr(np.arange(10.0).reshape(5, 2))[0]])
def test_scores_equal_ridge_regression_after_every_update(basis):
    rng, agent = np.random.default_rng(0), LinUCB(*SPACES, ridge=0.7, alpha=1.3, subspace=3 * basis)
    grams, sums = np.tile(0.7 * np.eye(basis.shape[1]), (3, 1, 1)), np.zeros((3, basis.shape[1]))
    for _ in range(150):
        task, arms, reward = rng.integers(3), rng.normal(size=(7, 5)), rng.normal()
        obs, reduced, inverse = {"task": task, "arms": arms}, arms @ basis, np.linalg.inv(grams[task])
        expected = reduced @ inverse @ sums[task] + 1.3 * np.sqrt(np.diag(reduced @ inverse @ reduced.T))
        np.testing.assert_allclose(agent.scores(obs).score, expected, atol=1e-10)
        action = agent.act(obs)
        assert action == expected.argmax()
        agent.observe(obs, action, reward)
        grams[task] += np.outer(reduced[action], reduced[action])
        sums[task] += reward * reduced[action]


def test_scores_equal_mabwisers_at_ridge_one():
    mab = pytest.importorskip("mabwiser.mab")
    rng, agent = np.random.default_rng(1), LinUCB(*SPACES, ridge=1, alpha=0.8)
    features, rewards, arms = rng.normal(size=(40, 5)), rng.normal(size=40), rng.normal(size=(7, 5))
    peer = mab.MAB(["all"], mab.LearningPolicy.LinUCB(alpha=0.8, l2_lambda=1))
    peer.fit(["all"] * 40, rewards, features)
    for x, reward in zip(features, rewards, strict=True):
        agent.observe({"task": 1, "arms": x[None]}, 0, reward)
    expected = [row["all"] for row in peer.predict_expectations(arms)]
    np.testing.assert_allclose(agent.scores({"task": 1, "arms": arms}).score, expected)


def test_thompson_draws_have_the_posteriors_mean_and_covariance():
    rng, agent = np.random.default_rng(2), LinTS(*SPACES, seed=0, ridge=1, alpha=2)
    features, rewards = rng.normal(size=(9, 5)), rng.normal(size=9)
    agent.fit(np.zeros(9, int), features, rewards)
    draws = agent.scores({"task": np.zeros(20_000, int), "arms": np.tile(np.eye(5), (20_000, 1, 1))}).score
    inverse = np.linalg.inv(np.eye(5) + features.T @ features)
    np.testing.assert_allclose(draws.mean(0), inverse @ features.T @ rewards, atol=0.03)
    np.testing.assert_allclose(np.cov(draws.T), 4 * inverse, atol=0.05)


def test_inverse_factors_match_lapack():
    roots = np.random.default_rng(3).normal(size=(4, 7, 3))
    factors, log_dets = inverse_factors(roots @ roots.mT, 0.3 * np.eye(7))
    matrices = roots @ roots.mT + 0.3 * np.eye(7)
    np.testing.assert_allclose(factors.mT @ factors, np.linalg.inv(matrices), atol=1e-12)
    np.testing.assert_allclose(log_dets, np.linalg.slogdet(matrices)[1])


def test_evidence_ratios_are_those_of_the_gaussian_densities():
    rng, variances = np.random.default_rng(4), Variances(noise=0.3, ratio=1.0, offset=0.5)
    x, y, gaps = rng.normal(size=(6, 4)), rng.normal(size=6), []
    for _ in range(2):
        mean, root = rng.normal(size=4), rng.normal(size=(4, 8))
        ours = condition(statistics_of(x[None], y[None]), variances, mean, np.linalg.inv(root @ root.T))
        density = multivariate_normal(0.5 + x @ mean, 0.3 * (np.eye(6) + x @ root @ root.T @ x.T))
        gaps.append(ours.log_evidence[0] - density.logpdf(y))
    assert gaps[0] == pytest.approx(gaps[1])


@pytest.mark.parametrize("offset", [0.0, 7.0])
def test_the_variance_fit_finds_noise_scale_and_offset(offset):
    rng = np.random.default_rng(5)
    features = rng.normal(size=(200, 15, 6))
    rewards = offset + (features @ rng.normal(0, 2, (200, 6, 1)))[..., 0] + rng.normal(0, 0.5, (200, 15))
    fitted = fit_unshared(statistics_of(features, rewards), None)
    assert fitted == pytest.approx((0.25, 16, offset), rel=0.15)


@pytest.mark.parametrize("cross", [False, True])
def test_meta_etc_takes_the_leading_eigenvectors_of_its_random_rounds(cross):
    rng, agent = np.random.default_rng(6), MetaETC(*SPACES, rank=2, exploration_rounds=6, cross_moments=cross)
    products = []
    for _ in range(30):
        obs, rewards = {"task": np.arange(3), "arms": rng.normal(size=(3, 7, 5))}, rng.normal(size=3)
        actions = agent.act(obs)
        agent.observe(obs, actions, rewards)
        products.append(obs["arms"][np.arange(3), actions] * rewards[:, None])
    pairs = [(i, j) for i in range(6) for j in range(6) if (i != j) == cross]
    axes = np.linalg.eigh(sum(products[i].T @ products[j] for i, j in pairs))[1][:, -2:]
    np.testing.assert_allclose(agent.subspace @ agent.subspace.T, axes @ axes.T, atol=1e-10)


def test_exploration_shortens_with_the_cube_root_of_the_tasks_and_is_capped():
    assert [exploration_length(tasks, 50, 3, 1000) for tasks in (1, 8, 64, 10**9)] == [100, 53, 27, 2]
