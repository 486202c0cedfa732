"""What an experiment asks of an agent."""

from typing import Any, Protocol, runtime_checkable


class UnsupportedSpaceError(ValueError):
    """Raised by an agent's constructor when it cannot work with the given spaces; the message says why."""


@runtime_checkable
class Agent(Protocol):
    """A learner built as `Agent(observation_space, action_space, *, seed=None, **options)`."""

    def act(self, obs: Any) -> Any:
        """Choose an action, exploring as the agent sees fit."""

    def observe(
        self, obs: Any, action: Any, reward: Any, next_obs: Any, terminated: Any, truncated: Any
    ) -> None:
        """Learn from one step."""
