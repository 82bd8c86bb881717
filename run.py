"""Sets nsopt up in .venv, then runs the tour (demo) or every test and check (test).

It needs only Python 3.11 or later. Arguments after `test` go to tox, as in `test -e py312`.
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLDEST, NEWEST_IN_TOX = (3, 11), (3, 13)


def python(*arguments: str) -> None:
    """Run the environment's Python, and exit with its status if it fails."""
    status = subprocess.call([str(PYTHON), *arguments], cwd=ROOT)
    if status:
        sys.exit(status)


def install(*requirements: str) -> None:
    if sys.version_info < OLDEST:
        sys.exit(f"nsopt needs Python 3.11 or later, but this is {sys.version.split()[0]}.")
    print(f"Installing into {ENVIRONMENT}, which takes a minute the first time.", flush=True)
    # pip comes last, so an environment without it is one whose creation was cut short.
    if not PYTHON.with_stem("pip").exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    python("-m", "pip", "install", "--quiet", "--no-compile", "--editable", ".", *requirements)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="run examples/tour.py")
    commands.add_parser("test", help="run tox")
    arguments, rest = parser.parse_known_args()
    if arguments.command == "demo":
        install()
        python("examples/tour.py", *rest)
    else:
        install("tox>=4.22")
        # If this Python is newer than those in tox.ini, it may be the only one there is.
        newer = ["--override", "tox.env_list+=py"] if sys.version_info[:2] > NEWEST_IN_TOX else []
        python("-m", "tox", "run-parallel", "--parallel=4", "--parallel-no-spinner", *newer, *rest)


if __name__ == "__main__":
    main()
