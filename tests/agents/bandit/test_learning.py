"""The agents really learn, in each of the settings that they promise."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles

from latent_agents import LinTS, LinUCB, MetaETC, ProjectedLinUCB
from latent_gym.envs.bandit.linear_tasks import LinearTasks

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def tasks(**arguments):
    return LinearTasks(0, **{"n_tasks": 30, "dimension": 16, "rank": 2, "n_arms": 9} | arguments)


def test_it_finds_rank_subspace_and_noise(play):
    agent = ProjectedLinUCB(*(model := tasks()).spaces())
    play(model, agent, 200)
    assert agent.rank == 2
    assert subspace_angles(agent.subspace, model.subspace).max() < 0.1
    np.testing.assert_allclose(agent.subspace.T @ agent.subspace, np.eye(2), atol=1e-12)
    assert agent.noise == pytest.approx(0.1, rel=0.05)
    assert np.abs(agent.parameters - model.parameters).max() < 0.15


@pytest.mark.parametrize(
    ("arguments", "share"),
    [
        ({}, 0.5),
        ({"arms": "correlated"}, 0.65),
        ({"arms": "fixed", "n_arms": 20}, 0.75),
        ({"arrivals": "zipf"}, 0.6),
        ({"click_rate": 0.3}, 0.7),
        ({"noise": 0}, 0.6),
        ({"rank": 16}, 1.12),
    ],
    ids=str,
)
def test_regret_beside_independent_linucb(play, arguments, share):
    model = tasks(**arguments)
    ours, alone = (play(model, kind(*model.spaces()), 200).sum() for kind in (ProjectedLinUCB, LinUCB))
    assert ours < share * alone


def test_thompson_sampling_shares_too(play):
    model = tasks()
    ours = play(model, ProjectedLinUCB(*model.spaces(), seed=0, thompson=True), 150).sum()
    assert ours < 0.6 * play(model, LinTS(*model.spaces(), seed=0), 150).sum()


def test_default_linucb_is_as_good_as_one_told_the_noise_and_finds_no_false_offset(play):
    model = tasks(noise=0.5, rank=16, n_tasks=150)
    agent, told = LinUCB(*model.spaces()), LinUCB(*model.spaces(), ridge=4, alpha=0.4)
    assert play(model, agent, 400).sum() < 1.1 * play(model, told, 400).sum()
    assert agent.offset == 0


@pytest.mark.parametrize("noise", [0, 0.1])
def test_one_task_is_learned(play, agent_class, noise):
    agent = agent_class(*(model := tasks(n_tasks=1, dimension=5, noise=noise)).spaces(), seed=0)
    play(model, agent, 150)
    assert play(model, agent, 100, seed=1).sum() < 1  # Random play loses 65.


def test_global_units_change_nothing(play, agent_class):
    model = tasks(n_tasks=8)
    plain = play(model, agent_class(*model.spaces(), seed=0), 60)
    scaled = play(model, agent_class(*model.spaces(), seed=0), 60, features=2.0**-20, scale=2.0**30)
    assert scaled.sum() == pytest.approx(plain.sum(), rel=0.02)


@pytest.mark.parametrize("units", [{"features": np.logspace(-3, 3, 16)}, {"offset": 100.0}], ids=list("fo"))
def test_uneven_units_and_an_offset_cost_little(play, units):
    model = tasks()
    plain, changed = (play(model, ProjectedLinUCB(*model.spaces()), 150, **each) for each in ({}, units))
    assert changed.sum() < 1.35 * plain.sum()


def test_an_outlier_is_learned_and_leaves_the_subspace_intact(play):
    agent = ProjectedLinUCB(*(model := tasks(n_outliers=1)).spaces())
    assert play(model, agent, 300)[-1] < 1.6 * play(model, LinUCB(*model.spaces()), 300).mean()
    assert subspace_angles(agent.subspace, model.subspace).max() < 0.1


def test_logs_help_tasks_that_join_later_on_or_off_the_subspace(play):
    model, rng = tasks(n_tasks=50, n_outliers=5), np.random.default_rng(0)
    ids, features = rng.integers(40, size=3000), rng.normal(size=(3000, 16)) / 4
    rewards = np.sum(features * model.parameters[ids], axis=1) + 0.1 * rng.normal(size=3000)
    agent = ProjectedLinUCB(*tasks(n_tasks=40).spaces()).fit(ids, features, rewards)
    newcomers = agent.add_tasks(10)
    ours, alone = (play(model, each, 50, newcomers) for each in (agent, LinUCB(*model.spaces())))
    assert ours[:5].sum() < 0.35 * alone[:5].sum()
    assert ours[5:].sum() < 1.4 * alone[5:].sum()


def test_the_bonus_follows_what_can_still_be_used(play):
    def weight(arms, **options):
        agent = LinUCB(*(model := tasks(arms=arms)).spaces(), **options)
        play(model, agent, 10)
        offer = model.deal(np.zeros(1, int), np.random.default_rng(1)).arms[0]
        mean, uncertainty, score = agent.scores({"task": 0, "arms": offer})
        return np.max((score - mean) / uncertainty)

    assert weight("fresh", horizon=11) == weight("fixed", horizon=11) == 0
    assert (
        weight("fresh")
        < 0.51
        < weight("fresh", horizon=1000)
        < 1
        < 1.7
        < weight("fixed")
        < weight("fixed", horizon=10**6)
    )


def test_meta_etc_improves_with_more_tasks(play):
    models = [tasks(n_tasks=count, dimension=10) for count in (5, 300)]
    few, many = (play(model, MetaETC(*model.spaces(), seed=0), 100).mean() for model in models)
    assert many < 0.5 * few


@pytest.mark.parametrize(
    "shock", [{"scale": 1e9}, {"features": 1e8}, {"features": 0.0}, {"scale": 0.0}], ids=str
)
def test_scores_stay_finite_after_a_wild_round(play, agent_class, shock):
    agent = agent_class(*(model := tasks(n_tasks=3)).spaces(), seed=0)
    for seed, units in enumerate([shock, {}, shock, {}]):
        play(model, agent, 1 if units else 10, seed=seed, **units)
    assert np.isfinite(agent.scores({"task": 0, "arms": np.eye(16)})).all()
