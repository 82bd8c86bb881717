"""Writes a table in which text stays text, whether a terminal or a spreadsheet opens it."""

import csv
import io
import re
from typing import BinaryIO

import polars as pl

from nsopt.cli.terminal import visible

_FORMULA = re.compile(r"\s*[-+=@]")
_NUMBER = re.compile(r"[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?")
_BATCH = 100_000


def write_csv(columns: dict[str, pl.Series], stream: BinaryIO) -> None:
    """As UTF-8, with every digit of the numbers."""
    text = io.TextIOWrapper(stream, "utf-8", newline="")
    try:
        # Unlike polars, this writer quotes a lone empty cell, which would be lost as a blank line.
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(_inert, columns))
        for batch in pl.DataFrame(columns).iter_slices(_BATCH):
            cells = (
                map(_inert, each) if each.dtype == pl.String else each.to_list() for each in batch
            )
            writer.writerows(zip(*cells, strict=True))
    finally:
        text.detach()


def _inert(text: str | None) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    text = visible(text or "")
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
