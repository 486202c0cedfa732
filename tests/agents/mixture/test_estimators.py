"""What holds for all three estimators."""

import itertools
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from latent_agents import MarkovMixture, PlainEM, SubspaceClustering
from latent_gym import Trajectories, clustering_error

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
tolerates_fewer = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module", params=[MarkovMixture, PlainEM, SubspaceClustering])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def sample(draw):
    return draw(400, 120, n_states=5, n_actions=2, separation=0.9, weights=[0.5, 0.3, 0.2])


@pytest.fixture(scope="module")
def fitted(kind, sample):
    return kind(3, random_state=0).fit(sample[0])


def test_recovers_labels_weights_and_models(fitted, sample):
    data, truth = sample
    assert clustering_error(data.labels, fitted.labels_) < 0.01
    assert fitted.converged_
    for k, weight in enumerate(fitted.weights_):
        true_k = np.bincount(data.labels[fitted.labels_ == k]).argmax()
        component = fitted.component(k)
        assert weight == pytest.approx(truth.weights[true_k], abs=0.06)
        assert np.abs(component.transitions - truth.transitions[true_k]).mean() < 0.02
        assert np.abs(component.rewards - truth.rewards[true_k]).mean() < 0.02
        assert np.abs(component.policy - 0.5).mean() < 0.02


def test_classifies_new_trajectories(fitted, sample, draw):
    new, _ = draw(200, 121, n_states=5, n_actions=2, separation=0.9)
    probabilities = fitted.predict_proba(new)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert clustering_error(new.labels, probabilities.argmax(axis=1)) < 0.02
    np.testing.assert_array_equal(fitted.predict(sample[0]), fitted.labels_)


def test_a_clone_fitted_in_another_order_agrees(fitted, sample):
    order = np.random.default_rng(0).permutation(len(sample[0]))
    labels = clone(fitted).fit_predict(sample[0].take(order))
    assert clustering_error(fitted.labels_[order], labels) == 0


def test_renaming_states_changes_nothing(fitted, sample):
    renamed = replace(sample[0], states=4 - sample[0].states, state_labels=["a", ("b", 1), 2.5, None, b"e"])
    assert clustering_error(fitted.labels_, clone(fitted).fit_predict(renamed)) == 0


def test_save_and_load_change_nothing(fitted, sample, tmp_path):
    fitted.save(tmp_path / "model")
    loaded = type(fitted).load(tmp_path / "model")
    assert loaded.get_params() == fitted.get_params()
    assert loaded.selection_ == fitted.selection_
    assert vars(loaded).keys() == vars(fitted).keys()
    np.testing.assert_array_equal(loaded.predict_proba(sample[0]), fitted.predict_proba(sample[0]))
    np.testing.assert_array_equal(loaded.sample(5)[0].states, fitted.sample(5)[0].states)


def test_samples_follow_the_components(fitted):
    data, labels = fitted.sample(3000, 40)
    np.testing.assert_allclose(np.bincount(labels) / 3000, fitted.weights_, atol=0.03)
    states, actions = data.states.reshape(3000, -1)[labels == 0], data.actions.reshape(3000, -1)[labels == 0]
    counts = np.zeros((5, 2, 5))
    np.add.at(counts, (states[:, :-1], actions, states[:, 1:]), 1)
    np.testing.assert_allclose(
        counts / counts.sum(-1, keepdims=True), fitted.component(0).transitions, atol=0.04
    )


def test_scores_are_the_log_probabilities_of_the_components(kind, draw):
    data, _ = draw(200, 60, n_states=3, n_components=2, separation=1.0)
    model = kind(2, random_state=0).fit(data)
    paths = np.array(list(itertools.product(range(3), repeat=4)))
    parts = [model.component(k) for k in range(2)]
    chances = [
        part.start[paths[:, 0]] * part.transitions[paths[:, :-1], paths[:, 1:]].prod(1) for part in parts
    ]
    np.testing.assert_allclose(model.score_samples(paths), np.log(model.weights_ @ chances))
    assert logsumexp(model.score_samples(paths)) == pytest.approx(0, abs=1e-9)
    free = 1 + 2 * (2 + 3 * 2)
    assert model.bic(data) == pytest.approx(free * np.log(200) - 2 * 200 * model.score(data))


def test_a_state_never_fitted_scores_as_one_never_seen_there(kind):
    model = kind(1).fit([[0, 1, 2, 0, 1]] * 5)
    unknown, unseen, after = model.score_samples([[0, 6], [0, 2], [0, 6, 1]])
    assert np.isfinite(unknown)
    assert unknown == pytest.approx(unseen)
    assert after == pytest.approx(unknown - np.log(3))


def test_rows_never_visited_sum_to_one(kind):
    data = Trajectories.from_sequences(["abac", "baba"] * 3, [[0, 0, 1], [0, 0, 0]] * 3)
    component = kind(1).fit(data).component(0)
    for law in component.start, component.policy, component.transitions:
        np.testing.assert_allclose(law.sum(axis=-1), 1)


@tolerates_fewer
@pytest.mark.parametrize(
    "sequences", [[["a"], ["a", "b"], ["b", "a"] * 25], [["a"]] * 3, ["ab", "ba", "abc"] * 2]
)
def test_tiny_and_ragged_data_get_one_label_each(kind, sequences):
    model = kind(2, random_state=0).fit(sequences)
    assert model.labels_.shape == (len(sequences),)
    assert np.isfinite(model.score_samples(sequences)).all()


def test_identical_sequences_give_fewer_clusters(kind):
    with pytest.warns(ConvergenceWarning, match="fewer clusters were found than asked for: 1 of 3"):
        model = kind(3, random_state=0).fit(["abcabcab"] * 20)
    assert np.isfinite(model.predict_proba(["abc", "cba"])).all()


@tolerates_fewer
def test_one_very_long_sequence(kind, draw):
    data, _ = draw(60, [100_000] + [20] * 59)
    model = kind(3, random_state=0).fit(data)
    assert np.isfinite(model.score_samples(data)).all()
    np.testing.assert_allclose(model.predict_proba(data).sum(axis=1), 1)


def test_memory_follows_the_data(draw):
    data, _ = draw(32_000, 4, n_states=5000, n_components=2, branching=2, separation=1.0)
    MarkovMixture(2, random_state=0).fit(draw(50, 50)[0])
    tracemalloc.start()
    model = MarkovMixture(2, random_state=0).fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # S x S x K numbers would take 400 MB.
    assert np.isfinite(model.score(data))


def test_an_episode_one_action_short_is_named(kind):
    episodes = [SimpleNamespace(observations=[0, 1, 0], actions=[0] * count) for count in (2, 1)]
    with pytest.raises(ValueError, match="trajectory 1 has 3 states and 1 actions"):
        kind(1).fit(episodes)


@pytest.mark.parametrize("size", [0, -1, 2.0, True, "two", 201])
def test_a_bad_number_of_components_is_refused(kind, size):
    with pytest.raises(ValueError, match="n_components must be"):
        kind(size).fit(["ab", "ba"])


def test_misuse_is_named(kind, fitted):
    with pytest.raises(NotFittedError):
        kind().predict(["ab"])
    with pytest.raises(ValueError, match="cannot find 3 clusters in 2 trajectories"):
        kind(3).fit(["ab", "ba"])
    with pytest.raises(ValueError, match="no actions"):
        fitted.predict([[0, 1]])
    with pytest.raises(ValueError, match="k must be an integer from 0 to 2"):
        fitted.component(3)
    with pytest.raises(ValueError, match="n_samples must be"):
        fitted.sample(10**12)


def test_clustering_error_takes_the_best_matching():
    rng = np.random.default_rng(0)
    truth, found = rng.integers(3, size=40), rng.integers(4, size=40)
    best = min((np.take(names, found) != truth).mean() for names in itertools.permutations(range(4)))
    assert clustering_error(truth, found) == pytest.approx(best)
