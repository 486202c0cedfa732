"""The ids under which Gymnasium knows our envs. Entry points are strings, so nothing loads until `make`."""

from typing import Any

import gymnasium

# Continuing tasks need some limit, or evaluation loops would never end.
_CONTINUING_LIMIT = 1_000

_RICH = "rich.env:RichObs"
_MIXTURE = "mixture.env:Mixture"


def register_envs() -> None:
    """Register every env."""
    _register("RichObsGrid-v0", _RICH, _CONTINUING_LIMIT, model="grid")
    _register("RichObsRiverSwim-v0", _RICH, _CONTINUING_LIMIT, model="river-swim")
    _register("RichObsRandom-v0", _RICH, _CONTINUING_LIMIT, model="random")
    _register("RichObsTrap-v0", _RICH, _CONTINUING_LIMIT, model="trap", ids_per_state=5)
    _register("RichObsGridVector-v0", _RICH, _CONTINUING_LIMIT, model="grid", emission="vector")
    _register("RichObsGridImage-v0", _RICH, _CONTINUING_LIMIT, model="grid", emission="image")
    _register("RichObsLock-v0", _RICH, None, model="lock", emission="hadamard")
    _register("MixtureGrid-v0", _MIXTURE, None, model="grid", horizon=100)
    _register("MixtureRandom-v0", _MIXTURE, None, model="random")
    _register("MixturePermuted-v0", _MIXTURE, None, model="permuted")
    _register("MixtureWind-v0", _MIXTURE, None, model="wind")
    _register("MultiTaskLinearBandit-v0", "bandit.synthetic:MultiTaskLinearBandit", _CONTINUING_LIMIT)
    _register("RatingsBandit-v0", "bandit.ratings:RatingsBandit", _CONTINUING_LIMIT)


def _register(env_id: str, stem: str, time_limit: int | None, **arguments: Any) -> None:
    """Register the classes `<stem>Env` and `<stem>VectorEnv`.

    They check their own input and call order, so `make` adds no wrapper for that, which would slow each step.
    """
    gymnasium.register(
        env_id,
        entry_point=f"latent_gym.envs.{stem}Env",
        vector_entry_point=f"latent_gym.envs.{stem}VectorEnv",
        max_episode_steps=time_limit,
        order_enforce=False,
        disable_env_checker=True,
        kwargs=arguments,
    )
