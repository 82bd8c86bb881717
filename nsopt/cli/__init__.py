"""The command line: a thin layer on the public API, with one module for each command.

So that `--help` answers at once, these modules import numpy and polars only when they run.
"""

import io
import sys
import warnings

import typer

from nsopt.cli import fit, median, plugins, predict, solve, terminal

app = typer.Typer(
    help="Nonsmooth optimization, spatial medians and robust regression.",
    epilog="Exit codes: 0 success, 2 bad input, 3 no convergence.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in plugins.plugins, solve.solve, median.median, fit.fit, predict.predict:
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: terminal.note(f"Warning: {message}")
        try:
            app(arguments, prog_name="nsopt")
        except (ImportError, OSError, TypeError, ValueError) as error:
            is_about_file = isinstance(error, OSError) and error.filename
            cause = f"{error.filename}: {error.strerror}" if is_about_file else error  # type: ignore[union-attr]
            terminal.note(f"Error: {cause}")
            sys.exit(terminal.BAD_INPUT)
