"""What the single and the vector form of an env share, and how keyword arguments become it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from latent_gym.envs.drawing import Layout
from latent_gym.envs.emissions.base import Emission
from latent_gym.mdp import FiniteMDP
from latent_gym.mdp.checks import Floats

MAX_OUTCOMES = 20_000_000

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Problem:
    """A hidden model, how it shows itself, and what each action loses.

    Attributes:
        gaps: [horizon, S, A], the regret of each action at each step; [1, S, A] if there is no horizon.
        horizon: the step at which the env truncates an episode by itself.
    """

    dynamics: FiniteMDP
    emission: Emission
    gaps: Floats
    layout: Layout
    horizon: int | None = None

    @property
    def continuing(self) -> bool:
        """Whether episodes never end by themselves."""
        return self.horizon is None and not self.dynamics.terminal.any()

    def draw(self, state: int, render_mode: str | None) -> Any:
        """The frame for a state of `dynamics`. A mixture's components all share one layout."""
        return self.layout.draw(state % self.layout.n_states, render_mode)


def chosen(argument: str, name: Any, choices: Mapping[str, Choice]) -> Choice:
    """The entry of `choices` that an env's `argument` names."""
    if not isinstance(name, str) or name not in choices:
        raise ValueError(f"{argument} must be one of {', '.join(choices)}, got {name!r}")
    return choices[name]


def split_options(
    options: Mapping[str, Any], *builders: Callable[..., Any], also: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """For each builder, the options that it takes: its parameters that have defaults.

    `also` names the env's other arguments, for the message about an unknown one.
    """
    taken = [
        [
            name
            for name, each in inspect.signature(builder).parameters.items()
            if each.default is not each.empty
        ]
        for builder in builders
    ]
    known = [name for names in taken for name in names]
    for name in options:
        if name not in known:
            raise ValueError(
                f"unknown argument {name!r}; this env takes {', '.join([*known, *also, 'model_seed'])}"
            )
    return [{name: options[name] for name in names if name in options} for names in taken]
