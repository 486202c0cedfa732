"""The results folder: a file for each finished run, and a manifest that lists the study's runs."""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from latent_gym.data.archive import ArchiveError, load_archive, save_archive
from latent_gym.data.files import replacing
from latent_gym.experiment.loop import Measurement

RUN_FORMAT = 1
MANIFEST_FORMAT = 1
MANIFEST_NAME = "study.json"
_HISTORY = "history"

_log = logging.getLogger("latent_gym")


@dataclass(frozen=True)
class Slot:
    """A run's place in a study. Its `key` digests all that decides its outcome, and names its file.

    `agent_values` and `env_values` hold the swept arguments only. Steps and sums are shown divided by `unit`.
    """

    key: str
    label: str
    agent_values: dict[str, Any]
    env_values: dict[str, Any]
    seed: int
    unit: int

    @property
    def agent(self) -> str:
        """The agent's name in tables and plots."""
        return with_values(self.label, self.agent_values)

    @property
    def setting(self) -> str:
        """The env's swept arguments as text."""
        return assignments(self.env_values)


@dataclass
class Manifest:
    """What a report needs besides the measurements. `failures` has the error text by run key."""

    env: str
    steps: int
    per: str | None
    command: str
    slots: list[Slot]
    failures: dict[str, str] = field(default_factory=dict)


def assignments(values: Mapping[str, Any]) -> str:
    """`name=value, name=value`."""
    return ", ".join(f"{name}={value}" for name, value in values.items())


def with_values(name: str, values: Mapping[str, Any]) -> str:
    """`name`, followed by any `values` in brackets."""
    return f"{name} ({assignments(values)})" if values else name


def refuse_foreign_files(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder in which a first study would overwrite one of `names`, or a manifest's namesake."""
    taken = [name for name in (MANIFEST_NAME, *names) if (folder / name).exists()]
    if taken and not (folder / _HISTORY).is_dir():
        raise ValueError(f"{folder} holds a {taken[0]} that `compare` did not write; choose another folder")


def save_run(folder: Path, key: str, settings: Mapping[str, Any], measurement: Measurement) -> None:
    """Store one finished run, atomically."""
    save_archive(_run_path(folder, key), "Run", RUN_FORMAT, {"settings": settings, **asdict(measurement)})


def load_runs(folder: Path, slots: Iterable[Slot]) -> dict[str, Measurement]:
    """The stored runs among `slots`, by key. A damaged file counts as a run not done."""
    stored = {}
    for slot in slots:
        try:
            content = load_archive(_run_path(folder, slot.key), "Run", RUN_FORMAT)
        except FileNotFoundError:
            continue
        except ArchiveError as error:
            _log.warning("%s; this run counts as not done.", error)
            continue
        del content["settings"]
        stored[slot.key] = Measurement(**content)
    return stored


def announce_replacement(folder: Path, manifest: Manifest) -> None:
    """If `manifest` leaves out runs of the folder's current study, log why and where that study stays."""
    try:
        earlier = load_manifest(folder / MANIFEST_NAME)
    except (FileNotFoundError, ValueError):
        return
    if {slot.key for slot in earlier.slots} - {slot.key for slot in manifest.slots}:
        cause = "Code or data behind the runs" if earlier.command == manifest.command else "The study"
        _log.info("%s has changed. The earlier study is kept as %s.", cause, _history_path(folder, earlier))


def save_manifest(folder: Path, manifest: Manifest) -> None:
    """Make this the folder's current study, and keep it under `history/` for when it no longer is."""
    content = {"format_version": MANIFEST_FORMAT, **asdict(manifest)}
    for path in (_history_path(folder, manifest), folder / MANIFEST_NAME):
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(content, indent=1), encoding="utf-8")


def locate(path: Path) -> tuple[Path, Path]:
    """A results folder and a manifest in it, from the path of either."""
    file = path if path.is_file() else path / MANIFEST_NAME
    if not file.is_file():
        raise ValueError(f"{path} is not a folder that `latent-gym compare` wrote: it has no {MANIFEST_NAME}")
    return file.parent if file.name == MANIFEST_NAME else file.resolve().parent.parent, file


def load_manifest(file: Path) -> Manifest:
    """Read what `save_manifest` wrote."""
    try:
        content = json.loads(file.read_bytes())
        version = content.pop("format_version")
        if version == MANIFEST_FORMAT:
            return Manifest(**{**content, "slots": [Slot(**slot) for slot in content["slots"]]})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{file} is damaged or was not written by latent-gym ({error})") from error
    raise ValueError(
        f"{file} has format version {version} and this release reads {MANIFEST_FORMAT}; upgrade latent-gym"
    )


def _history_path(folder: Path, manifest: Manifest) -> Path:
    digest = hashlib.sha256(repr(manifest.slots).encode()).hexdigest()[:12]
    return folder / _HISTORY / f"{digest}.json"


def _run_path(folder: Path, key: str) -> Path:
    return folder / "runs" / f"{key}.npz"
