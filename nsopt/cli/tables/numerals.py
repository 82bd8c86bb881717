"""Reads text as numbers, written with a decimal point or a decimal comma."""

import numpy as np
import polars as pl

from nsopt.validation import Array

_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}
_MISSING = ["", "na", "n/a", "nan", "null", "none", "-", "?"]
_SPREADSHEET_ERROR = r"^#(n/a|div/0!|value!|ref!|name\?|num!|null!)$"
_GAPS = " \u00a0\u202f'’"  # these part thousands whatever the decimal mark is
_OTHER_FORMS = dict(zip("−－０１２３４５６７８９．", "--0123456789.", strict=True))


def named_mark(name: str | None) -> str | None:
    if name is not None and name not in _MARKS:
        raise ValueError(f"--decimal takes point or comma, not {name!r}")
    return _MARKS.get(name or "")


def parse(cells: pl.Series, mark: str) -> pl.Series:
    """The numbers, with null for every other cell."""
    if mark == ".":
        numbers = cells.cast(pl.Float64, strict=False)
    else:
        numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        numbers = numbers.set(cells.str.contains(".", literal=True).fill_null(False), None)
    if (rest := (numbers.is_null() & cells.is_not_null()).arg_true()).len():
        numbers.scatter(rest, _parse_formatted(cells[rest], mark))
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def parse_among_numbers(cells: pl.Series) -> pl.Series:
    """For a workbook, whose true numbers say nothing about the decimal mark of its text."""
    plain = cells.cast(pl.Float64, strict=False)
    if plain.null_count() == cells.null_count():
        return plain
    texts = cells.filter(plain.is_null()).drop_nulls()
    mark = evident_marks([texts], len(texts))[0] if texts.str.contains(",").any() else "."
    is_mixed = mark == "," and cells.filter(plain.is_not_null()).str.contains(r"\.").any()
    return plain if mark is None or is_mixed else parse(cells, mark)


def _parse_formatted(cells: pl.Series, mark: str) -> pl.Series:
    """With thousands parted, but only in threes, or with other forms of digits and signs."""
    text = cells.str.replace_many(_OTHER_FORMS).str.replace(r"^(.+)-$", "-$1")
    groups = f"[{_GAPS}{',' if mark == '.' else '.'}]"
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{3}})+)"
    is_numeral = text.str.contains(rf"^[-+]?{whole}(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?$")
    bare = text.str.replace_all(groups, "").str.replace(mark, ".", literal=True)
    return bare.cast(pl.Float64, strict=False).set(~is_numeral, None)


def is_number(cells: pl.Series) -> pl.Series:
    return parse(cells, ".").is_not_null() | parse(cells, ",").is_not_null()


def is_missing(cells: pl.Series) -> pl.Series:
    """Which cells are empty, or say that they are."""
    words = cells.str.to_lowercase()
    return (words.is_in(_MISSING) | words.str.contains(_SPREADSHEET_ERROR)).fill_null(True)


def parse_columns(columns: list[pl.Series], mark: str) -> Array:
    """One row of numbers for each column, with NaN for every other cell."""
    cells = pl.concat(columns, rechunk=len(columns) > 1)
    return parse(cells, mark).to_numpy().reshape(len(columns), -1)


def better_mark(point: Array, comma: Array) -> str | None:
    """The decimal mark under which more cells were numbers, if there is one."""
    lead = np.isnan(comma).sum() - np.isnan(point).sum()
    return None if lead == 0 else "." if lead > 0 else ","


def evident_marks(columns: list[pl.Series], rows: int) -> list[str | None]:
    """The decimal mark that each column shows in its first rows."""
    tops = [column.head(rows) for column in columns]
    return list(map(better_mark, parse_columns(tops, "."), parse_columns(tops, ",")))
