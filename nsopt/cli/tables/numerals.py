"""Reads text as numbers, written with a decimal point or a decimal comma."""

import re

import polars as pl

_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}
_MISSING = ["", "na", "n/a", "nan", "null", "none", "-", "?"]
_SPREADSHEET_ERROR = r"^#(n/a|div/0!|value!|ref!|name\?|num!|null!)$"
_GAPS = " \u00a0\u202f'’"  # these part thousands whatever the decimal mark is


def named_mark(name: str | None) -> str | None:
    if name is not None and name not in _MARKS:
        raise ValueError(f"--decimal takes point or comma, not {name!r}")
    return _MARKS.get(name or "")


def parse(cells: pl.Series, mark: str) -> pl.Series:
    """The numbers, with null for every other cell. Thousands may be parted, but only in threes."""
    if mark == ".":
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count() and plain.is_finite().all():
            return plain
    groups = f"[{_GAPS}{',' if mark == '.' else '.'}]"
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{3}})+)"
    numeral = rf"^[-+−]?{whole}(?:{re.escape(mark)}[0-9]*)?(?:[eE][-+−]?[0-9]+)?$"
    text = pl.first()
    bare = text.str.replace_all(groups, "").str.replace_many([mark, "−"], [".", "-"])
    number = pl.when(text.str.contains(numeral)).then(bare.cast(pl.Float64, strict=False))
    numbers = cells.to_frame().select(number).to_series()
    return numbers.set(~numbers.is_finite(), None)


def is_number(cells: pl.Series) -> pl.Series:
    return parse(cells, ".").is_not_null() | parse(cells, ",").is_not_null()


def is_missing(cells: pl.Series) -> pl.Series:
    """Which cells are empty, or say that they are."""
    words = cells.str.to_lowercase()
    return (words.is_in(_MISSING) | words.str.contains(_SPREADSHEET_ERROR)).fill_null(True)


def evident_mark(cells: pl.Series) -> str | None:
    """The decimal mark that reads more of the cells than the other one does, if either does."""
    point, comma = parse(cells, ".").count(), parse(cells, ",").count()
    return None if point == comma else "." if point > comma else ","
