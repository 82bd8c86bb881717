"""Writes a table in which text stays text, whether a terminal or a spreadsheet opens it."""

from typing import BinaryIO

import polars as pl

from nsopt.cli.terminal import CONTROLS, visible

_FORMULA = r"^\s*[-+=@]"
_NUMBER = r"^[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?$"
_BATCH = 100_000


def write_csv(columns: dict[str, pl.Series], stream: BinaryIO, semicolons: bool) -> None:
    """As UTF-8, with every digit of the numbers. Decimal commas go with semicolons."""
    header = pl.DataFrame([[name] for name in _inert(pl.Series(list(columns)))])
    body = pl.DataFrame({name: _inert(cells) for name, cells in columns.items()})
    for batch in header, *body.iter_slices(_BATCH):
        text = batch.write_csv(
            include_header=False,
            separator=";" if semicolons else ",",
            decimal_comma=semicolons,
            null_value='""' if len(columns) == 1 else "",  # readers would skip a blank line
        )
        stream.write(text.encode())


def _inert(cells: pl.Series) -> pl.Series:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    if cells.dtype != pl.String:
        return cells
    hidden = cells.filter(cells.str.contains(CONTROLS)).unique()
    text = cells.replace(hidden, pl.Series(map(visible, hidden), dtype=pl.String))
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(is_formula, text)
