"""The bandit that replays a ratings table, in its single and its vector form."""

from typing import Any

import numpy as np

from latent_gym.data.streams import random_stream
from latent_gym.data.tables import TableSource
from latent_gym.envs.bandit.ratings_table import Ratings, read_ratings
from latent_gym.envs.bandit.replay import Replay
from latent_gym.envs.bandit.stepping import BanditEnv, BanditVectorEnv
from latent_gym.envs.problem import split_options
from latent_gym.mdp.checks import whole_number


class RatingsBanditEnv(BanditEnv):
    """Recommends items to the users in your own table of ratings, one user a step.

    The users who rated most are the tasks. The items' features come from other users alone.

    ## Action Space
    `Discrete(n_arms)`: a row of the arms on offer. Any other action raises `ValueError`.

    ## Observation Space
    `{"task": Discrete(n_tasks), "arms": Box(n_arms, dimension)}`. The arms are random items that the user
    really rated and has not yet been served.

    ## Rewards
    The real rating, standardised by the mean and deviation among the users who supply the features.

    ## Starting State
    Task 0 with nothing served. In mid-episode, a reset without a seed carries on where the replay stands.

    ## Episode End
    Terminates after `n_tasks * rounds` steps. A further episode replays the same ratings, so measure an agent
    on its first; `compare` refuses more steps than that, the env's `step_limit`. `gym.make` also truncates
    after 1,000 steps unless `max_episode_steps=-1`.

    ## Information
    `regret`: the best reward on offer less the chosen one; 0.0 after a reset.

    ## Arguments
    - `ratings`: a file's path or a DataFrame. Without it, the env replays a small made-up table.
    - `user`, `item`, `rating`: the columns of a long table, if their names are unusual.
    - `wide`: whether each row is a user and each column an item. By default the column names decide.
    - `missing`: a number that stands for "not rated", besides blank cells.
    - `repeats`: "refuse", "mean" or "last", for a user's differing ratings of one item.
    - `header`, `decimal`, `encoding`: as for `read_trajectories`.
    - `n_tasks` (500), `n_arms` (20), `rounds` (30), `dimension` (30). The defaults shrink for a small table.
    - `model_seed`: picks among users with equally many ratings. The reset seed drives the offers.
    - `render_mode`: "rgb_array" or "ansi"; both show the arms' true worth.
    """

    def __init__(
        self,
        ratings: TableSource | None = None,
        *,
        model_seed: int = 0,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        self.model = _replay(ratings, model_seed, arguments)
        self.step_limit = self.model.n_turns
        super().__init__(self.model, render_mode)


class RatingsBanditVectorEnv(BanditVectorEnv):
    """One replay, `num_envs` users at a time. The copies share it, so that no rating is served twice."""

    def __init__(
        self,
        num_envs: int = 1,
        ratings: TableSource | None = None,
        *,
        model_seed: int = 0,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        self.model = _replay(ratings, model_seed, arguments)
        num_envs = whole_number("num_envs, one user each,", num_envs, high=self.model.n_tasks)
        super().__init__(self.model, num_envs, num_envs, max_episode_steps, render_mode)


def _replay(source: TableSource | None, model_seed: int, arguments: dict[str, Any]) -> Replay:
    reading, sizes = split_options(arguments, read_ratings, Replay, also=["ratings"])
    if source is None and reading:
        raise ValueError(f"{', '.join(reading)} describes a table, but ratings= gives none")
    ratings = _made_up_ratings(model_seed) if source is None else read_ratings(source, **reading)
    return Replay(ratings, model_seed, **sizes)


def _made_up_ratings(model_seed: int, n_users: int = 400, n_items: int = 80) -> Ratings:
    """One to five stars, from the items' quality and three tastes, with a fifth of the ratings left out."""
    rng = random_stream(model_seed, "ratings")
    liking = rng.normal(size=(n_users, 3)) @ rng.normal(size=(3, n_items)) + rng.normal(size=n_items)
    stars = np.clip(np.round(3 + (liking + rng.normal(size=liking.shape)) / 2), 1, 5)
    users, items = np.nonzero(rng.random(stars.shape) < 0.8)
    labels = ([str(label) for label in range(count)] for count in stars.shape)
    return Ratings(users, items, stars[users, items], *labels)
