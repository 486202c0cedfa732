import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from scipy import stats

from latent_agents import RandomAgent
from latent_gym import check_agent

SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.Box(-1, 1, (5, 2)),
    spaces.MultiDiscrete([2, 3]),
    spaces.Dict(task=spaces.Discrete(2), arms=spaces.Box(-1, 1, (5, 3))),
    spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(3)]),
]


def test_discrete_actions_are_uniform():
    agent = RandomAgent(spaces.Discrete(1), spaces.Discrete(3, start=-1), seed=0)
    actions, counts = np.unique([agent.act(0) for _ in range(6000)], return_counts=True)
    assert actions.tolist() == [-1, 0, 1]
    assert stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize("space", SPACES, ids=lambda space: type(space).__name__)
def test_any_space_works_singly_and_in_batches(space):
    agent, batches = RandomAgent(space, space, seed=0), batch_space(space, 5)
    assert agent.act(space.sample()) in space
    assert agent.act(batches.sample()) in batches


def test_it_passes_the_checks_with_continuous_actions():
    assert len(check_agent(RandomAgent, "Pendulum-v1", steps=60)) == 5


@pytest.mark.parametrize(("obs", "action", "next_obs"), [(3, 0, 0), (0, 2, 0), (0, 0, -1), (0.5, 0, 0)])
def test_ids_and_actions_outside_their_space_are_refused(obs, action, next_obs):
    agent = RandomAgent(spaces.Discrete(3), spaces.Discrete(2))
    with pytest.raises(ValueError, match="is not in Discrete"):
        agent.observe(obs, action, 0.0, next_obs, False, False)
