from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from latent_gym.data.trajectories import Trajectories, as_trajectories


def sequences(data):
    return [data.sequence(n) for n in range(len(data))]


def test_layout():
    data = Trajectories.from_sequences(
        [["b", "a", "b"], ["c"], ["a", "c"]], [["up", "down"], [], ["up"]], [[1, 2], [], [3]], ids="xyz"
    )
    assert data.state_labels == ["a", "b", "c"]
    assert data.states.tolist() == [1, 0, 1, 2, 0, 2]
    assert data.offsets.tolist() == [0, 3, 4, 6]
    assert data.lengths.tolist() == [2, 0, 1]
    assert [data.action_labels[code] for code in data.actions] == ["up", "down", "up"]
    assert data.rewards.tolist() == [1, 2, 3]
    assert (data.states.dtype, data.offsets.dtype, data.actions.dtype) == (np.int32, np.int64, np.int32)
    assert data.sequence(-1) == ["a", "c"]


@pytest.mark.parametrize("values", [[3, 9, 200], [-4, 0, 2**40], [0.5, 1.5, 2.0], ["007", "7", "NA"]])
def test_arrays_and_lists_agree(values):
    array = np.random.default_rng(0).choice(values, (6, 5))
    for form in array, array.tolist(), list(array), iter(array.tolist()), pd.Series(array.tolist()):
        data = as_trajectories(form)
        assert sequences(data) == array.tolist()
        assert data.state_labels == values


def test_any_hashable_is_a_state_and_order_does_not_change_the_codes():
    rows = [[(0, 1), "7", 7], [frozenset([1]), 7]]
    assert sequences(as_trajectories(rows)) == rows
    assert as_trajectories(rows).state_labels == as_trajectories(rows[::-1]).state_labels
    assert as_trajectories({"u": "ab", "v": "b"}).ids == ["u", "v"]
    assert sequences(as_trajectories(np.ma.masked_equal([[1, 2], [3, -1]], -1))) == [[1, 2], [3]]


@pytest.mark.parametrize("picked", [[4, 0, 4, -1], slice(1, 4), np.arange(7) % 2 == 0, []])
def test_take_equals_picking_the_sequences(picked):
    rng = np.random.default_rng(1)
    states = [rng.integers(5, size=size).tolist() for size in (3, 1, 6, 2, 4, 1, 5)]
    rewards = [rng.random(len(each) - 1).tolist() for each in states]
    data = Trajectories.from_sequences(states, rewards, rewards, terminated=np.arange(7) > 3).take(picked)
    chosen = np.arange(7)[picked].tolist()
    assert sequences(data) == [states[n] for n in chosen]
    assert data.rewards.tolist() == [reward for n in chosen for reward in rewards[n]]
    assert [data.action_labels[code] for code in data.actions] == data.rewards.tolist()
    assert list(data.ids) == chosen
    assert data.terminated.tolist() == [n > 3 for n in chosen]


def episode(id, observations, actions):
    return SimpleNamespace(id=id, observations=observations, actions=actions)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([episode("a", [0, 1], [0]), episode("b", [0, 1, 2], [0])], "'b' has 3 states and 1 actions"),
        ([episode(0, np.random.default_rng(0).random((61, 2)), [0] * 60)], "continuous"),
        ([[0], []], "trajectory 1 has no states"),
        ([[0], [1, None]], "trajectory 1 has a missing state"),
        ([[0], [1, pd.NA]], "trajectory 1 has a missing state"),
        (np.array([[0, 1], [1, np.nan]]), "trajectory 1 has a missing state"),
        ([[[0], [1]]], "hashable"),
        ([0, 1, 2], "a sequence of states for each trajectory"),
        ([], "no sequences"),
        (None, "expected trajectories"),
        ("log.csv", "read_trajectories"),
        (pd.DataFrame({"id": [1], "state": [2]}), "read_trajectories"),
    ],
)
def test_bad_input_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        as_trajectories(data)


@pytest.mark.parametrize("reward", [np.nan, np.inf, None])
def test_rewards_must_be_finite(reward):
    with pytest.raises(ValueError, match="trajectory 2 has a reward"):
        Trajectories.from_sequences([[0, 1], [0], [1, 0]], rewards=[[0], [], [reward]])


@pytest.mark.parametrize(
    "fields",
    [{"states": [0, 2]}, {"offsets": [0, 0, 2]}, {"offsets": [0, 3]}, {"actions": [0]}, {"ids": "ab"}],
)
def test_arrays_that_compiled_loops_would_overrun_are_refused(fields):
    with pytest.raises(ValueError, match=next(iter(fields)).replace("offsets", "offsets|states")):
        Trajectories(**{"states": [0, 1], "offsets": [0, 2], "state_labels": "ab"} | fields)
