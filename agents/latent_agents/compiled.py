"""The decorator for every compiled loop.

numba's cache does not notice when a callee in another file changes, so a kernel calls only kernels of its
own file. numba checks no bounds, so callers validate first.
"""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function` on first use, and keep the machine code on disk for later processes."""
    compile_lazily = partial(numba.njit, function, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        return cast(Function, compile_lazily(cache=True))
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return cast(Function, compile_lazily())


def vectorised_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they use SIMD."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"})


def lean_kernel(function: Function) -> Function:
    """A kernel that makes no array. It counts no references and is inlined, so calls to it cost nothing."""
    return kernel(function, _nrt=False, forceinline=True)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Logs, once a process, that the wait is the compiler's. The command line shows this log."""

    given = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.given = True
            logging.getLogger("latent_gym").info("Compiling inner loops; this happens once for each install.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
