"""Keeps BLAS to one thread, where more would be slower or would change the rounding."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads scipy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_holders: set[object] = set()
_limit = ExitStack()


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the whole process's, so the first to enter sets it and the last lifts it."""
    holder = object()
    try:
        with _lock:
            if not _holders:
                _limit.enter_context(_controller().limit(limits=1))
            _holders.add(holder)
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            if not _holders:
                _limit.close()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
