"""Carrying out runs, here or on a pool, and reporting on each as it goes."""

import logging
import pickle
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import cloudpickle
from joblib import Parallel, delayed

from latent_gym.experiment.loop import Measurement, Run, measure, modules_of
from latent_gym.experiment.pools import Pool
from latent_gym.experiment.sources import loose_modules

_SECONDS_BETWEEN_REPORTS = 0.5


@dataclass(frozen=True)
class Failure:
    """Why a run ended early: a traceback, or one sentence."""

    text: str


# A run's key, and the steps it has taken, its outcome or something it logged.
Report = Callable[[str, int | Measurement | Failure | logging.LogRecord], None]


def execute(runs: Mapping[str, Run], report: Report, pool: Pool | None) -> None:
    """Report one `Measurement` or `Failure` for each run. With a pool, reports come from another thread."""
    if pool is None:
        for key in runs:
            report(key, _attempt(key, partial(runs.__getitem__, key), report))
        return
    parcels = _packed(runs)
    started: set[str] = set()

    def track(key: str, event: int | Measurement | Failure | logging.LogRecord) -> None:
        if key in parcels:  # Dask repeats a run if its worker dies just after reporting.
            started.add(key)
            report(key, event)
            if isinstance(event, Measurement | Failure):
                del parcels[key]

    while parcels:
        _run_on(pool, dict(parcels), track)
        # What is left lost its worker. That may be another run's fault, so each gets a try on its own.
        for key in [key for key in parcels if key in started] or [*parcels][:1]:
            if key in parcels:
                _run_on(pool, {key: parcels[key]}, track)
                track(key, Failure("the worker process died; it may have run out of memory"))


def _attempt(key: str, load: Callable[[], Run], report: Report) -> Measurement | Failure:
    last_report = time.monotonic()

    def on_checkpoint(step: int) -> None:
        nonlocal last_report
        if time.monotonic() - last_report > _SECONDS_BETWEEN_REPORTS:
            last_report = time.monotonic()
            report(key, step)

    report(key, 0)
    try:
        return measure(load(), on_checkpoint)
    except (Exception, SystemExit):  # Whatever an agent does, the other runs go on.
        return Failure(traceback.format_exc())


def _run_on(pool: Pool, parcels: Mapping[str, bytes], report: Report) -> None:
    """Run the parcels on the pool. A worker's death may leave some without an outcome."""

    def start(task: bytes) -> None:
        """Travels whole. A Dask worker shuts down if a task itself names a module that it lacks."""
        pickle.loads(task)()

    tasks = (partial(_work, key, parcel, pool.check, pool.send) for key, parcel in parcels.items())
    with ThreadPoolExecutor(1) as thread:
        listening = thread.submit(_listen, pool, report)
        try:
            with suppress(BrokenProcessPool):
                Parallel(batch_size=1, pre_dispatch=pool.pre_dispatch)(
                    delayed(start)(cloudpickle.dumps(task)) for task in tasks
                )
        except ImportError as error:
            raise ValueError(f"each worker needs latent-gym installed: {error}") from error
        finally:
            if not listening.done():
                pool.send(b"")
    listening.result()


def _listen(pool: Pool, report: Report) -> None:
    """Pass messages on until an empty one comes. Workers wait on the line, so an error must not end this."""
    errors = []
    for message in iter(pool.receive, b""):
        try:
            report(*pickle.loads(message))
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _work(key: str, parcel: bytes, check: Callable[[], None], send: Callable[[bytes], None]) -> None:
    def report(*message: object) -> None:
        send(pickle.dumps(message))

    def load() -> Run:
        check()
        run: Run = pickle.loads(parcel)
        return run

    with _log_sent(lambda record: report(key, record)):
        report(key, _attempt(key, load, report))


@contextmanager
def _log_sent(send: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    class Sender(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send(logging.makeLogRecord({"levelno": record.levelno, "msg": record.getMessage()}))

    logger, handler = logging.getLogger("latent_gym"), Sender()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _packed(runs: Mapping[str, Run]) -> dict[str, bytes]:
    """The user's loose modules travel whole, since other machines lack them."""
    with ExitStack() as stack:
        for module in loose_modules(modules_of(runs.values())):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return {key: cloudpickle.dumps(run) for key, run in runs.items()}
        except (pickle.PicklingError, TypeError) as error:
            raise ValueError(
                f"this study cannot be sent to other processes; use one job ({error})"
            ) from error
