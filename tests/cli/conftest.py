import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from nsopt.cli import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, after writing the given files there."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, files=None, stdin=b""):
        for name, data in (files or {}).items():
            Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ending:
            main([*line.split(), *more])
        return Outcome(ending.value.code, *capsys.readouterr())

    return run
