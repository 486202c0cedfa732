"""Stable-Baselines3's own algorithm, with its defaults (needs the extra `sb3`).

PPO, DQN and A2C are the library's classes, unchanged. All load on first use, so that a missing library gets a
message that says how to install it.
"""

from importlib import import_module
from typing import Any

_LIBRARIES = {
    "A2C": "stable_baselines3",
    "DQN": "stable_baselines3",
    "PPO": "stable_baselines3",
    "RecurrentPPO": "latent_agents.recurrent_ppo",
}


def __getattr__(name: str) -> Any:
    if name not in _LIBRARIES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(_LIBRARIES[name]), name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{name} needs Stable-Baselines3 ({error}). In latent-gym's folder, run: pip install '.[sb3]'"
        ) from error
