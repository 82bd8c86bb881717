"""Writes a table in which text stays text, whether a terminal or a spreadsheet opens it."""

import re
from typing import BinaryIO

import polars as pl

from nsopt.cli.terminal import visible

_FORMULA = re.compile(r"\s*[-+=@]")
_NUMBER = re.compile(r"[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?")
_BATCH = 100_000


def write_csv(columns: dict[str, pl.Series], stream: BinaryIO) -> None:
    """As UTF-8, with every digit of the numbers."""
    header = pl.DataFrame([[_inert(name)] for name in columns])
    body = pl.DataFrame({name: _inert_cells(cells) for name, cells in columns.items()})
    empty = '""' if len(columns) == 1 else ""  # readers would skip a blank line
    for batch in header, *body.iter_slices(_BATCH):
        stream.write(batch.write_csv(include_header=False, null_value=empty).encode())


def _inert_cells(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    return pl.Series([cell and _inert(cell) for cell in cells], dtype=pl.String)


def _inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    text = visible(text)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
