"""The one decorator that compiles nsopt's loops with numba."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
_DEFAULTS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@overload
def jit(function: Function, /, **options: Any) -> Function: ...
@overload
def jit(**options: Any) -> Callable[[Function], Function]: ...
def jit(function: Any = None, /, **options: Any) -> Any:
    """`numba.njit`, as `@jit` or `@jit(fastmath=...)`, with a cache wherever one can be written.

    The compiled function releases the GIL, and divides by zero as numpy does.
    """

    def decorate(plain: Function) -> Function:
        compiled: Any = numba.njit(**_DEFAULTS | options)(plain)
        # numba raises RuntimeError if no folder is writable, as in a read-only installation,
        # and returns the plain function under NUMBA_DISABLE_JIT.
        if compiled is not plain:
            with suppress(RuntimeError):
                compiled.enable_caching()
                # numba watches only the function's own file, though it caches the callees too.
                folder = Path(inspect.getfile(plain)).parent
                compiled._cache._cache_file._source_stamp = _fingerprint(folder)
        return cast(Function, compiled)

    return decorate if function is None else decorate(function)


@cache
def _fingerprint(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py"))))).digest()
