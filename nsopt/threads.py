"""Keeps BLAS to one thread, where more would be slower or would change the rounding."""

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401  (loads scipy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _controller().limit(limits=1)
    return limit


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
