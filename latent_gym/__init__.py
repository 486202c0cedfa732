"""Gymnasium environments with a small hidden structure, and the means to measure agents on them.

Importing this package registers the envs. Public names load on first use; `__init__.pyi` lists them.
"""

import lazy_loader

from latent_gym.registration import register_envs

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_envs()
