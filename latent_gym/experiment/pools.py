"""Worker pools, each with a line on which workers send messages while they run.

The line carries progress, log messages and results. joblib's own way back would drop finished results when
a worker dies.
"""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Client, Listener
from pathlib import Path
from typing import Any

from joblib import parallel_config

from latent_gym.experiment.sources import current_digest, is_library, require_same_source


@dataclass(frozen=True)
class Pool:
    """While a pool is open, `joblib.Parallel` runs on it.

    Attributes:
        send: sends bytes from any process to `receive`, and can be pickled.
        pre_dispatch: how many runs joblib submits ahead.
        check: called in a worker before each run, which fails if this raises.
    """

    send: Callable[[bytes], None]
    receive: Callable[[], bytes]
    pre_dispatch: str
    check: Callable[[], None] = lambda: None


@contextmanager
def local_pool(jobs: int, modules: Iterable[str]) -> Iterator[Pool]:
    """Processes on this machine, which report over a private socket. They run the code in `modules`."""
    key = os.urandom(32)
    # joblib reuses its workers until these change: the folder, the import path or the code.
    origin = (Path.cwd(), list(sys.path), {name: current_digest(name) for name in modules})
    config = parallel_config("loky", n_jobs=jobs, inner_max_num_threads=1, initializer=id, initargs=(origin,))
    with config, Listener(backlog=jobs + 1, authkey=key) as listener:
        send, receive = partial(_send_locally, listener.address, key), partial(_receive_locally, listener)
        yield Pool(send, receive, "n_jobs")  # With a backlog, loky's manager thread crashes on Ctrl-C.


@contextmanager
def cluster_pool(address: str, modules: Iterable[str]) -> Iterator[Pool]:
    """The workers of a Dask scheduler, which report through a queue on that scheduler.

    They must have the same source for those of `modules` that are packages.
    """
    try:
        import distributed
    except ImportError as error:
        raise ValueError(
            "a scheduler needs Dask: in latent-gym's folder, run pip install '.[dask]'"
        ) from error
    dask: Any = distributed
    with ExitStack() as stack:
        try:
            dask.comm.get_address_host_port(address)  # A client with a malformed address fails to close.
            client = stack.enter_context(dask.Client(address, set_as_default=False, timeout=10))
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        if not client.nthreads():
            logging.getLogger("latent_gym").info("Waiting for a worker to join %s.", address)
        queue = stack.enter_context(closing(dask.Queue(client=client)))
        stack.enter_context(parallel_config(_dask_backend(client)))
        stack.enter_context(client.as_current())

        def send(message: bytes, name: str = queue.name) -> None:
            with closing(dask.Queue(name, client=dask.get_client())) as line:
                line.put(message)

        digests = {name: current_digest(name) for name in modules if is_library(name)}
        yield Pool(send, queue.get, "all", partial(require_same_source, digests))


def _dask_backend(client: Any) -> Any:
    from joblib._dask import DaskDistributedBackend

    class Backend(DaskDistributedBackend):  # type: ignore[misc]
        def effective_n_jobs(self, n_jobs: int) -> int:
            return 2  # If told 1, joblib runs everything here. All runs are submitted at once in any case.

        def submit(self, func: Any, callback: Callable[[list[None]], object]) -> Any:
            """joblib would wait for ever for a task that Dask gave up because its workers kept dying."""
            future = super().submit(func, callback)
            future.add_done_callback(lambda done: done.exception() and callback([None]))
            return future

    return Backend(client=client)


def _send_locally(address: Any, key: bytes, message: bytes) -> None:
    with Client(address, authkey=key) as connection:
        connection.send_bytes(message)


def _receive_locally(listener: Listener) -> bytes:
    while True:
        # The sender may die while it connects, or in the middle of its message.
        with suppress(EOFError, ConnectionError), listener.accept() as connection, suppress(OSError):
            return connection.recv_bytes()
