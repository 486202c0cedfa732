import itertools

import numpy as np
import pytest

from latent_gym.data.trajectories import Trajectories
from latent_gym.mdp import MixtureMDP, bayes_labels, log_joint


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    return {
        "transitions": rng.dirichlet(np.ones(4), (3, 4, 2)),
        "rewards": rng.random((3, 4, 2)),
        "start": rng.dirichlet(np.ones(4), 3),
        "weights": np.array([0.2, 0.3, 0.5]),
        "policies": rng.dirichlet(np.ones(2), (3, 4)),
    }


def test_log_joint_is_the_product_of_every_factor(arrays):
    model = MixtureMDP.from_arrays(**arrays, bernoulli=True)
    data = Trajectories.from_sequences([[3, 1, 3], [2]], [[1, 0], []], [[1, 0], []])
    transitions, rewards, start, weights, policies = arrays.values()
    first = weights * start[:, 3] * policies[:, 3, 1] * transitions[:, 3, 1, 1] * rewards[:, 3, 1]
    first *= policies[:, 1, 0] * transitions[:, 1, 0, 3] * (1 - rewards[:, 1, 0])
    assert np.exp(log_joint(model, data)) == pytest.approx(np.array([first, weights * start[:, 2]]))


def test_probabilities_of_all_state_sequences_sum_to_the_weights(arrays):
    sequences = list(itertools.product("0123", repeat=3))
    joint = np.exp(log_joint(MixtureMDP.from_arrays(**arrays, bernoulli=True), sequences))
    assert joint.sum(0) == pytest.approx(arrays["weights"])


def test_an_impossible_step_rules_a_component_out():
    model = MixtureMDP.from_arrays([np.eye(2), np.full((2, 2), 0.5)])
    assert log_joint(model, [[0, 1]]).tolist() == [[-np.inf, pytest.approx(np.log(1 / 8))]]
    assert bayes_labels(model, [[0, 0, 0], [0, 0, 1]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="state '6'"):
        bayes_labels(model, [[0, 6]])


@pytest.mark.parametrize("name", ["transitions", "start", "weights", "policies"])
def test_rows_that_do_not_sum_to_one_are_named(arrays, name):
    with pytest.raises(ValueError, match=f"{name}.* must sum to 1"):
        MixtureMDP.from_arrays(**{**arrays, name: arrays[name] * 0.9})
