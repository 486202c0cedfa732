"""Speed of the experiment loop, stored runs, reports and the command line."""

import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np

import latent_gym
from harness import Job, SpeedCase
from latent_agents import RandomAgent
from latent_gym.experiment.report import write_report
from latent_gym.experiment.results import Results

ENV = "RichObsRiverSwim-v0"
SHORT_RUN = 1000
SCRATCH = tempfile.TemporaryDirectory()


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=SCRATCH.name))


def plain_loop(steps: int, seed: int = 0) -> list[float]:
    """The loop that a user would write, keeping the regret of each step."""
    env = gym.make(ENV, max_episode_steps=-1, model_seed=seed)
    agent = RandomAgent(env.observation_space, env.action_space, seed=seed)
    obs, _ = env.reset(seed=seed)
    regrets = []
    for _ in range(steps):
        action = agent.act(obs)
        next_obs, reward, terminated, truncated, info = env.step(action)
        agent.observe(obs, action, reward, next_obs, terminated, truncated)
        regrets.append(info["regret"])
        obs = env.reset()[0] if terminated or truncated else next_obs
    return regrets


def one_run(agent: str):
    return lambda steps: lambda: latent_gym.compare(ENV, agent, steps=steps, seeds=1)


def plain_dqn(steps: int) -> Job:
    from stable_baselines3 import DQN

    return lambda: DQN("MlpPolicy", gym.make(ENV, max_episode_steps=-1), seed=0).learn(steps)


def study(runs: int, folder: Path | None = None) -> Job:
    out = folder or new_folder()
    return lambda: latent_gym.compare(ENV, "random", steps=SHORT_RUN, seeds=runs, out=out)


def plain_study(runs: int) -> Job:
    folder = new_folder()
    return lambda: [np.save(folder / str(seed), plain_loop(SHORT_RUN, seed)) for seed in range(runs)]


def finished(runs: int) -> Path:
    folder = Path(SCRATCH.name, f"finished-{runs}")
    if not folder.exists():
        study(runs, folder)()
    return folder


def rebuild(runs: int) -> Job:
    folder = finished(runs)
    return lambda: write_report(Results.load(folder), folder)


def python(*words: str, times: int = 1) -> Job:
    return lambda: [
        subprocess.run([sys.executable, *words], check=True, capture_output=True) for _ in range(times)
    ]


def command_line(steps: int) -> Job:
    options = f"--agents random --steps {steps} --seeds 5 --out".split()
    return python("-m", "latent_gym", "compare", ENV, *options, str(new_folder()))


def random_actions(batch: int):
    def make(count: int) -> Job:
        agent = RandomAgent(gym.spaces.Discrete(9), gym.spaces.Discrete(4), seed=0)
        obs = np.zeros(batch, int) if batch > 1 else 0
        return lambda: [agent.act(obs) for _ in range(count // batch)]

    return make


def sampled_actions(batch: int):
    space = gym.spaces.MultiDiscrete([4] * batch) if batch > 1 else gym.spaces.Discrete(4)
    return lambda count: lambda: [space.sample() for _ in range(count // batch)]


STEPS, RUNS = (10**4, 10**5, 10**6), (5, 50, 500)
AGAIN = {"running it again": study}

CASES = [
    SpeedCase(
        "compare, one run",
        "steps",
        STEPS,
        one_run("random"),
        {"a plain loop": lambda n: lambda: plain_loop(n)},
        growth=11,
    ),
    SpeedCase("compare, DQN", "steps", (200, 500, 5000), one_run("dqn"), {"DQN.learn": plain_dqn}),
    SpeedCase(
        "compare, stored with report",
        "runs",
        RUNS,
        study,
        {"a plain loop and np.save": plain_study},
        growth=11,
    ),
    SpeedCase(
        "compare, all resumed",
        "runs",
        RUNS,
        lambda n: study(n, finished(n)),
        AGAIN,
        growth=11,
        peer_size_limit=50,
    ),
    SpeedCase("Results.load and report", "runs", RUNS, rebuild, {}, growth=11),
    SpeedCase(
        "latent-gym compare, 5 seeds",
        "steps",
        (10**3, 10**4, 10**5),
        command_line,
        {
            "compare in Python": lambda n: (
                lambda: latent_gym.compare(ENV, "random", steps=n, seeds=5, out=new_folder())
            )
        },
    ),
    SpeedCase(
        "latent-gym list",
        "calls",
        (1, 2, 20),
        lambda n: python("-m", "latent_gym", "list", times=n),
        {"import gymnasium": lambda n: python("-c", "import gymnasium", times=n)},
        peer_size_limit=1,
    ),
    SpeedCase(
        "check_agent",
        "steps",
        (100, 1000, 10_000),
        lambda n: lambda: latent_gym.check_agent("random", ENV, steps=n),
        {},
        growth=11,
    ),
    SpeedCase(
        "RandomAgent.act",
        "actions",
        STEPS,
        random_actions(1),
        {"Space.sample": sampled_actions(1)},
        peer_size_limit=10**5,
    ),
    SpeedCase(
        "RandomAgent.act, batches of 100",
        "actions",
        STEPS,
        random_actions(100),
        {"Space.sample": sampled_actions(100)},
    ),
]
