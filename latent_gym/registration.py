"""The ids under which Gymnasium knows our envs. Entry points are strings, so nothing loads until `make`."""


def register_envs() -> None:
    """Register every env."""
