"""Digests of the source files behind loaded code."""

import hashlib
import site
import sys
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any


def package_of(code: Any) -> str:
    """The top-level package or module that defines a class, a function or a partial."""
    return (getattr(getattr(code, "func", code), "__module__", None) or "").partition(".")[0]


def is_library(name: str) -> bool:
    """Whether a loaded top-level module is a package or part of Python, as opposed to a loose file."""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name in sys.stdlib_module_names or Path(file).stem == "__init__"


def loose_modules(names: Iterable[str]) -> list[ModuleType]:
    """The loaded single-file modules in the folders of those in `names`, other than site-packages."""
    files = {name: getattr(module, "__file__", None) for name, module in list(sys.modules.items())}
    folders = {
        name: Path(file).parent
        for name, file in files.items()
        if file and not is_library(name.partition(".")[0])
    }
    wanted = {folders[name] for name in names if name in folders} - set(map(Path, site.getsitepackages()))
    return [
        sys.modules[name]
        for name in folders
        if folders[name] in wanted and sys.modules[name].__name__ == name
    ]


def source_digests(name: str) -> list[str]:
    """A top-level module's digest when first asked for, and now.

    After an edit nobody can tell which of the two is running, since the module may have been reloaded.
    """
    return [first_digest(name), current_digest(name)]


@cache
def first_digest(name: str) -> str:
    """`current_digest` as this process first saw it."""
    return current_digest(name)


def current_digest(name: str) -> str:
    """Of the Python files of a loaded top-level module; the same on every machine that has that source."""
    file = getattr(sys.modules.get(name), "__file__", None)
    if file is None or name in sys.stdlib_module_names:
        return ""
    files = Path(file).parent.rglob("[!.]*.py") if Path(file).stem == "__init__" else [Path(file)]
    digests = sorted(_digest(each, each.stat().st_mtime_ns) for each in files if each.is_file())
    return hashlib.sha256(b"".join(digests)).hexdigest()


def require_same_source(digests: dict[str, str]) -> None:
    """In a worker, refuse to stand in for a caller whose packages have other `digests`."""
    for name, digest in digests.items():
        import_module(name)
        if first_digest(name) != digest:
            raise ValueError(
                f"a worker's copy of {name} differs from this one; install the same and restart it"
            )


@cache
def _digest(file: Path, modified: int) -> bytes:
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).digest()
