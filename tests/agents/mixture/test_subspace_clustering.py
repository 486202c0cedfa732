from dataclasses import replace

import numpy as np
import pytest

from latent_agents import SubspaceClustering
from latent_agents.mixture.events import Vocabulary
from latent_agents.mixture.graphs import valley
from latent_agents.mixture.windows import Windows, distances
from latent_gym import Trajectories, clustering_error


def error(data, *arguments, **options):
    model = SubspaceClustering(*arguments, random_state=0, **options)
    return clustering_error(data.labels, model.fit_predict(data))


@pytest.mark.parametrize("subspace", ["estimated", "none"])
def test_distances_follow_the_definition(draw, subspace):
    data, _ = draw(60, np.arange(2, 62)[::-1], n_states=5, n_actions=2)
    laws = np.zeros((2, 60, 10, 5))
    for n, length in enumerate(data.lengths):
        states, actions = data.sequence(n), data.actions[data.offsets[n] - n :]
        for window, times in enumerate([range(length // 4, length // 2), range(3 * length // 4, length)]):
            for t in times:
                laws[window, n, 2 * states[t] + actions[t], states[t + 1]] += 1
    first, second = laws / np.maximum(laws.sum(axis=-1, keepdims=True), 1)
    expected = np.zeros((25, 25))
    for pair in range(10):
        moment = first[25:, pair].T @ second[25:, pair]
        basis = np.linalg.eigh(moment + moment.T)[1][:, -2:] if subspace == "estimated" else np.eye(5)
        gaps = [(each[:25, None, pair] - each[:25, pair]) @ basis for each in (first, second)]
        expected = np.maximum(expected, (gaps[0] * gaps[1]).sum(axis=-1))
    rng = np.random.default_rng(0)
    rows = Windows(data, Vocabulary.of(data), 25, 0.0, 3, rng).rows("transition")
    np.testing.assert_allclose(distances(rows, subspace, 2, rng), expected, atol=1e-5)


def test_the_threshold_falls_between_two_modes():
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    gaps = np.abs(rng.normal(labels[:, None] != labels, 0.1)).astype(np.float32)
    assert 0.35 < valley(gaps, 2) < 0.65


def test_the_gridworld_with_nothing_set(draw):
    assert error(draw(1000, 100, model="grid")[0]) < 0.04


def test_estimated_subspaces_beat_both_ablations(draw):
    data, _ = draw(1000, 400, n_states=30, branching=30)
    errors = [error(data, 3, subspace=each, refine=False) for each in ("estimated", "random", "none")]
    assert errors[0] + 0.02 < min(errors[1:])


@pytest.mark.parametrize(("criterion", "size"), [("held-out", 1), ("held-out", 3), ("eigenvalues", 3)])
def test_chooses_the_true_number(draw, criterion, size):
    data, _ = draw(1000, 400, n_components=size)
    assert SubspaceClustering(criterion=criterion, random_state=0).fit(data).n_components_ == size


@pytest.mark.parametrize("threshold", ["likelihood", 0.05])
def test_other_thresholds(draw, threshold):
    assert error(draw(300, 400)[0], 3, threshold=threshold, refine=False) < 0.02


def test_the_reward_statistic_sees_what_transitions_do_not():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=300)
    rewards = rng.random((300, 200)) < 0.2 + 0.6 * labels[:, None]
    data = replace(
        Trajectories.from_sequences(rng.integers(3, size=(300, 201)), None, rewards), labels=labels
    )
    assert error(data, 2, reward_weight=0.5, refine=False) < 0.01
    assert error(data, 2, refine=False) > 0.2


def test_the_occupancy_statistic_serves_where_no_state_is_frequent():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    states = rng.integers(400, size=(600, 201)) + 200 * labels[:, None]
    data = replace(Trajectories.from_sequences(states), labels=labels)
    assert error(data, 2, occupancy_weight=1.0, refine=False) < 0.15 < error(data, 2, refine=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subspace": "best"}, "subspace must be one of"),
        ({"threshold": -1}, "threshold"),
        ({"threshold": float("nan")}, "threshold"),
        ({"min_frequency": 0.9}, "the highest frequency is"),
        ({"occupancy_weight": 0.7, "reward_weight": 0.7}, r"occupancy_weight \+ reward_weight"),
        ({"reward_weight": 0.5}, "needs trajectories with rewards"),
    ],
)
def test_bad_options_are_named(draw, options, message):
    with pytest.raises(ValueError, match=message):
        SubspaceClustering(**options).fit(draw(30, 30)[0])
