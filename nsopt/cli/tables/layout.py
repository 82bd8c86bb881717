"""Finds the header and the data among a file's cells."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median_high

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nsopt.cli.options import Reading
from nsopt.cli.tables import numerals
from nsopt.cli.tables.sources import TOP_ROWS, read_cells
from nsopt.cli.tables.table import Table
from nsopt.cli.terminal import note, row_listing


@dataclass(frozen=True)
class _Row:
    """What one of the top rows looks like."""

    number: int
    filled: int
    starts_empty: bool
    has_number: bool
    is_comment: bool


def read_table(path: Path, reading: Reading) -> Table:
    cells = read_cells(path, reading)
    frame = cells.frame.select(column for column in cells.frame if cells.names or column.count())
    if frame.is_empty():
        raise ValueError(f"{path} is empty")
    if cells.names:
        names, header = dict(zip(frame.columns, cells.names, strict=True)), 0
        rows = np.arange(1, frame.height + 1)
    else:
        rows = np.flatnonzero(frame.select(pl.any_horizontal(pl.all().is_not_null()))) + 1
        header = _find_header(frame, rows) if reading.header_row is None else reading.header_row
        names = _read_names(frame, header)
        _report_skipped(rows, header)
    first, last = _row_range(reading.rows)
    rows = rows[(rows > header) & (first <= rows) & (rows <= last)]
    if not rows.size:
        raise ValueError(f"{path} has no rows of data{' within --rows' if reading.rows else ''}")
    body = _rows_of(frame, rows)
    columns = [
        (names[column.name], column) for column in body if names[column.name] or column.count()
    ]
    _check_overhang(columns, rows, header)
    if cells.separator and reading.separator is None and len(columns) == 1:
        _check_spaces(*columns[0])
    return Table(columns, rows, reading, cells.separator, cells.index)


def _rows_of(frame: pl.DataFrame, numbers: NDArray[np.intp]) -> pl.DataFrame:
    span = frame[int(numbers[0]) - 1 : int(numbers[-1])]  # a slice copies nothing
    return span if len(span) == len(numbers) else span[numbers - numbers[0]]


def _find_header(frame: pl.DataFrame, filled_rows: NDArray[np.intp]) -> int:
    """The first row that is as full as the data, unless it is part of a block of remarks."""
    top = _rows_of(frame, filled_rows[:TOP_ROWS])
    cells = pl.concat(top.get_columns(), rechunk=True)
    filled = cells.is_not_null().to_numpy().reshape(top.width, -1).T
    numeric = numerals.is_number(cells).to_numpy().reshape(top.width, -1).T
    rows = [
        _Row(int(number), int(marks.sum()), not marks[0], any(numbers), str(first)[:2] == "# ")
        for number, marks, numbers, first in zip(
            filled_rows, filled, numeric, top[:, 0], strict=False
        )
    ]
    usual = median_high(
        [row.filled for row in rows if row.has_number] or [row.filled for row in rows]
    )
    # A data frame's index column has no name.
    start = next(i for i, row in enumerate(rows) if row.filled + row.starts_empty >= usual)
    header = rows[start]
    for above, row in pairwise(rows[start:]):
        if above.has_number or row.has_number:
            break
        if (above.is_comment or row.number > above.number + 1) and row.filled >= usual:
            header = row
    if header.has_number:
        raise ValueError(
            f"{_header_fault(rows[start - 1] if start else None, header)} Give the row of the "
            "names with --header-row, or --header-row 0 if there is none. If the file is one "
            "column with decimal commas, pass --separator ';'."
        )
    return header.number


def _header_fault(above: _Row | None, first: _Row) -> str:
    """The first full row holds numbers. Words just above it may be a header that lacks names."""
    if not above or above.has_number or above.is_comment or 2 * above.filled < first.filled:
        return f"Row {first.number} should name the columns, but holds numbers."
    return (
        f"Row {above.number} has too few names for a header: {above.filled} for the {first.filled} "
        f"cells of row {first.number}. Name every column.\nIs it not the header?"
    )


def _read_names(frame: pl.DataFrame, header: int) -> dict[str, str]:
    """Without a header, the columns are numbered from 1."""
    if header > frame.height:
        raise ValueError(f"--header-row is {header}, but the table ends at row {frame.height}")
    if not header:
        return {key: str(int(key) + 1) for key in frame.columns}
    return {key: name or "" for key, name in frame.row(header - 1, named=True).items()}


def _report_skipped(filled_rows: NDArray[np.intp], header: int) -> None:
    if above := filled_rows[filled_rows < header].tolist():
        note(f"Took row {header} for the header, and skipped {row_listing(above)} above it.")
    is_empty = np.ones(filled_rows[-1] + 1, dtype=bool)
    is_empty[: header + 1] = is_empty[filled_rows] = False
    if is_empty.any():
        note(f"Skipped the empty {row_listing(np.flatnonzero(is_empty).tolist())}.")


def _row_range(text: str | None) -> tuple[float, float]:
    ends = re.fullmatch(r"([0-9]*)-([0-9]*)", text or "-")
    if not ends:
        raise ValueError(f"--rows takes FIRST-LAST, as in 3-40, 3- or -40, not {text!r}")
    return float(ends[1] or 0), float(ends[2] or "inf")


def _check_overhang(
    columns: list[tuple[str, pl.Series]], rows: NDArray[np.intp], header: int
) -> None:
    """A cell beyond the last name may have been pushed there, which puts its row out of line."""
    name, cells = columns[-1]
    if not name:
        index = int(cells.is_not_null().arg_true()[0])
        raise ValueError(
            f"Row {rows[index]} has more cells than the header in row {header} has names: it ends "
            f"in {cells[index]!r:.60}. Name that column, put cells that hold a separator in "
            "quotes, or give the right --header-row or --separator."
        )


def _check_spaces(name: str, cells: pl.Series) -> None:
    """Under the header `x y`, the row `1 200` may be one number or two."""
    if " " in name and cells.str.contains(" ").all():
        raise ValueError(
            "If spaces part the columns, pass --separator ' '. "
            f"If {name!r:.60} is one column, pass --separator ';'."
        )
