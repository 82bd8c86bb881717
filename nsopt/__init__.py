"""Nonsmooth optimization: bundle methods, subdifferentials and robust estimation.

Names load on first use, so that `import nsopt` costs next to nothing. `__init__.pyi` lists
them, for type checkers and for the loader below alike.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

_HOME_OF = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom) and statement.module
    for alias in statement.names
}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name in ("sets", "testing"):
        return import_module(f"nsopt.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'nsopt' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOME_OF[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
