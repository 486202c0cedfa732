from dataclasses import replace

import numpy as np
import pytest

from latent_agents import MarkovMixture, PlainEM
from latent_gym import Trajectories, clustering_error
from latent_gym.mdp.bayes import bayes_labels


def error(data, *arguments, **options):
    return clustering_error(
        data.labels, MarkovMixture(*arguments, random_state=0, **options).fit_predict(data)
    )


def test_finds_many_clusters_in_few_trajectories_where_plain_em_fails(draw):
    data, _ = draw(300, 200, n_components=10, n_states=100)
    assert error(data) < 0.01
    assert clustering_error(data.labels, PlainEM(10, n_init=3, random_state=0).fit_predict(data)) > 0.4


def test_short_gridworld_trajectories(draw):
    assert error(draw(1000, 40, model="grid")[0]) < 0.04


def test_a_search_on_a_sample_ends_near_bayes(draw):
    data, truth = draw(40_000, 20, n_components=3, n_states=20)
    assert error(data) < clustering_error(data.labels, bayes_labels(truth, data)) + 0.004


@pytest.mark.parametrize("criterion", ["cross-fit", "bic"])
@pytest.mark.parametrize(("size", "seed"), [(1, 0), (1, 1), (1, 2), (2, 0), (4, 0)])
def test_chooses_the_true_number(draw, criterion, size, seed):
    model = MarkovMixture(criterion=criterion, random_state=0).fit(draw(400, 80, seed, n_components=size)[0])
    assert model.n_components_ == size
    assert size in model.selection_
    assert (np.diff(model.weights_) <= 0).all()


def test_thousands_of_states_of_which_few_are_popular():
    rng, popularity = np.random.default_rng(0), np.arange(1, 2001) ** -0.8
    labels, popularity = rng.integers(4, size=10_000), popularity / popularity.sum()
    successors, states = (
        rng.choice(2000, (4, 2000, 3), p=popularity),
        [rng.choice(2000, 10_000, p=popularity)],
    )
    for _ in range(7):
        usual = successors[labels, states[-1], rng.integers(3, size=10_000)]
        states.append(np.where(rng.random(10_000) < 0.8, usual, rng.integers(2000, size=10_000)))
    assert error(replace(Trajectories.from_sequences(np.transpose(states)), labels=labels)) < 0.03


def test_max_components_caps_the_search(draw):
    assert MarkovMixture(max_components=2, random_state=0).fit(draw(300, 80)[0]).n_components_ == 2


@pytest.fixture
def alike():
    """The labels and states of 300 trajectories of 30 steps, all from one chain."""
    rng = np.random.default_rng(0)
    return rng, rng.integers(2, size=300), rng.integers(4, size=(300, 31))


@pytest.mark.parametrize("continuous", [False, True])
def test_rewards_alone_tell_clusters_apart(alike, continuous):
    rng, labels, states = alike
    rewards = rng.normal(labels[:, None], 1, (300, 30))
    data = Trajectories.from_sequences(states, rewards=rewards if continuous else rewards > 0.5)
    assert error(replace(data, labels=labels)) < 0.03


def test_actions_tell_clusters_apart_unless_turned_off(alike):
    rng, labels, states = alike
    actions = (rng.random((300, 30)) < 0.2 + 0.6 * labels[:, None]).astype(int)
    data = replace(Trajectories.from_sequences(states, actions), labels=labels)
    assert error(data) < 0.01
    assert MarkovMixture(use_policy=False, random_state=0).fit(data).n_components_ == 1


def test_one_unsmoothed_component_is_the_empirical_chain():
    model = MarkovMixture(1, smoothing=False).fit(["aab", "abb", "ba"])
    np.testing.assert_allclose(model.component(0).transitions, [[1 / 3, 2 / 3], [1 / 2, 1 / 2]], atol=1e-6)
    np.testing.assert_allclose(model.component(0).start, [2 / 3, 1 / 3], atol=1e-6)


def test_em_never_lowers_the_likelihood(draw):
    data, _ = draw(200, 20)
    scores = [
        PlainEM(3, n_init=1, tol=tol, random_state=0).fit(data).selection_[3] for tol in (1, 1e-2, 1e-5)
    ]
    assert scores[0] <= scores[1] < scores[2]
    smoothed, unsmoothed = (MarkovMixture(3, smoothing=on, random_state=0).fit(data) for on in (True, False))
    assert unsmoothed.score(data) > smoothed.score(data)


def test_fitting_leaves_the_global_generator_alone(draw):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    MarkovMixture().fit(draw(100, 50)[0])
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (MarkovMixture(criterion="aic"), "criterion must be one of"),
        (MarkovMixture(max_components=0), "max_components must be"),
        (MarkovMixture(random_state=-1), "seed must be"),
        (PlainEM("auto"), "needs a number of components"),
        (PlainEM(n_init=0), "n_init must be"),
    ],
)
def test_bad_options_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(["ab", "ba"])
