"""Compiled functions are cached where they can be, and never from stale source."""

import errno
import importlib
import subprocess
import sys
from ctypes import CFUNCTYPE
from pathlib import Path

import pytest
from numba.core import caching

import nsopt.jit

CALLEE = "from nsopt.jit import jit\n@jit\ndef callee(): return {}\n"
CALLER = (
    "from nsopt.jit import jit\nfrom callee import callee\n@jit\ndef caller(): return callee()\n"
)


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports afresh, as a new process would, a caller whose callee returns the given value."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "caller.py").write_text(CALLER)

    def load(value):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        nsopt.jit._fingerprint.cache_clear()
        for name in "caller", "callee":
            sys.modules.pop(name, None)
        return importlib.import_module("caller").caller

    return load


def test_the_cache_serves_until_a_sibling_file_changes(load):
    assert load(1)() == 1
    again = load(1)
    assert again() == 1
    assert again.stats.cache_hits
    assert load(2)() == 2


def test_it_compiles_where_nothing_can_be_written(load, monkeypatch):
    def refuse(locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    caller = load(3)
    assert caller() == 3
    assert caller.stats.cache_path is None


def test_a_full_disk_neither_fails_the_call_nor_revives_old_code(load, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert load(1)() == 1
    with monkeypatch.context() as disk:
        disk.setattr(caching.IndexDataCacheFile, "_save_data", refuse)
        assert load(2)() == 2
    assert load(2)() == 2


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_rebuilt(load, suffix):
    caller = load(1)
    caller()
    for file in Path(caller.stats.cache_path).glob(f"*.{suffix}"):
        file.write_bytes(file.read_bytes()[:40])
    assert load(1)() == 1
    again = load(1)
    assert again() == 1
    assert again.stats.cache_hits


def test_a_new_process_runs_cached_code_without_loading_the_compiler(load, tmp_path):
    assert load("len([1, 2])")() == 2
    script = "import sys, caller; print(caller.caller(), 'numba.np.linalg' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == ["2", "False"]


def test_ctrl_c_in_a_callback_of_llvm_is_not_lost(load, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(caching.Cache, "save_overload", lambda *_: CFUNCTYPE(None)(interrupt)())
    with pytest.raises(KeyboardInterrupt):
        load(1)()
