"""The command line. Each command is the function `command` of one module, which imports heavy ones late."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

import typer

COMMANDS = ("list", "compare", "report", "generate", "cluster")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status. Bad input gets one message and status 2."""
    app = typer.Typer(
        help="Environments and agents for reinforcement learning with a small hidden structure.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in COMMANDS:
        app.command(name)(import_module(f"{__name__}.{name}").command)
    try:
        with _log_shown():
            app(arguments, prog_name="latent-gym")
    except SystemExit as stop:
        return int(stop.code or 0)
    except (ValueError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
    return 2


class _Echo(logging.Handler):
    """Shows each message once, however many workers send it."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._shown:
            self._shown.add(message)
            print(message, file=sys.stderr)  # Looked up now, since a progress bar redirects it.


@contextmanager
def _log_shown() -> Iterator[None]:
    logger, handler = logging.getLogger("latent_gym"), _Echo()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
