import numpy as np
import pytest

from latent_agents import LinTS, LinUCB, MetaETC, ProjectedLinUCB


@pytest.fixture(params=[ProjectedLinUCB, MetaETC, LinUCB, LinTS])
def agent_class(request):
    return request.param


@pytest.fixture
def play():
    def mean_regrets(model, agent, rounds, tasks=None, seed=0, features=1.0, scale=1.0, offset=0.0):
        """Each task's regret when all of `tasks` play at once, with features and rewards in other units."""
        rng, turns = (
            np.random.default_rng(seed),
            np.arange(model.n_tasks) if tasks is None else np.array(tasks),
        )
        regrets = np.zeros(model.n_tasks)
        for _ in range(rounds):
            offers = model.deal(turns, rng)
            obs = {"task": offers.tasks, "arms": offers.arms.astype(float) * features}
            actions = agent.act(obs)
            chosen = np.arange(len(turns)), actions
            agent.observe(obs, actions, offers.rewards[chosen] * scale + offset)
            np.add.at(regrets, offers.tasks, offers.regrets[chosen])
        return regrets[turns]

    return mean_regrets
