"""Making a run independent of the process it happens in, and leaving that process as it was."""

import os
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

# Global generators and CPU clocks belong to the process, and a Dask worker may have several threads.
_ONE_RUN_AT_A_TIME = threading.RLock()


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Inside, the global generators start from `seed` and numerical libraries use one thread."""
    with _ONE_RUN_AT_A_TIME, _torch_isolated(seed), _one_thread(), _seeded_globals(seed):
        yield


@contextmanager
def _seeded_globals(seed: int) -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


@contextmanager
def _torch_isolated(seed: int) -> Iterator[None]:
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(1)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.set_rng_state(state)


@contextmanager
def _one_thread() -> Iterator[None]:
    threads = {pool.filepath: pool.num_threads for pool in _pools(len(sys.modules))}
    variables = {name: os.environ[name] for name in _THREAD_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))  # For libraries that load during the run.
    for pool in _pools(len(sys.modules)):
        pool.set_num_threads(1)
    try:
        yield
    finally:
        for name in _THREAD_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(variables)
        for pool in _pools(len(sys.modules)):
            pool.set_num_threads(threads.get(pool.filepath, max(threads.values(), default=1)))


@lru_cache(maxsize=1)
def _pools(modules_loaded: int) -> list[Any]:
    """The search is slow, and finds something new only after an import."""
    return list(ThreadpoolController().lib_controllers)
